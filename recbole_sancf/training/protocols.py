"""How each protocol gets from a configuration to data, a model and a trainer."""

import logging
from dataclasses import dataclass
from typing import Any

from recbole.data import create_dataset, data_preparation
from recbole.data.transform import construct_transform
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import get_flops, init_seed

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.corrections import corrected
from recbole_sancf.data.dataset import ExactDataset
from recbole_sancf.data.splits import Splits, explaining_data_errors
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.evaluator import HeldOut
from recbole_sancf.training.batches import training_batches
from recbole_sancf.training.trainers import ProtocolTrainer, RecordingTrainer

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Setup:
    splits: Splits
    train_data: Any
    valid_data: Any
    test_data: Any
    model: AbstractRecommender
    trainer_class: type


def set_up(config: RunConfig) -> Setup:
    init_seed(config["seed"], config["reproducibility"])
    return _as_recbole_does(config) if config["protocol"] == "recbole" else _corrected(config)


def _as_recbole_does(config: RunConfig) -> Setup:
    with explaining_data_errors(config):
        dataset = create_dataset(config)
        loaders = data_preparation(config, dataset)
    splits = _checked(Splits(*(loader._dataset for loader in loaders)), config)
    model = _new_model(config.model_class, config, splits)
    # `run_recbole` does this too, and it moves the random generator of a model that scores with noise.
    get_flops(model, dataset, config["device"], logger, construct_transform(config))
    train_data, valid_data, test_data = loaders
    return Setup(splits, train_data, valid_data, test_data, model, RecordingTrainer.for_model(config))


def _corrected(config: RunConfig) -> Setup:
    for option in ("save_dataset", "dataset_save_path", "save_dataloaders", "dataloaders_save_path"):
        if config[option]:
            logger.warning(
                f"{option} is ignored: this protocol reads the data afresh, so no cache can go stale"
            )
    with explaining_data_errors(config):
        splits = _checked(Splits(*ExactDataset(config).build()), config)
    train_data = training_batches(config, splits.train)
    model = _new_model(corrected(config.model_class), config, splits)
    valid_data, test_data = (HeldOut(config, splits, phase) for phase in ("valid", "test"))
    return Setup(splits, train_data, valid_data, test_data, model, ProtocolTrainer.for_model(config))


def _checked(splits: Splits, config: RunConfig) -> Splits:
    if not len(splits.train) or not len(splits.test):
        raise RunError(
            f"the split of {config['dataset']} leaves no rows to {'test' if splits.train else 'train'} on"
        )
    counts = splits.counts()
    logger.info("data      " + ", ".join(f"{count:,} {name}" for name, count in counts.items()))
    if untested := counts["users"] - len(splits.test.inter_feat[splits.test.uid_field].unique()):
        logger.warning(f"{untested:,} users have no test row, and are not evaluated")
    return splits


def _new_model(model_class: type, config: RunConfig, splits: Splits) -> AbstractRecommender:
    init_seed(config["seed"], config["reproducibility"])
    return model_class(config, splits.train).to(config["device"])
