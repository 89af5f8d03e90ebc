"""The base of models whose scores are a linear map of a user's training items."""

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_sancf.models.base import FittedModel
from recbole_sancf.pairs import pair_matrix

_SCORES_AT_ONCE = 2**21


class LinearModel(FittedModel):
    """A subclass writes `solve` and `rows`. Both compute on the CPU."""

    history: csr_array  # R: users x items, with a 1 for each training pair

    def fit(self, train: Dataset) -> None:
        self.history = pair_matrix(train).astype(np.float32)
        self.solution = self.solution or self.solve()

    def solve(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def rows(self, users: np.ndarray) -> Tensor:
        """The scores (users, items)."""
        raise NotImplementedError

    def predict(self, interaction: Interaction) -> Tensor:
        users, row_of = interaction[self.USER_ID].cpu().unique(return_inverse=True)
        items, scores = interaction[self.ITEM_ID].cpu(), torch.empty(len(row_of))
        for start in range(0, len(users), step := 1 + _SCORES_AT_ONCE // self.n_items):
            pairs = (row_of >= start) & (row_of < start + step)
            rows = self.rows(users[start : start + step].numpy())
            scores[pairs] = rows[row_of[pairs] - start, items[pairs]]
        return scores.to(self.device)

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        return self.rows(interaction[self.USER_ID].cpu().numpy()).flatten().to(self.device)


def inverse_power(counts: np.ndarray, exponent: float) -> np.ndarray:
    """1 / count^exponent, where a count of 0 stands for 1."""
    return np.maximum(counts, 1).astype(np.float32) ** -exponent
