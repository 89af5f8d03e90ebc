"""Adam whose step does not grow with the embedding tables."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam


class LazyAdam(torch.optim.Adam):
    """Where a gradient is sparse, only its rows move, decay, and update their moments."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, lr=lr, weight_decay=weight_decay, fused=True)

    def _init_group(self, group: dict[str, Any], *lists: Any) -> Any:
        """Adam calls this to collect the parameters of a step. The sparse ones take theirs here."""
        dense = []
        for parameter in group["params"]:
            if parameter.grad is not None and parameter.grad.is_sparse:
                self._step_rows(parameter, group)
            else:
                dense.append(parameter)
        return super()._init_group(group | {"params": dense}, *lists)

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
