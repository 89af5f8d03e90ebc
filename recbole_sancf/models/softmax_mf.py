"""Matrix factorisation with a sampled softmax over cosines (Wu et al., TOIS 2024)."""

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.utils import InputType
from torch import Tensor
from torch.nn.functional import normalize, softplus

from recbole_sancf.models.base import EmbeddingModel, embedding_table
from recbole_sancf.models.data_scaled import average_tables
from recbole_sancf.options import types as t
from recbole_sancf.options.schema import ModelOptions


class SoftmaxOptions(ModelOptions):
    embedding_size: t.Size
    temperature: t.Positive
    n_negatives: t.Count
    average_epochs: t.NotNegative

    def idle(self) -> dict[str, str]:
        return {"train_neg_sample_args": "SoftmaxMF draws its own n_negatives"}


class SoftmaxMF(EmbeddingModel):
    """All rows of a batch share their negatives, so that scoring them is one product."""

    options: SoftmaxOptions
    input_type = InputType.PAIRWISE
    replayable = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.user_embedding = embedding_table(self.n_users, self.options.embedding_size)
        self.item_embedding = embedding_table(self.n_items, self.options.embedding_size)
        average_tables(self, self.options.average_epochs, config, dataset)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return normalize(self.user_embedding.weight), normalize(self.item_embedding.weight)

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        liked = interaction[self.ITEM_ID]
        drawn = torch.randint(1, self.n_items, (self.options.n_negatives,), device=liked.device)
        users = normalize(self.user_embedding(interaction[self.USER_ID])) / self.options.temperature
        items = normalize(self.item_embedding(torch.cat([liked, drawn])))
        positives, negatives = items.split([len(liked), len(drawn)])
        # -log(e^positive / (e^positive + sum of e^negative))
        return softplus(self.backend.log_normaliser(users, negatives) - (users * positives).sum(dim=1)).mean()
