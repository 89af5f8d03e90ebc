"""Graph filter based collaborative filtering (Shen et al., CIKM 2021)."""

import numpy as np
import torch
from recbole.data.dataset import Dataset
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import svds
from torch import Tensor

from recbole_sancf.models.linear import LinearModel, inverse_power
from recbole_sancf.ops.sparse_algebra import through_users, times_dense
from recbole_sancf.options import types as t
from recbole_sancf.options.schema import ModelOptions


class GFCFOptions(ModelOptions):
    rank: t.Size
    alpha: t.NotNegative


class GFCF(LinearModel):
    """r N^T N + alpha r D^-1/2 V V^T D^1/2, where V holds the top right singular vectors of N.

    D holds the items' counts. N is R, with each cell divided by the roots of its user's and item's counts.
    """

    options: GFCFOptions

    def fit(self, train: Dataset) -> None:
        super().fit(train)
        self.by_item = self._normalised().T.tocsr()
        scale = torch.from_numpy(inverse_power(self.history.sum(axis=0), 0.5))
        vectors = self.solution["vectors"]
        self.encoder, self.decoder = scale[:, None] * vectors, self.options.alpha * vectors.T / scale

    def _normalised(self) -> csr_array:
        of_users, of_items = (diags_array(inverse_power(self.history.sum(axis=side), 0.5)) for side in (1, 0))
        return (of_users @ self.history @ of_items).tocsr()

    def solve(self) -> dict[str, Tensor]:
        matrix, rank = self._normalised(), self.options.rank
        if 4 * rank < min(matrix.shape):
            _, values, vectors = svds(matrix, rank, rng=0, return_singular_vectors="vh")
        else:  # Lanczos's method pays only for a small share of the vectors
            _, values, vectors = np.linalg.svd(matrix.toarray(), full_matrices=False)
        kept = np.argsort(-values)[: min(rank, np.count_nonzero(values > 1e-5))]  # others are arbitrary
        return {"vectors": torch.from_numpy(vectors[kept].T.copy())}

    def rows(self, users: np.ndarray) -> Tensor:
        own = self.history[users]
        low_pass = times_dense(own, self.encoder) @ self.decoder
        return low_pass.add_(through_users(own, self.by_item, self.by_item))
