"""The product of a sparse, symmetric matrix with a dense one. Given `rows`, it computes only those."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from recbole_sancf.ops.sparse_algebra import times_dense


class PlainProduct:
    def __init__(self, adjacency: Tensor) -> None:
        self.matrix: Any = adjacency

    def __call__(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        product = self._whole(x)
        return product if rows is None else functional.embedding(rows, product)

    def _whole(self, x: Tensor) -> Tensor:
        return torch.sparse.mm(self.matrix, x)


class CsrProduct(PlainProduct):
    """On a GPU, cuSPARSE shares out a long row, where an embedding bag would wait for it."""

    def __init__(self, adjacency: Tensor) -> None:
        with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
            self.matrix = adjacency.coalesce().to_sparse_csr()

    def _whole(self, x: Tensor) -> Tensor:
        return _Linear.apply(x, self._multiply, self._multiply)

    def _multiply(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            return self.matrix @ x


class BagProduct:
    """As an embedding bag over CSR rows. On a CPU, `torch.sparse.mm` takes 5x as long."""

    def __init__(self, adjacency: Tensor) -> None:
        adjacency = adjacency.coalesce()
        cells = adjacency.indices().numpy().astype(np.int32)
        self.matrix = csr_array((adjacency.values().numpy(), tuple(cells)), adjacency.shape)

    def __call__(self, x: Tensor, rows: Tensor | None = None) -> Tensor:
        part = self.matrix if rows is None else self.matrix[rows.numpy()]
        return _Linear.apply(
            x,
            lambda x: times_dense(part, x),
            lambda grad: times_dense(part if rows is None else part.T.tocsr(), grad),
        )


class _Linear(torch.autograd.Function):
    """A linear map, whose backward pass is its transpose."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, multiply: Any, transposed: Any) -> Tensor:
        ctx.maps = transposed, multiply
        return multiply(x.detach())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(grad.contiguous(), *ctx.maps), None, None
