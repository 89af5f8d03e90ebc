"""Implicit alternating least squares (Hu et al., ICDM 2008), in the form of Rendle et al. (RecSys 2022)."""

import numpy as np
import torch
from recbole.data.dataset import Dataset
from scipy.sparse import csr_array
from torch import Tensor

from recbole_sancf.errors import RunError
from recbole_sancf.models.base import EmbeddingModel, FittedModel
from recbole_sancf.ops.least_squares import RowSolver
from recbole_sancf.options import types as t
from recbole_sancf.options.schema import ModelOptions
from recbole_sancf.pairs import pair_matrix


class IALSOptions(ModelOptions):
    embedding_size: t.Size
    reg_weight: t.Positive
    unobserved_weight: t.Positive
    epochs: t.Count
    solver_steps: t.Size


class IALS(FittedModel, EmbeddingModel):
    """The loss is (p.q - 1)^2 over training pairs, `unobserved_weight` (p.q)^2 over all pairs, and L2."""

    options: IALSOptions
    prefers_rows = False

    def fit(self, train: Dataset) -> None:
        try:
            solution = self.solution or self.solve(pair_matrix(train).astype(np.float32))
        except torch.linalg.LinAlgError as error:
            raise RunError(
                "IALS cannot be solved with this reg_weight and unobserved_weight: choose milder ones"
            ) from error
        self.solution = {side: table.to(self.device) for side, table in solution.items()}

    def solve(self, pairs: csr_array) -> dict[str, Tensor]:
        size, steps = self.options.embedding_size, self.options.solver_steps
        generator = torch.Generator().manual_seed(torch.initial_seed())
        users, items = (torch.randn(n, size, generator=generator).to(self.device) for n in pairs.shape)
        users, items = users * 0.1 / size**0.5, items * 0.1 / size**0.5
        users[0], items[0] = 0, 0  # padding
        of_users, of_items = self._solver(pairs), self._solver(pairs.T.tocsr())
        for _ in range(self.options.epochs):
            users, items = of_users.improved(users, items, steps)
            items, users = of_items.improved(items, users, steps)
        return {"users": users, "items": items}

    def _solver(self, pairs: csr_array) -> RowSolver:
        """A row's L2 grows with its pairs, counting the unobserved ones at their weight."""
        weight = self.options.unobserved_weight
        penalties = self.options.reg_weight * (pairs.sum(axis=1) + weight * (pairs.shape[1] - 1))
        return RowSolver(pairs, weight, penalties, self.device)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return self.solution["users"], self.solution["items"]
