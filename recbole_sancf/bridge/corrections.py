"""RecBole models that are wrong, needlessly slow or short of an option, as `paper` and `full` run them."""

from typing import Self

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model import general_recommender as stock

from recbole_sancf.models.tunable import Tunable
from recbole_sancf.ops import choose_backend


class Pop(stock.Pop):
    """Counts every training row. RecBole counts an item once per batch, and counts negatives too."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        counts = torch.bincount(dataset.inter_feat[self.ITEM_ID], minlength=self.n_items)
        self.item_cnt = counts[:, None].to(self.device)
        self.max_cnt = self.item_cnt.max()

    def calculate_loss(self, interaction: Interaction) -> torch.Tensor:
        return 0 * self.fake_loss.sum()


class NGCF(stock.NGCF):
    """RecBole 1.2.0 keeps message dropout on in evaluation."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.training_dropout = config["message_dropout"]

    def train(self, mode: bool = True) -> Self:
        self.message_dropout = self.training_dropout if mode else 0.0
        return super().train(mode)


class LightGCN(stock.LightGCN):
    """The same mathematics, with a faster product."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.spread = choose_backend(config["backend"]).product_with(self.norm_adj_matrix)

    def forward(self) -> tuple[torch.Tensor, ...]:
        layer = total = self.get_ego_embeddings()
        for _ in range(self.n_layers):
            layer = self.spread(layer)
            total = total + layer
        return (total / (self.n_layers + 1)).split([self.n_users, self.n_items])


class BPR(Tunable, stock.BPR):
    """The same model, with the options that it needs to meet a tuned SA-NCF on equal terms."""


def corrected(model: type, protocol: str) -> type:
    ours = {stock.Pop: Pop, stock.NGCF: NGCF, stock.LightGCN: LightGCN, stock.BPR: BPR}
    return model if protocol == "recbole" else ours.get(model, model)
