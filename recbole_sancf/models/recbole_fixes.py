"""RecBole models that are wrong, needlessly slow or short of an option, as `paper` and `full` run them."""

from typing import Self

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model import general_recommender as stock
from torch import Tensor
from torch.nn.functional import embedding

from recbole_sancf.memory import require_memory
from recbole_sancf.models.base import EmbeddingModel, FittedModel
from recbole_sancf.models.data_scaled import DataScaledOptions, scale_to_data
from recbole_sancf.models.neighbours import EASE, FEWER_ITEMS, ItemKNN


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

    def outputs(self, nodes: Tensor | None = None) -> Tensor:
        """The mean of all layers, for the given nodes or for all. The last is computed for those alone."""
        layer = self.get_ego_embeddings()
        total = layer.new_zeros(())
        for remaining in reversed(range(self.n_layers)):
            total = total + (layer if nodes is None else embedding(nodes, layer))
            layer = self.propagate(layer, None if remaining else nodes)
        last = layer if self.n_layers or nodes is None else embedding(nodes, layer)
        return (total + last) / (self.n_layers + 1)

    def embeddings(self) -> tuple[Tensor, Tensor]:
        return self.outputs().split([self.n_users, self.n_items])

    forward = embeddings

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self.restore_user_e = self.restore_item_e = None
        who, liked, drawn = (interaction[field] for field in (self.USER_ID, self.ITEM_ID, self.NEG_ITEM_ID))
        nodes = torch.stack([who, liked + self.n_users, drawn + self.n_users])
        if nodes.is_cpu:  # a card would have to wait for their number
            distinct, places = nodes.unique(return_inverse=True)
            users, positives, negatives = embedding(places, self.outputs(distinct))
        else:
            users, positives, negatives = self.outputs(nodes)
        ranking = self.mf_loss((users * positives).sum(dim=1), (users * negatives).sum(dim=1))
        own = self.user_embedding(who), self.item_embedding(liked), self.item_embedding(drawn)
        return ranking + self.reg_weight * self.reg_loss(*own, require_pow=self.require_pow)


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
FIXED |= {stock.EASE: EASE, stock.ItemKNN: ItemKNN}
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
# The peak of those that invert an items x items matrix, in bytes for each cell: 37 and 45 at 3,000 items.
_BYTES_PER_ITEM_PAIR = {stock.EASE: 40, stock.ADMMSLIM: 48}


def require_room(model: type, n_items: int) -> None:
    needed = _BYTES_PER_ITEM_PAIR.get(model, 0) * n_items**2
    require_memory(needed, f"{model.__name__} on {n_items - 1:,} items", FEWER_ITEMS)
