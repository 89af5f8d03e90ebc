"""RecBole's loop over the batches of an epoch, with the same mathematics and less around it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from recbole.trainer import Trainer
from torch import Tensor, nn
from tqdm import tqdm

from recbole_sancf.models.base import Batch
from recbole_sancf.ops.sparse import LazyAdam
from recbole_sancf.training.team import Team

_STEPS_BETWEEN_CHECKS = 100  # reading the loss makes a GPU wait
_LARGE_TABLE = 2**19  # numbers


class LeanSteps(Trainer):
    team: Team | None

    def _train_epoch(
        self,
        train_data: Any,
        epoch_idx: int,
        loss_func: Callable[..., Any] | None = None,
        show_progress: bool = False,
    ) -> float | tuple[float, ...]:
        self.model.train()
        loss_func = loss_func or self.model.calculate_loss
        # A deep network's gradients vanish in float16 unless they are scaled, so that is for old cards only.
        is_half = self.enable_amp and self.device.type == "cuda" and not torch.cuda.is_bf16_supported(False)
        precision = torch.float16 if is_half else torch.bfloat16
        scaler = torch.amp.GradScaler(self.device.type, enabled=bool(self.enable_scaler or is_half))
        totals = torch.zeros((), dtype=torch.float64, device=self.device)
        with (
            self.team.on_own_cores() if self.team else nullcontext(),
            _row_gradients(self.model, self.optimizer, self.device) as for_optimizer,
        ):
            for step, batch in enumerate(
                tqdm(train_data, "training", leave=False, disable=not show_progress)
            ):
                batch, weight = self.team.share(batch) if self.team else (batch, 1.0)
                with torch.autocast(self.device.type, precision, enabled=self.enable_amp):
                    losses = loss_func(batch if isinstance(batch, Batch) else batch.to(self.device))
                parts: Any = losses if isinstance(losses, tuple) else (losses,)
                self.optimizer.zero_grad()
                scaler.scale(sum(parts[1:], parts[0])).backward()
                values = torch.stack([part.detach().to(self.device).reshape(()) for part in parts])
                totals = totals + (self.team.average(self.model, values, weight) if self.team else values)
                with for_optimizer():
                    if self.clip_grad_norm:
                        scaler.unscale_(self.optimizer)
                        nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
                    scaler.step(self.optimizer)
                scaler.update()
                if step % _STEPS_BETWEEN_CHECKS == 0:
                    self._check_nan(totals.sum())
        self._check_nan(totals.sum())
        return tuple(totals.tolist()) if isinstance(losses, tuple) else totals.item()


@contextmanager
def _row_gradients(model: nn.Module, optimizer: torch.optim.Optimizer, device: torch.device) -> Iterator[Any]:
    """Has embeddings report only the rows of a batch, where a dense gradient would be made anew each step.

    Yields a context for the optimiser's step, within which the gradients have the form that it needs.
    """
    is_lazy = isinstance(optimizer, LazyAdam)
    tables = [
        module
        for module in model.modules()
        if isinstance(module, nn.Embedding)
        and not module.sparse
        and (is_lazy or (device.type == "cpu" and module.weight.numel() >= _LARGE_TABLE))
    ]
    zeros = {} if is_lazy else {table.weight: torch.zeros_like(table.weight) for table in tables}

    @contextmanager
    def for_optimizer() -> Iterator[None]:
        filled: list[tuple[Tensor, Tensor]] = []
        for weight, dense in zeros.items():
            if weight.grad is not None and weight.grad.is_sparse:
                rows = weight.grad._indices()[0]
                weight.grad = dense.index_add_(0, rows, weight.grad._values())
                filled.append((dense, rows))
        yield
        for dense, rows in filled:
            dense.index_fill_(0, rows, 0)

    for table in tables:
        table.sparse = True
    try:
        yield for_optimizer
    finally:
        model.zero_grad()
        for table in tables:
            table.sparse = False
