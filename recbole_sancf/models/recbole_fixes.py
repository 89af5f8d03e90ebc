"""RecBole models that are wrong, needlessly slow or short of an option, as `paper` and `full` run them."""

from typing import Self

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.model import general_recommender as stock
from torch import Tensor

from recbole_sancf.memory import require_memory
from recbole_sancf.models.base import EmbeddingModel, FittedModel
from recbole_sancf.models.data_scaled import DataScaledOptions, scale_to_data


class Pop(FittedModel, stock.Pop):
    """Counts every training row. RecBole counts an item once per batch, and counts negatives too."""

    prefers_rows = False

    def fit(self, train: Dataset) -> None:
        counts = torch.bincount(train.inter_feat[self.ITEM_ID], minlength=self.n_items)
        self.item_cnt = counts[:, None].to(self.device)
        self.max_cnt = self.item_cnt.max()


class NGCF(stock.NGCF):
    """RecBole 1.2.0 keeps message dropout on in evaluation."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.training_dropout = config["message_dropout"]

    def train(self, mode: bool = True) -> Self:
        self.message_dropout = self.training_dropout if mode else 0.0
        return super().train(mode)


class LightGCN(stock.LightGCN, EmbeddingModel):
    """The same mathematics, with the backend's sparse product."""

    prefers_rows = True  # its `predict` goes over the whole graph
    replayable = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.propagate = self.backend.product_with(self.norm_adj_matrix)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        layer = total = self.get_ego_embeddings()
        for _ in range(self.n_layers):
            layer = self.propagate(layer)
            total = total + layer
        return (total / (self.n_layers + 1)).split([self.n_users, self.n_items])

    forward = embeddings


class BPR(EmbeddingModel, stock.BPR):
    """The same model, with the options that it needs to meet a tuned SA-NCF on equal terms."""

    options: DataScaledOptions
    replayable = True

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        scale_to_data(self, self.options, config, dataset)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return self.user_embedding.weight, self.item_embedding.weight


FIXED = {stock.Pop: Pop, stock.NGCF: NGCF, stock.LightGCN: LightGCN, stock.BPR: BPR}
# Of RecBole's unchanged models, those whose step keeps no state in Python.
REPLAYABLE = {
    stock.CDAE,
    stock.ConvNCF,
    stock.DMF,
    stock.ENMF,
    stock.FISM,
    stock.MultiDAE,
    stock.NeuMF,
    stock.SimpleX,
}
# The peak of those that invert an items x items matrix, in bytes for each of its cells.
_BYTES_PER_ITEM_PAIR = {stock.EASE: 32, stock.ADMMSLIM: 48}


def require_room(model: type, n_items: int) -> None:
    needed = _BYTES_PER_ITEM_PAIR.get(model, 0) * n_items**2
    advice = "keep fewer items with item_inter_num_interval, or choose another model"
    require_memory(needed, f"{model.__name__} on {n_items - 1:,} items", advice)
