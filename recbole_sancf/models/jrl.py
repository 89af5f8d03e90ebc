"""The scorer of Joint Representation Learning (Zhang et al., CIKM 2017), on ids alone."""

from itertools import pairwise

from recbole.config import Config
from torch import Tensor, nn

from recbole_sancf.models.base import PairScorer, TowerOptions
from recbole_sancf.nn.tower import halving


class JRL(PairScorer):
    options: TowerOptions
    pairs_at_once = 8192
    replayable = True

    def build(self, config: Config) -> None:
        widths = halving(self.options.embedding_size, self.options.n_layers)
        self.tower = nn.Sequential()
        for sizes in pairwise(widths):
            self.tower.extend([nn.Linear(*sizes), nn.ELU(), nn.Dropout(self.options.dropout_prob)])
        self.output = nn.Linear(widths[-1], 1)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(self.tower(user * item)).squeeze(-1)

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        return self.score(users[:, None], items)
