"""How each protocol gets from data to a model and a trainer."""

import logging

from recbole.data.transform import construct_transform
from recbole.utils import get_flops, init_seed

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.corrections import corrected
from recbole_sancf.data.loading import Data
from recbole_sancf.evaluation.evaluator import HeldOut
from recbole_sancf.folder import RunFolder
from recbole_sancf.training.batches import training_batches
from recbole_sancf.training.state import ModelState
from recbole_sancf.training.trainers import Loaders, ProtocolTrainer, RecordingTrainer

logger = logging.getLogger(__name__)


def new_model(config: RunConfig, data: Data) -> ModelState:
    init_seed(config["seed"], config["reproducibility"])
    model_class = corrected(config.model_class, config["protocol"])
    return ModelState(model_class(config, data.splits.train).to(config["device"]))


def new_trainer(config: RunConfig, data: Data, folder: RunFolder) -> RecordingTrainer:
    if config["protocol"] == "recbole":
        state = new_model(config, data)
        # `run_recbole` does this too, and it moves the random generator of a model that scores with noise.
        get_flops(state.model, data.dataset, config["device"], logger, construct_transform(config))
        return RecordingTrainer.for_model(config)(
            config, state, Loaders(*data.stock_loaders), data.splits, folder
        )
    batches = training_batches(config, data.splits.train)
    loaders = Loaders(batches, HeldOut(config, data.splits, "valid"), HeldOut(config, data.splits, "test"))
    return ProtocolTrainer.for_model(config)(config, new_model(config, data), loaders, data.splits, folder)
