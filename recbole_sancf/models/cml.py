"""Collaborative Metric Learning (Hsieh et al., WWW 2017)."""

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_sancf.models.base import PairScorer
from recbole_sancf.nn.unit_ball import confine


class CML(PairScorer):
    pairs_at_once = 2**16

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self._confine()

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        self._confine()  # a copy of the model has new tables
        return super().calculate_loss(interaction)

    def _confine(self) -> None:
        confine(self.user_embedding.weight)
        confine(self.item_embedding.weight)

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return -(user - item).square().sum(dim=1)

    def score_grid(self, users: Tensor, items: Tensor) -> Tensor:
        return 2 * users @ items.T - users.square().sum(dim=1, keepdim=True) - items.square().sum(dim=1)
