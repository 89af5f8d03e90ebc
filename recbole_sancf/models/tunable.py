"""What the tuned presets add to the training of a model with a user and an item table."""

import math

from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import GeneralRecommender

from recbole_sancf.nn.averaging import keep_average


class Tunable(GeneralRecommender):
    """These options scale with the training data. They reach any trainer through the config."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        if config["total_weight_decay"]:
            _add_weight_decay(config, config["total_weight_decay"] / dataset.inter_num)
        if config["average_epochs"]:
            for table in (self.user_embedding, self.item_embedding):
                keep_average(table, steps=config["average_epochs"] * _batches(config, dataset))
        if config["stopping_batches"] and config["eval_step"]:
            validations = config["stopping_batches"] / (config["eval_step"] * _batches(config, dataset))
            config["stopping_step"] = max(config["stopping_step"], math.ceil(validations))


def _batches(config: Config, dataset: Dataset) -> int:
    positives = max(1, config["train_batch_size"] // config["train_neg_sample_args"]["sample_num"])
    return math.ceil(dataset.inter_num / positives)


def _add_weight_decay(config: Config, more: float) -> None:
    """Only once, though a config may build several models."""
    own, total = config["weight_decay_before_and_after"] or (0.0, None)
    own = own if config["weight_decay"] == total else config["weight_decay"]
    config["weight_decay"], config["weight_decay_before_and_after"] = own + more, (own, own + more)
