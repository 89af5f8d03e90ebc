"""Self-Attentive Neural Collaborative Filtering (arXiv 1806.06446, withdrawn by its authors)."""

import torch
from recbole.config import Config
from torch import Tensor

from recbole_sancf.errors import RunError
from recbole_sancf.models.base import PairScorer
from recbole_sancf.nn.attention import AttentiveOutput
from recbole_sancf.nn.stack import LayerStack

_MAX_LAYER_WEIGHTS = 10**9  # with gradients and Adam's state, 16 GB


class SANCF(PairScorer):
    """An MLP on [p; q] whose output layer also sees a self-attentive summary of all hidden layers."""

    @classmethod
    def check_options(cls, config: Config) -> None:
        if (depth := config["n_layers"]) < 2:
            raise RunError(f"n_layers counts the output layer, so it must be at least 2, not {depth}")
        if (weights := (depth - 1) * (2 * config["embedding_size"]) ** 2) > _MAX_LAYER_WEIGHTS:
            raise RunError(
                f"n_layers={depth} and embedding_size={config['embedding_size']} make {weights:,} layer "
                f"weights, and the limit is {_MAX_LAYER_WEIGHTS:,}"
            )

    def build(self, config: Config) -> None:
        size, depth = config["embedding_size"], config["n_layers"]
        self.hadamard_input = config["hadamard_input"]
        in_features = (3 if self.hadamard_input else 2) * size
        self.hidden = LayerStack(in_features, 2 * size, depth - 1, config["dropout_prob"])
        self.output = AttentiveOutput(2 * size)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        features = [user, item, user * item] if self.hadamard_input else [user, item]
        return self.output(self.hidden(torch.cat(features, dim=1)))
