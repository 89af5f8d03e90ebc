"""One half of a sweep of alternating least squares, for all rows at once."""

import warnings

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional


class RowSolver:
    """Row x solves (sum of y y^T + weight Y^T Y + penalty I) x = sum of y, with sums over its own pairs."""

    def __init__(self, pairs: csr_array, weight: float, penalties: np.ndarray, device: torch.device) -> None:
        self.starts, self.columns, ones, penalty = (
            torch.as_tensor(array, device=device)
            for array in (pairs.indptr, pairs.indices, pairs.data, penalties)
        )
        self.weight, self.penalties = weight, penalty.float()[:, None]
        with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
            self.pattern = torch.sparse_csr_tensor(self.starts, self.columns, ones, pairs.shape)

    def improved(self, x: Tensor, y: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """By preconditioned conjugate gradients. Both sides come back rotated, which keeps their products."""
        eigenvalues, basis = torch.linalg.eigh(y.T @ y)
        x, y = x @ basis, y @ basis  # here Y^T Y is diagonal, and the rest nearly so
        diagonal = self.weight * eigenvalues.clamp(min=0) + self.penalties
        inverse = (diagonal + self._sum(y.square())).reciprocal_()
        residual = self._sum(y, 1 - self._products(x, y)).addcmul_(diagonal, x, value=-1)
        direction = inverse * residual
        size = _dot(residual, direction)
        for step in range(1, steps + 1):
            image = self._sum(y, self._products(direction, y)).addcmul_(diagonal, direction)
            length = _ratio(size, _dot(direction, image))
            x.addcmul_(length, direction)
            if step < steps:
                scaled = inverse * residual.addcmul_(length, image, value=-1)
                size, before = _dot(residual, scaled), size
                direction = scaled.addcmul_(_ratio(size, before), direction)
        return x, y

    def _products(self, x: Tensor, y: Tensor) -> Tensor:
        """x . y for each pair."""
        return torch.sparse.sampled_addmm(self.pattern, x, y.T, beta=0).values()

    def _sum(self, y: Tensor, weights: Tensor | None = None) -> Tensor:
        """Over each row's pairs."""
        return functional.embedding_bag(
            self.columns, y, self.starts, mode="sum", per_sample_weights=weights, include_last_offset=True
        )


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.vecdot(a, b)[:, None]


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """A row that is solved takes no step."""
    return torch.where(below > 1e-30, above / below, 0)
