"""Sums over the neighbours in an undirected graph."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class NeighbourSum(nn.Module):
    """`adjacency @ x` for a sparse, symmetric matrix. On a CPU, torch's own product takes 5x as long."""

    def __init__(self, adjacency: Tensor) -> None:
        super().__init__()
        adjacency = adjacency.coalesce()
        rows, columns = adjacency.indices()
        starts = torch.searchsorted(rows, torch.arange(len(adjacency), device=rows.device))
        for name, part in {"columns": columns, "starts": starts, "weights": adjacency.values()}.items():
            self.register_buffer(name, part, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return _Symmetric.apply(x, self.columns, self.starts, self.weights)


class _Symmetric(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, columns: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
        ctx.matrix = columns, starts, weights
        return functional.embedding_bag(columns, x.detach(), starts, mode="sum", per_sample_weights=weights)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _Symmetric.apply(grad.contiguous(), *ctx.matrix), None, None, None
