"""The product of a sparse, symmetric matrix with a dense one."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class SymmetricProduct:
    """`adjacency @ x` as an embedding bag over CSR rows. On a CPU, `torch.sparse.mm` takes 5x as long."""

    def __init__(self, adjacency: Tensor) -> None:
        adjacency = adjacency.coalesce()
        (rows, self.columns), self.weights = adjacency.indices(), adjacency.values()
        self.starts = torch.searchsorted(rows, torch.arange(len(adjacency), device=rows.device))

    def __call__(self, x: Tensor) -> Tensor:
        return _Symmetric.apply(x, self)


class _Symmetric(torch.autograd.Function):
    """The matrix is its own transpose, so the backward pass is the same product."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: SymmetricProduct) -> Tensor:
        ctx.matrix = matrix
        return functional.embedding_bag(
            matrix.columns, x.detach(), matrix.starts, mode="sum", per_sample_weights=matrix.weights
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix(grad.contiguous()), None
