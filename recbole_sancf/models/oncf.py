"""Outer product-based Neural Collaborative Filtering, or ConvNCF (He et al., IJCAI 2018)."""

from typing import Annotated

from recbole.config import Config
from torch import Tensor, nn

from recbole_sancf.models.base import PairScorer, TowerOptions
from recbole_sancf.nn.outer_product import OuterProductConvolutions
from recbole_sancf.options.types import whole

_NUMBERS_IN_CACHE = 2**20


class ONCFOptions(TowerOptions):
    embedding_size: Annotated[int, whole(1, 512)]  # it is squared: at 512 a batch needs about 10 GB
    n_layers: Annotated[int, whole(1, 1000)]  # convolutions
    n_channels: Annotated[int, whole(1, 1024)]


class ONCF(PairScorer):
    options: ONCFOptions
    replayable = True

    def build(self, config: Config) -> None:
        size, channels = self.options.embedding_size, self.options.n_channels
        self.convolutions = OuterProductConvolutions(size, self.options.n_layers, channels, self.backend)
        self.dropout = nn.Dropout(self.options.dropout_prob)
        self.output = nn.Linear(self.convolutions.out_features, 1)
        self.pairs_at_once = max(1, _NUMBERS_IN_CACHE // (len(self.convolutions.cells) // 4 * channels))

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(self.dropout(self.convolutions(user, item))).squeeze(-1)
