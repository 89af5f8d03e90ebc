"""Keeps the rows of a table inside the unit ball, under any training loop."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

_MARK = "stays_in_unit_ball"


def confine(table: Tensor) -> None:
    """Projects the rows now, and after each step of any optimiser that holds the table."""
    _watch_optimizers()
    if not hasattr(table, _MARK):
        setattr(table, _MARK, True)
        _project(table)


@torch.no_grad()
def _project(table: Tensor) -> None:
    if table.grad is not None and table.grad.is_sparse:  # then no other row has moved
        rows = table.grad._indices()[0]
        table[rows] = table[rows] / _excess(table[rows])
    else:
        table /= _excess(table)


def _excess(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_(min=1)


@cache
def _watch_optimizers() -> None:
    """RecBole's trainer tells a model nothing of its steps, so the hook has to be torch's global one."""

    def after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        for group in optimizer.param_groups:
            for table in group["params"]:
                if hasattr(table, _MARK):
                    _project(table)

    register_optimizer_step_post_hook(after_step)
