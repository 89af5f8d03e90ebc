"""LightGCN with noise in each layer, and a contrast between two of its views (Yu et al., TKDE 2023)."""

from typing import Annotated, Self

import torch
from pydantic import model_validator
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import InputType
from torch import Tensor
from torch.nn.functional import embedding, logsigmoid, normalize

from recbole_sancf.models.base import EmbeddingModel, embedding_table
from recbole_sancf.options import types as t
from recbole_sancf.options.schema import ModelOptions
from recbole_sancf.pairs import normalised_adjacency


class XSimGCLOptions(ModelOptions):
    embedding_size: t.Size
    n_layers: Annotated[int, t.whole(1, 100)]
    contrast_layer: t.Count
    contrast_weight: t.NotNegative
    temperature: t.Positive
    noise: t.NotNegative
    reg_weight: t.NotNegative

    @model_validator(mode="after")
    def _has_that_layer(self) -> Self:
        if self.contrast_layer > self.n_layers:
            raise ValueError("contrast_layer must be at most n_layers")
        return self


class XSimGCL(EmbeddingModel):
    """The embeddings are the mean of the layers' outputs, without the tables themselves."""

    options: XSimGCLOptions
    input_type = InputType.PAIRWISE

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.user_embedding = embedding_table(self.n_users, self.options.embedding_size)
        self.item_embedding = embedding_table(self.n_items, self.options.embedding_size)
        self.propagate = self.backend.product_with(normalised_adjacency(dataset).to(self.device))

    def layers(self, noise: float, nodes: Tensor | None = None) -> list[Tensor]:
        """The output of each, for the given nodes or for all. Users come before items."""
        layer, outputs = torch.cat([self.user_embedding.weight, self.item_embedding.weight]), []
        for remaining in reversed(range(self.options.n_layers)):
            layer = self.propagate(layer, None if remaining else nodes)
            if noise:  # of this length, and with the signs of the layer
                layer = layer.addcmul(layer.detach().sign(), normalize(torch.rand_like(layer)), value=noise)
            outputs.append(embedding(nodes, layer) if remaining and nodes is not None else layer)
        return outputs

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return torch.stack(self.layers(noise=0)).mean(dim=0).split([self.n_users, self.n_items])

    def calculate_loss(self, interaction: Interaction) -> tuple[Tensor, Tensor]:
        items = torch.stack([interaction[self.ITEM_ID], interaction[self.NEG_ITEM_ID]]) + self.n_users
        nodes, triples = torch.cat([interaction[self.USER_ID][None], items]).unique(return_inverse=True)
        layers = self.layers(self.options.noise, nodes)
        output, view = torch.stack(layers).mean(dim=0), layers[self.options.contrast_layer - 1]
        users, positives, negatives = embedding(triples, output)
        ranking = -logsigmoid((users * (positives - negatives)).sum(dim=1)).mean()
        size = (users.square() + positives.square()).sum(dim=1).mean() / 2
        contrasts = [self._info_nce(output[own], view[own]) for own in map(torch.unique, triples[:2])]
        return ranking + self.options.reg_weight * size, self.options.contrast_weight * torch.add(*contrasts)

    def _info_nce(self, first: Tensor, second: Tensor) -> Tensor:
        """Each node must find its own second view among those of the batch."""
        first, second = normalize(first) / self.options.temperature, normalize(second)
        return (self.backend.log_normaliser(first, second) - (first * second).sum(dim=1)).mean()
