"""Outer product-based Neural Collaborative Filtering, or ConvNCF (He et al., IJCAI 2018)."""

from recbole.config import Config
from torch import Tensor, nn

from recbole_sancf.errors import RunError
from recbole_sancf.models.base import PairScorer
from recbole_sancf.nn.outer_product import OuterProductConvolutions

_MAX_EMBEDDING_SIZE = 512  # a batch of the paper's size then needs about 10 GB
_NUMBERS_IN_CACHE = 2**20


class ONCF(PairScorer):
    @classmethod
    def check_options(cls, config: Config) -> None:
        super().check_options(config)
        if config["n_layers"] < 1:
            raise RunError("n_layers counts ONCF's convolutions, so it must be at least 1")
        if (size := config["embedding_size"]) > _MAX_EMBEDDING_SIZE:
            raise RunError(f"ONCF squares embedding_size, so the limit is {_MAX_EMBEDDING_SIZE}, not {size}")

    def build(self, config: Config) -> None:
        size, channels = config["embedding_size"], config["n_channels"]
        self.convolutions = OuterProductConvolutions(size, config["n_layers"], channels, self.backend)
        self.dropout = nn.Dropout(config["dropout_prob"])
        self.output = nn.Linear(self.convolutions.out_features, 1)
        self.pairs_at_once = max(1, _NUMBERS_IN_CACHE // (len(self.convolutions.cells) // 4 * channels))

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(self.dropout(self.convolutions(user, item))).squeeze(-1)
