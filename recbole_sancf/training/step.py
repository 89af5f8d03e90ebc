"""One step of training, and the loop over the batches of an epoch. The mathematics is RecBole's."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import torch
from recbole.trainer import Trainer
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW
from tqdm import tqdm

from recbole_sancf.models.base import Batch
from recbole_sancf.models.recbole_fixes import REPLAYABLE
from recbole_sancf.ops import CUDA, FUSED, choose_backend
from recbole_sancf.ops.replay import Replayer, Step
from recbole_sancf.ops.sparse import DenseFromRows, LazyAdam
from recbole_sancf.processes import using_threads
from recbole_sancf.training.distributed import ProcessGroup

_STEPS_BETWEEN_CHECKS = 100  # reading the loss makes a GPU wait
_FEWEST_REPLAYS = 8  # in an epoch, to pay for the recording
_LARGE_TABLE = 2**19  # numbers


class StepTrainer(Trainer):
    group: ProcessGroup | None = None

    def train_step(self, batch: Any, loss_of: Callable[..., Any], gradients: DenseFromRows) -> Tensor:
        """Returns the parts of the loss. It never waits for the device, so a CUDA graph can record it."""
        batch, share = self.group.shard(batch) if self.group else (batch, 1.0)
        with torch.autocast(self.device.type, self.precision, enabled=bool(self.enable_amp)):
            losses = loss_of(batch)
        parts: Any = losses if isinstance(losses, tuple) else (losses,)
        self.optimizer.zero_grad()
        self.scaler.scale(sum(parts[1:], parts[0])).backward()
        values = torch.stack([part.detach().to(self.device).reshape(()) for part in parts])
        if self.group:
            self.group.all_reduce(self.model, values, share)
        with gradients.made_dense():
            if self.clip_grad_norm:
                self.scaler.unscale_(self.optimizer)
                nn.utils.clip_grad_norm_(self.model.parameters(), **self.clip_grad_norm)
            self.scaler.step(self.optimizer)
        self.scaler.update()
        return values

    def _train_epoch(
        self, train_data: Any, epoch_idx: int, loss_func: Any = None, show_progress: bool = False
    ) -> float | tuple[float, ...]:
        self.model.train()
        loss_of = loss_func or self.model.calculate_loss
        # A deep network's gradients vanish in float16 unless they are scaled, so that is for old cards only.
        is_half = self.enable_amp and self.device.type == "cuda" and not torch.cuda.is_bf16_supported(False)
        self.precision = torch.float16 if is_half else torch.bfloat16
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=bool(self.enable_scaler or is_half))
        totals = torch.zeros((), dtype=torch.float64, device=self.device)
        with (
            # Between epochs the other processes wait, and the leader may use their cores.
            using_threads(self.group.threads) if self.group else nullcontext(),
            self._sparse_tables() as gradients,
            self._fastest(lambda batch: self.train_step(batch, loss_of, gradients), len(train_data)) as step,
        ):
            batches = tqdm(train_data, "training", leave=False, disable=not show_progress)
            for number, batch in enumerate(batches):
                totals = totals + step(batch if isinstance(batch, Batch) else batch.to(self.device))
                if number % _STEPS_BETWEEN_CHECKS == 0:
                    self._check_nan(totals.sum())
        self._check_nan(totals.sum())
        return tuple(totals.tolist()) if len(totals) > 1 else totals.item()

    def _fastest(self, step: Step, n_steps: int) -> AbstractContextManager[Step]:
        kind, optimizer = type(self.model), type(self.optimizer)
        is_safe = vars(kind).get("replayable", kind in REPLAYABLE)
        # Other optimisers count on the host or wait for the card. So does a GradScaler, except with Adam.
        stays_on_card = optimizer in (Adam, AdamW) or (optimizer is SGD and not self.scaler.is_enabled())
        is_wanted = choose_backend(self.config["backend"], self.device) is CUDA and n_steps >= _FEWEST_REPLAYS
        if is_wanted and is_safe and stays_on_card and not self.group:
            return self._replayer.epoch(step)
        return nullcontext(step)

    @cached_property
    def _replayer(self) -> Replayer:
        return Replayer(self.model, self.optimizer, self.device, insists=self.config["backend"] == "cuda")

    @contextmanager
    def _sparse_tables(self) -> Iterator[DenseFromRows]:
        """Has embeddings report only the rows of a batch, which saves allocating a dense gradient."""
        is_lazy = isinstance(self.optimizer, LazyAdam)
        is_fast = choose_backend(self.config["backend"], self.device) is FUSED
        tables = [part for part in self.model.modules() if isinstance(part, nn.Embedding) and not part.sparse]
        tables = [table for table in tables if is_lazy or (is_fast and table.weight.numel() >= _LARGE_TABLE)]
        for table in tables:
            table.sparse = True
        try:
            yield DenseFromRows([] if is_lazy else tables)
        finally:
            self.model.zero_grad()
            for table in tables:
                table.sparse = False
