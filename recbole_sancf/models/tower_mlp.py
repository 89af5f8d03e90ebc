"""The MLP of Neural Collaborative Filtering (He et al., WWW 2017)."""

from recbole.config import Config
from torch import Tensor, nn

from recbole_sancf.models.base import PairScorer, TowerOptions
from recbole_sancf.nn.tower import Tower


class TowerMLP(PairScorer):
    options: TowerOptions
    pairs_at_once = 4096
    replayable = True

    def build(self, config: Config) -> None:
        options = self.options
        self.tower = Tower(options.embedding_size, options.n_layers - 1, options.dropout_prob, self.backend)
        self.output = nn.Linear(self.tower.out_features, 1)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(self.tower(user, item)).squeeze(-1)

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        return self.output(self.tower.grid(users, items)).squeeze(-1)
