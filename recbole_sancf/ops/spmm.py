"""The product of a sparse, symmetric matrix with a dense one."""

import warnings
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

    def multiply(self, x: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.columns, x, self.starts, mode="sum", per_sample_weights=self.weights
        )


class CsrProduct(SymmetricProduct):
    """On a GPU, cuSPARSE shares out a long row, where an embedding bag would wait for it."""

    def __init__(self, adjacency: Tensor) -> None:
        with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
            self.matrix = adjacency.coalesce().to_sparse_csr()

    def multiply(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.matrix @ x


class _Symmetric(torch.autograd.Function):
    """The matrix is its own transpose, so the backward pass is the same product."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: SymmetricProduct) -> Tensor:
        ctx.matrix = matrix
        return matrix.multiply(x.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix(grad.contiguous()), None
