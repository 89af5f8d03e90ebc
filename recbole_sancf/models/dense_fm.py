"""A factorization machine (Rendle, ICDM 2010) over the dense vector [p; q]."""

import torch
from recbole.config import Config
from torch import Tensor, nn

from recbole_sancf.models.base import PairOptions, PairScorer
from recbole_sancf.options.types import Size


class DenseFMOptions(PairOptions):
    n_factors: Size


class DenseFM(PairScorer):
    options: DenseFMOptions
    pairs_at_once = 2**16
    replayable = ranks_by_product = True

    def build(self, config: Config) -> None:
        self.linear = nn.Linear(2 * self.options.embedding_size, 1)
        self.factors = nn.Linear(2 * self.options.embedding_size, self.options.n_factors, bias=False)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        x = torch.cat([user, item], dim=1)
        products = self.factors(x).square().sum(dim=1) - x.square() @ self.factors.weight.square().sum(dim=0)
        return self.linear(x).squeeze(-1) + products / 2

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        of_user, of_item = self.factors.weight.chunk(2, dim=1)
        user_terms = self.score(users, torch.zeros_like(users))[:, None]
        alone = user_terms + self.score(torch.zeros_like(items), items)
        return alone - self.linear.bias + (users @ of_user.T) @ (items @ of_item.T).T
