"""Collaborative Metric Learning (Hsieh et al., WWW 2017)."""

from typing import Self

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_sancf.models.base import PairScorer
from recbole_sancf.ops.sparse import touched_rows


class CML(PairScorer):
    """Its embeddings are projected into the unit ball after each step."""

    pairs_at_once = 2**16
    replayable = ranks_by_product = True
    is_projected: bool

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.after_step()

    # A user's own training loop does not call `after_step`, so these two make up for it.
    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        if not self.is_projected:
            self.after_step()
        self.is_projected = not (self.training and torch.is_grad_enabled())
        return super().forward(users, items)

    def train(self, mode: bool = True) -> Self:
        if not self.is_projected:
            self.after_step()
        return super().train(mode)

    @torch.no_grad()
    def after_step(self) -> None:
        self.is_projected = True
        for table in (self.user_embedding.weight, self.item_embedding.weight):
            if table.grad is not None and table.grad.is_sparse:  # then no other row has moved
                rows = touched_rows(table.grad)
                table[rows] = table[rows] / _excess(table[rows])
            else:
                table /= _excess(table)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return -(user - item).square().sum(dim=1)

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        return 2 * users @ items.T - users.square().sum(dim=1, keepdim=True) - items.square().sum(dim=1)


def _excess(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp_(min=1)
