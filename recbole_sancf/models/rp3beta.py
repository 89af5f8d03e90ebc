"""A random walk of three steps, with popular items weighted down (Paudel et al., TiiS 2017)."""

import numpy as np
from recbole.data.dataset import Dataset
from scipy.sparse import diags_array
from torch import Tensor

from recbole_sancf.models.linear import LinearModel, inverse_power
from recbole_sancf.ops.sparse_algebra import from_rows, largest_of_rows, multiplier, through_users
from recbole_sancf.options import types as t
from recbole_sancf.options.schema import ModelOptions
from recbole_sancf.pairs import pair_matrix


class RP3betaOptions(ModelOptions):
    alpha: t.Exponent
    beta: t.Exponent
    k: t.Whole


class RP3beta(LinearModel):
    """W_ij = sum over u of (P(i -> u) P(u -> j))^alpha / count_j^beta. Each i may keep only its k largest."""

    options: RP3betaOptions

    def fit(self, train: Dataset) -> None:
        pairs, alpha = pair_matrix(train).astype(np.float32), self.options.alpha
        of_users, of_items = pairs.sum(axis=1), pairs.sum(axis=0)
        self.to_users = (diags_array(inverse_power(of_items, alpha)) @ pairs.T).tocsr()
        damped = diags_array(inverse_power(of_items, self.options.beta)) @ pairs.T
        self.from_users = (damped @ diags_array(inverse_power(of_users, alpha))).tocsr()
        super().fit(train)
        self.times_weights = multiplier(from_rows(**self.solution)) if self.options.k else None

    def solve(self) -> dict[str, Tensor]:
        if not self.options.k:
            return {}
        walk_on = multiplier(self.from_users.T.tocsr())
        return largest_of_rows(self.n_items, self.options.k, lambda items: walk_on(self.to_users[items]))

    def rows(self, users: np.ndarray) -> Tensor:
        if self.times_weights is None:  # W is never formed
            return through_users(self.history[users], self.to_users, self.from_users)
        return self.times_weights(self.history[users])
