"""Gradients and optimiser steps that touch only the embedding rows of a batch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


def touched_rows(grad: Tensor) -> Tensor:
    """Of a sparse gradient, with repeats. The public `indices` needs them sorted and added up first."""
    return grad._indices()[0] if hasattr(grad, "_indices") else grad.coalesce().indices()[0]


class DenseFromRows:
    """Turns the sparse gradients of tables into dense ones, in buffers that are never allocated again."""

    def __init__(self, tables: Iterable[nn.Embedding]) -> None:
        self.zeros = {table.weight: torch.zeros_like(table.weight) for table in tables}

    @contextmanager
    def made_dense(self) -> Iterator[None]:
        filled: list[tuple[Tensor, Tensor]] = []
        for weight, buffer in self.zeros.items():
            if weight.grad is not None and weight.grad.is_sparse:
                rows = touched_rows(weight.grad)
                weight.grad = buffer.index_add_(0, rows, weight.grad._values())
                filled.append((buffer, rows))
        yield
        for buffer, rows in filled:
            buffer.index_fill_(0, rows, 0)


class LazyAdam(torch.optim.Adam):
    """Where a gradient is sparse, only its rows move, decay, and update their moments."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, lr=lr, weight_decay=weight_decay, fused=True)
        self._hidden: dict[Tensor, Tensor] = {}
        self.register_step_pre_hook(self._step_sparse)
        self.register_step_post_hook(self._restore_sparse)

    def _step_sparse(self, *_: Any) -> None:
        """Then hides their gradients, so that Adam's own step passes over those tables."""
        [group] = self.param_groups
        for table in group["params"]:
            if table.grad is not None and table.grad.is_sparse:
                self._step_rows(table, group)
                self._hidden[table], table.grad = table.grad, None

    def _restore_sparse(self, *_: Any) -> None:
        while self._hidden:
            table, grad = self._hidden.popitem()
            table.grad = grad

    @torch.no_grad()
    def _step_rows(self, table: Tensor, group: dict[str, Any]) -> None:
        state = self.state[table]
        if not state:
            state["step"] = torch.zeros((), device=table.device)
            state["exp_avg"], state["exp_avg_sq"] = torch.zeros_like(table), torch.zeros_like(table)
        assert table.grad is not None
        gradient = table.grad.coalesce()
        rows, wholes = gradient.indices()[0], (table, state["exp_avg"], state["exp_avg_sq"])
        weights, first, second = parts = [whole.index_select(0, rows) for whole in wholes]
        settings = {key: group[key] for key in ("lr", "weight_decay", "eps", "amsgrad", "maximize", "fused")}
        settings |= {key: getattr(self, key, None) for key in ("grad_scale", "found_inf")}  # of a GradScaler
        settings["beta1"], settings["beta2"] = group["betas"]
        adam([weights], [gradient.values()], [first], [second], [], [state["step"]], **settings)
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)
