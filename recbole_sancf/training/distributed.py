"""Data-parallel training: each process takes a share of every batch, and all take the same step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from recbole_sancf.errors import RunError
from recbole_sancf.models.base import Batch


class ProcessGroup:
    """The default process group. Rank 0 leads: it validates, stops, and writes the run folder."""

    def __init__(self, threads: int) -> None:
        self.rank, self.size, self.threads = dist.get_rank(), dist.get_world_size(), threads

    def broadcast(self, message: Any = None) -> Any:
        """Every process gets the leader's message."""
        box = [message]
        with _explaining_lost_peers():
            dist.broadcast_object_list(box, src=0, device=torch.device("cpu"))
        return box[0]

    def shard(self, batch: Batch) -> tuple[Batch, float]:
        """This process's positives with their negatives, and their weight in the batch's mean."""
        n = len(batch) // batch.repeats
        if self.rank >= n:
            return batch, 0.0
        columns = {
            field: batch[field].unflatten(0, (batch.repeats, n))[:, self.rank :: self.size].flatten(0, 1)
            for field in batch
        }
        own = Batch(columns, batch.repeats)
        return own, len(own) / len(batch)

    def all_reduce(self, model: nn.Module, losses: Tensor, weight: float) -> None:
        """Turns the gradients and the losses into those of the whole batch."""
        grads = {part: part.grad for part in model.parameters() if part.grad is not None}
        dense = [losses, *(grad for grad in grads.values() if not grad.is_sparse)]
        joined = torch.cat([part.flatten() for part in dense]).mul_(weight)
        with _explaining_lost_peers():
            dist.all_reduce(joined)
            for table, grad in grads.items():
                if grad.is_sparse:
                    rows = grad.cpu() * weight  # only gloo adds sparse tensors
                    dist.all_reduce(rows)
                    table.grad = rows.to(table.device)
        for part, total in zip(dense, joined.split([part.numel() for part in dense]), strict=True):
            part.copy_(total.view_as(part))


@contextmanager
def _explaining_lost_peers() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RunError("another process of this run has stopped") from error
