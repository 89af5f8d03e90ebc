"""What the tuned presets add to the training of a model with a user and an item table."""

import math

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import GeneralRecommender
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization


class Regularised(GeneralRecommender):
    """Both options are in terms of the whole training data, so one value suits datasets of any size."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        if config["total_weight_decay"]:
            # Any trainer reads weight_decay after the model is built. A config may build several models.
            own = config.final_config_dict.setdefault("own_weight_decay", config["weight_decay"])
            config["weight_decay"] = own + config["total_weight_decay"] / dataset.inter_num
        self.averaged_tables = []
        if config["average_epochs"]:
            positives = max(1, config["train_batch_size"] // config["train_neg_sample_args"]["sample_num"])
            steps = config["average_epochs"] * math.ceil(dataset.inter_num / positives)
            self.share_of_a_step = min(1.0, 1 / steps)
            self.averaged_tables = [self.user_embedding, self.item_embedding]
        for table in self.averaged_tables:
            register_parametrization(table, "weight", _Average(table.weight))

    def calculate_loss(self, interaction: Interaction) -> Tensor:
        for table in self.averaged_tables if self.training else ():
            table.parametrizations.weight[0].average.lerp_(table.weight.detach(), self.share_of_a_step)
        return super().calculate_loss(interaction)


class _Average(nn.Module):
    """A table is trained as it is, and evaluated by its moving average."""

    average: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("average", weight.detach().clone())

    def forward(self, weight: Tensor) -> Tensor:
        return weight if self.training else self.average
