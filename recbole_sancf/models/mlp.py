"""The multi-layer perceptron of the SA-NCF paper, whose hidden layers are equally wide."""

import torch
from recbole.config import Config
from torch import Tensor, nn

from recbole_sancf.errors import RunError
from recbole_sancf.models.base import PairScorer
from recbole_sancf.nn.stack import LastLayerOutput, LayerStack

_MAX_LAYER_WEIGHTS = 10**9  # with gradients and Adam's state, 16 GB
_STATES_IN_CACHE = 768 * 20 * 128  # numbers


class MLP(PairScorer):
    has_hidden_layers = True
    output_layer: type[nn.Module] = LastLayerOutput

    @classmethod
    def check_options(cls, config: Config) -> None:
        super().check_options(config)
        if (weights := (config["n_layers"] - 1) * (2 * config["embedding_size"]) ** 2) > _MAX_LAYER_WEIGHTS:
            raise RunError(
                f"n_layers={config['n_layers']} and embedding_size={config['embedding_size']} make "
                f"{weights:,} layer weights, and the limit is {_MAX_LAYER_WEIGHTS:,}"
            )

    def build(self, config: Config) -> None:
        size = config["embedding_size"]
        self.hadamard_input = config["hadamard_input"]
        in_features = (3 if self.hadamard_input else 2) * size
        self.hidden = LayerStack(in_features, 2 * size, config["n_layers"] - 1, config["dropout_prob"])
        self.output = self.output_layer(2 * size)
        self.pairs_at_once = max(
            self.pairs_at_once, _STATES_IN_CACHE // (config["n_layers"] * max(2 * size, 64))
        )

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(self.hidden(self.features(user, item)))

    def features(self, user: Tensor, item: Tensor) -> Tensor:
        return torch.cat([user, item, user * item] if self.hadamard_input else [user, item], dim=1)
