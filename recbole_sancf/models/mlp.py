"""The multi-layer perceptron of the SA-NCF paper, whose hidden layers are equally wide."""

from typing import Self

import torch
from pydantic import model_validator
from recbole.config import Config
from recbole.data.dataset import Dataset
from torch import Tensor, nn

from recbole_sancf.models.base import PairScorer, TowerOptions
from recbole_sancf.models.data_scaled import DataScaledOptions, scale_to_data
from recbole_sancf.nn.anchoring import anchor_to_dot_product
from recbole_sancf.nn.stack import LayerStack
from recbole_sancf.ops import FUSED, choose_backend
from recbole_sancf.ops.dense import constant_weights, is_for_blas
from recbole_sancf.options.types import Positive, Switch

_MAX_LAYER_WEIGHTS = 10**9  # with gradients and Adam's state, 16 GB
_STATES_IN_CACHE = 768 * 20 * 128  # numbers


class MLPOptions(TowerOptions, DataScaledOptions):
    hadamard_input: Switch
    record_importance: Switch
    layer_freedom: Positive | None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.layer_freedom and not self.hadamard_input:
            raise ValueError(
                "layer_freedom starts from p * q: give hadamard_input=True, or layer_freedom=None"
            )
        if (weights := (self.n_layers - 1) * (2 * self.embedding_size) ** 2) > _MAX_LAYER_WEIGHTS:
            raise ValueError(
                f"these sizes make {weights:,} layer weights, and the limit is {_MAX_LAYER_WEIGHTS:,}"
            )
        return self


class MLP(PairScorer):
    options: MLPOptions
    attends = False
    replayable = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        scale_to_data(self, self.options, config, dataset)
        if self.options.layer_freedom:
            anchor_to_dot_product([*self.hidden.layers, self.output], self.options.layer_freedom)

    def build(self, config: Config) -> None:
        size, depth = self.options.embedding_size, self.options.n_layers
        in_features = (3 if self.options.hadamard_input else 2) * size
        stack = (in_features, 2 * size, depth - 1)
        self.backend = choose_backend(config["backend"], self.device, stack)
        self.hidden = LayerStack(*stack, self.options.dropout_prob, self.backend)
        self.output = nn.Linear((4 if self.attends else 2) * size, 1)
        self.pairs_at_once = max(self.pairs_at_once, _STATES_IN_CACHE // (depth * max(2 * size, 64)))

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(self.hidden(self.features(user, item))[:, -1]).squeeze(-1)

    def _chunk_size(self, batch: Tensor) -> int:
        """BLAS packs the weights anew in each call, which a longer chunk pays off."""
        is_longer = self.backend is FUSED and not torch.is_grad_enabled() and is_for_blas(self.output.bias)
        return super()._chunk_size(batch) * (2 if is_longer else 1)

    def features(self, user: Tensor, item: Tensor) -> Tensor:
        return torch.cat([user, item, user * item] if self.options.hadamard_input else [user, item], dim=1)

    @constant_weights()
    def layer_attention(self, users: Tensor, items: Tensor) -> Tensor:
        """SA-NCF's matrices A (pairs, layers, layers). This puts the model in evaluation mode."""
        self.eval()
        user, item = self.user_embedding(users.to(self.device)), self.item_embedding(items.to(self.device))
        return self.backend.attention(self.hidden(self.features(user, item)))

    @constant_weights()
    def layer_importance(self, rows: Dataset) -> list[int]:
        """For each layer j, the number of pairs in which it gets the most attention: sum_i A_ij."""
        chunks = (rows.inter_feat[field].split(self.pairs_at_once) for field in (self.USER_ID, self.ITEM_ID))
        firsts = [
            self.layer_attention(*pairs).sum(dim=1).argmax(dim=1) for pairs in zip(*chunks, strict=True)
        ]
        return torch.cat(firsts).bincount(minlength=len(self.hidden.layers)).tolist()
