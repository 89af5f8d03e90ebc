"""What the tuned presets add to a model with a user and an item table: options that scale with the data."""

import math
from typing import Literal

from recbole.config import Config
from recbole.data.dataset import Dataset

from recbole_sancf.models.base import Recommender
from recbole_sancf.nn.averaging import keep_average
from recbole_sancf.options import types as t
from recbole_sancf.options.schema import ModelOptions


class DataScaledOptions(ModelOptions):
    preset: Literal["tuned"] | None
    total_weight_decay: t.NotNegative
    average_epochs: t.NotNegative
    stopping_batches: t.Whole


def scale_to_data(model: Recommender, options: DataScaledOptions, config: Config, train: Dataset) -> None:
    if options.total_weight_decay:
        more = options.total_weight_decay / train.inter_num
        model.trainer_options["weight_decay"] = config["weight_decay"] + more
    average_tables(model, options.average_epochs, config, train)
    if options.stopping_batches and config["eval_step"]:
        validations = options.stopping_batches / (config["eval_step"] * _batches(config, train))
        model.trainer_options["stopping_step"] = max(config["stopping_step"], math.ceil(validations))


def average_tables(model: Recommender, epochs: float, config: Config, train: Dataset) -> None:
    if epochs:
        for table in (model.user_embedding, model.item_embedding):
            keep_average(table, steps=epochs * _batches(config, train))


def _batches(config: Config, train: Dataset) -> int:
    negatives = config["train_neg_sample_args"]["sample_num"]
    positives = max(1, config["train_batch_size"] // (1 if negatives == "none" else negatives))
    return math.ceil(train.inter_num / positives)
