"""RecBole's `EASE` and `ItemKNN`, with the same mathematics in less time and memory."""

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_sancf.errors import RunError
from recbole_sancf.memory import require_memory
from recbole_sancf.models.linear import LinearModel
from recbole_sancf.ops.sparse_algebra import (
    blocks,
    from_rows,
    inverse_gram,
    largest_of_rows,
    multiplier,
    times_dense,
)

FEWER_ITEMS = "keep fewer items with item_inter_num_interval, or choose another model"


class EASE(LinearModel):
    """R - R P / diag(P), with P = (R^T R + reg_weight I)^-1.

    With fewer users than items it inverts K = R R^T + reg_weight I instead, since R P = K^-1 R.
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.reg_weight = config["reg_weight"]
        super().__init__(config, dataset)
        self.dummy_param = self.fake_loss  # as checkpoints of RecBole's class name it
        del self.fake_loss
        self.by_item = self.history.T.tocsr()

    def solve(self) -> dict[str, Tensor]:
        by_item, n = self.history.T.tocsr(), min(self.history.shape)
        require_memory(
            4 * n**2, f"EASE on {self.n_users - 1:,} users and {self.n_items - 1:,} items", FEWER_ITEMS
        )
        try:
            inverse = inverse_gram(by_item if n == self.n_items else self.history, self.reg_weight)
        except np.linalg.LinAlgError as error:
            raise RunError(f"EASE needs a larger reg_weight than {self.reg_weight} here") from error
        if n == self.n_items:
            return {"inverse": inverse, "diagonal": inverse.diagonal().clone()}
        explained = np.zeros(self.n_items)  # diag(R^T K^-1 R)
        for users in blocks(n, self.n_items):
            own = self.history[users].tocoo()
            products = times_dense(by_item, inverse[users].T).numpy()
            explained += np.bincount(own.col, products[own.col, own.row], self.n_items)
        return {"inverse": inverse, "diagonal": torch.from_numpy((1 - explained) / self.reg_weight).float()}

    def rows(self, users: np.ndarray) -> Tensor:
        own, inverse = self.history[users], self.solution["inverse"]
        is_by_item = len(inverse) == self.n_items
        products = times_dense(own, inverse) if is_by_item else times_dense(self.by_item, inverse[users].T).T
        return torch.from_numpy(own.toarray()).addcdiv_(products, self.solution["diagonal"], value=-1)


class ItemKNN(LinearModel):
    """An item scores the cosines to those of its k nearest items that the user has."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.k, self.shrink = config["k"], config["shrink"] or 0.0
        self.by_users = config["knn_method"] == "user"
        if not self.k or config["knn_method"] not in (None, "item", "user"):
            raise RunError("ItemKNN needs a k of at least 1, and item or user as its knn_method")
        super().__init__(config, dataset)
        nearest = from_rows(**self.solution)
        self.left, right = (nearest, self.history) if self.by_users else (self.history, nearest.T.tocsr())
        self.times_right = multiplier(right)

    def solve(self) -> dict[str, Tensor]:
        vectors = self.history if self.by_users else self.history.T.tocsr()
        overlaps, norms = multiplier(vectors.T.tocsr()), torch.from_numpy(np.sqrt(vectors.sum(axis=1)))

        def cosines(rows: slice) -> Tensor:
            """Rounded as in RecBole, so that the same neighbours win a tie."""
            scale = torch.outer(norms[rows], norms).add_(self.shrink).add_(1e-6).reciprocal_()
            return scale.mul_(overlaps(vectors[rows]))

        return largest_of_rows(len(norms), self.k, cosines)

    def rows(self, users: np.ndarray) -> Tensor:
        return self.times_right(self.left[users])
