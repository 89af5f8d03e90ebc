"""Asks any RecBole general model for scores, by pair or by whole row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender, AutoEncoderMixin, GeneralRecommender
from torch import Tensor

from recbole_sancf.models.base import PairScorer, Recommender
from recbole_sancf.ops.card import chunk_factor
from recbole_sancf.ops.dense import constant_weights


class Scorer:
    def __init__(
        self, model: GeneralRecommender, dataset: Dataset, device: torch.device, batch_size: int
    ) -> None:
        self.model, self.dataset, self.device = model, dataset, device
        is_ours = isinstance(model, Recommender)
        # Ours hold little more than the scores. Other models may hold a vector for each.
        factor = chunk_factor(device) if is_ours else 1
        self.batch_size = batch_size * factor
        self.scores_per_batch = max(batch_size, 2**21 * factor if is_ours else 2**18)
        self.leaves_out = is_ours and model.leaves_out
        self.prefers_rows = model.prefers_rows if is_ours else _precomputes(model)

    def pairs(self, users: np.ndarray, items: np.ndarray) -> Tensor:
        """A score for each (user, item)."""
        scores = []
        for start in range(0, len(users), self.batch_size):
            batch = slice(start, start + self.batch_size)
            pairs = self._input({self.dataset.uid_field: users[batch], self.dataset.iid_field: items[batch]})
            scores.append(self.model.predict(pairs).reshape(-1))
        return _floating(torch.cat(scores))

    def rows(self, users: np.ndarray) -> Tensor:
        """The scores (users, items) of all items."""
        try:
            return self.own_rows(users)
        except NotImplementedError:
            n_items = self.dataset.item_num
            scores = self.pairs(users.repeat(n_items), np.tile(np.arange(n_items), len(users)))
            return scores.view(-1, n_items)

    def own_rows(self, users: np.ndarray) -> Tensor:
        scores = self.model.full_sort_predict(self._input({self.dataset.uid_field: users}))
        return _floating(scores).reshape(len(users), self.dataset.item_num)

    def _input(self, ids: dict[str, np.ndarray]) -> Interaction:
        tensors = {field: torch.as_tensor(values, dtype=torch.long) for field, values in ids.items()}
        return self.dataset.join(Interaction(tensors)).to(self.device)


def scores_each_pair(model: Any) -> bool:
    """Whether ranking all items takes a pass through a network for each."""
    if issubclass(model, PairScorer):
        return not model.ranks_by_product
    return model.full_sort_predict is AbstractRecommender.full_sort_predict


def _precomputes(model: GeneralRecommender) -> bool:
    """Whether it scores from a user's whole history or from a graph, which `predict` redoes for each call."""
    keeps_matrices = hasattr(model, "interaction_matrix") or hasattr(model, "other_parameter_name")
    has_rows = type(model).full_sort_predict is not AbstractRecommender.full_sort_predict
    return has_rows and (keeps_matrices or isinstance(model, AutoEncoderMixin))


@contextmanager
def scoring(scorer: Scorer, seed: int) -> Iterator[None]:
    """A model that scores with noise gets the same noise on every pass, and training never feels it."""
    scorer.model.eval()
    with (
        constant_weights(),
        torch.random.fork_rng(devices=[scorer.device] if scorer.device.type == "cuda" else []),
    ):
        torch.manual_seed(seed)
        yield


def _floating(scores: Tensor) -> Tensor:
    return scores if scores.dtype == torch.float32 else scores.double()
