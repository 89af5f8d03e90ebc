"""Generalized Matrix Factorization (He et al., WWW 2017)."""

from recbole.config import Config
from torch import Tensor, nn

from recbole_sancf.models.base import PairScorer


class GMF(PairScorer):
    pairs_at_once = 2**16
    replayable = ranks_by_product = True

    def build(self, config: Config) -> None:
        self.output = nn.Linear(self.options.embedding_size, 1, bias=False)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(user * item).squeeze(-1)

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        return (users * self.output.weight) @ items.T
