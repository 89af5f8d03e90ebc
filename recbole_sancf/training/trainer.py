"""RecBole's trainer, with a history and a checkpoint."""

import io
import logging
import math
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader
from recbole.evaluator import DataStruct
from recbole.trainer import Trainer

from recbole_sancf.bridge.own import trainer_of
from recbole_sancf.bridge.repairs import quiet_trainers
from recbole_sancf.data.split import Splits
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.faults import counting_ties
from recbole_sancf.evaluation.metrics import describe
from recbole_sancf.evaluation.pair_ranks import PAIRS, recording_ranks
from recbole_sancf.files import replacing
from recbole_sancf.folder import RunFolder, save_tensors
from recbole_sancf.options.schema import Options
from recbole_sancf.training.checkpoint import ModelState, RandomState, State, deterministic
from recbole_sancf.training.curves import Curves
from recbole_sancf.training.distributed import ProcessGroup

logger = logging.getLogger(__name__)
_PROGRESS = ("history", "best_epoch", "best_valid_score", "best_valid_result", "cur_step")


class Loaders(NamedTuple):
    train: Any
    valid: Any
    test: Any


def fix_negatives(options: Options) -> None:
    """RecBole's samplers draw from numpy's global generator, user by user."""
    if options.fixed_negatives:
        np.random.seed(options.eval_seed)


class ResumableTrainer(Trainer):
    """Trains and evaluates exactly as RecBole does, and can go on from the end of any epoch."""

    epoch_loop: type[Trainer] = Trainer
    eval_step: int
    start_epoch: int
    cur_step: int  # validations since the best one
    best_valid_score: float
    best_valid_result: dict[str, float] | None

    def __init__(
        self, options: Options, config: Config, state: ModelState, loaders: Loaders, splits: Splits
    ) -> None:
        self.options, self.state, self.loaders, self.splits = options, state, loaders, splits
        self.folder = RunFolder(Path(options.checkpoint_dir))
        with quiet_trainers(Curves(self.folder.tensorboard_dir)):
            super().__init__(config, state.model)
        self.random = RandomState(self.device, loaders)
        self.optimizers = [value for value in vars(self).values() if isinstance(value, torch.optim.Optimizer)]
        self.eval_step = min(self.eval_step, self.epochs)  # a model that is fitted once has a single epoch
        self.history: list[dict[str, Any]] = []
        self.best_epoch: int | None = None
        self.best: State | None = None
        self.is_trained = False
        self.group: ProcessGroup | None = None
        self.after_epoch: Callable[[int], object] = lambda epoch: None
        self.after_validation: Callable[[int], None] = lambda epoch: None
        self.notes: dict[str, Any] = {}  # further entries of the result
        self.peak_memory: Callable[[], dict[str, int]] = dict
        self.faults: dict[str, int] = {}  # of stock RecBole, in the latest test
        self.collected = DataStruct()  # what the latest evaluation computed its metrics from
        self._stock_metrics, self.evaluator.evaluate = self.evaluator.evaluate, self._keep_collected

    @classmethod
    def for_model(cls, config: Config) -> type[Self]:
        """Mixes in the model's own trainer, such as NCL's or a user's.

        Ours records an epoch, the model's arranges it, and `epoch_loop` takes its steps.
        """
        own = trainer_of(config.model_class)
        bases = dict.fromkeys([cls, *([] if own is Trainer else [own]), cls.epoch_loop])
        return type(cls.__name__, tuple(bases), {})

    def audit(self) -> None:
        """Refuses a model that leaks across a validation batch, where the protocol checks that."""

    def train_to_end(self) -> None:
        if not self.is_trained:
            exactly = self.options.reproducibility and self.device.type == "cpu"
            with quiet_trainers(self.tensorboard), deterministic(bool(exactly)):
                self.fit(*self.loaders[:2], verbose=False, show_progress=self.options.shows_progress)
            if not self.best:
                self._keep_as_best()
            self.is_trained = True
            self.save_progress()

    def test(self) -> dict[str, float]:
        if self.best:
            self.state.load(self.best, self.device)
        fix_negatives(self.options)
        records: list[pd.DataFrame] = []
        with (
            recording_ranks(self.eval_collector, records),
            counting_ties(self.eval_collector, self.faults, getattr(self.model, "leaves_out", False)),
        ):
            result = self._evaluate(self.loaders.test)
        if records:
            self.collected[PAIRS] = pd.concat(records, ignore_index=True)
        return result

    def take_as_trained(self, origin: str, epoch: int, validates: bool) -> dict[str, float] | None:
        """The model has been given the weights of a stock run. Returns their validation result."""
        self.notes["checkpoint"], self.is_trained = origin, True
        self.best, self.best_epoch = self.state.for_scoring(), epoch
        if validates:
            self.best_valid_result = self._evaluate(self.loaders.valid)
            self.best_valid_score = self.best_valid_result[self.valid_metric]
        return self.best_valid_result

    def _evaluate(self, loader: Any) -> dict[str, float]:
        if isinstance(loader, AbstractDataLoader):  # RecBole's `fit` does this, but may not have run
            self.eval_collector.data_collect(self.loaders.train)
        with quiet_trainers(self.tensorboard):
            return self.evaluate(loader, load_best_model=False, show_progress=self.options.shows_progress)

    def save_progress(self) -> None:
        save_tensors(self.folder.checkpoint_file, self.checkpoint())

    def checkpoint(self) -> State:
        """The best weights and the state to resume from share a file, so that no crash can separate them."""
        training = None
        if not self.is_trained:
            optimizers = [optimizer.state_dict() for optimizer in self.optimizers]
            training = {"model": self.state.for_training(), "optimizers": optimizers}
        return {
            "model": self.config["model"],
            "epoch": self.best_epoch or len(self.history),
            **(self.best or self.state.for_scoring()),
            "solution": self.state.solution(),
            **self.splits.ids(),
            "progress": {name: getattr(self, name) for name in _PROGRESS},
            "random": self.random.capture(),
            "training": training,
        }

    def restore(self, checkpoint: State) -> None:
        for name in _PROGRESS:
            setattr(self, name, checkpoint["progress"][name])
        self.start_epoch, self.is_trained = len(self.history), checkpoint["training"] is None
        if self.best_epoch:
            self.best = {key: checkpoint[key] for key in ("state_dict", "attributes", "arrays")}
        if training := checkpoint["training"]:
            self.state.load(training["model"], self.device)
            for optimizer, stored in zip(self.optimizers, training["optimizers"], strict=True):
                optimizer.load_state_dict(stored)
        self.random.load(checkpoint["random"])

    def _keep_as_best(self) -> None:
        self.best, self.best_epoch = self.state.for_scoring(), len(self.history)

    def _keep_collected(self, collected: DataStruct) -> dict[str, float]:
        self.collected = collected
        return {name: float(value) for name, value in self._stock_metrics(collected).items()}

    def _train_epoch(self, train_data: Any, epoch_idx: int, *args: Any, **kwargs: Any) -> Any:
        if epoch_idx > self.start_epoch:  # by now, `fit` has validated the previous epoch
            self.save_progress()
        if self.group:
            self.group.broadcast(epoch_idx)
        start = perf_counter()
        losses = super()._train_epoch(train_data, epoch_idx, *args, **kwargs)
        seconds = perf_counter() - start
        loss = (sum(losses) if isinstance(losses, tuple) else losses) / len(train_data)
        if not math.isfinite(loss):
            raise self._diverged("the loss became infinite")
        if not all(weights.isfinite().all() for weights in self.model.parameters()):
            raise self._diverged("a weight became NaN or infinite")
        self.history.append({"epoch": epoch_idx + 1, "seconds": seconds, "loss": loss})
        if self.options.get("record_importance"):
            self.history[-1]["layer_importance"] = self.model.layer_importance(self.splits.train)
        logger.info(
            f"epoch {epoch_idx + 1:>3}  loss {loss:.{self.options.loss_decimal_place}f}  {seconds:.1f} s"
        )
        self.after_epoch(epoch_idx + 1)
        return losses

    def _valid_epoch(self, valid_data: Any, show_progress: bool = False) -> tuple[float, dict[str, float]]:
        score, result = super()._valid_epoch(valid_data, show_progress)
        self.history[-1]["valid_result"] = result
        logger.info(f"{'valid':>9}  {describe(result)}")
        self.after_validation(len(self.history))
        return score, result

    def _check_nan(self, loss: torch.Tensor) -> None:
        if loss.isnan():
            raise self._diverged("the loss became NaN")

    def _diverged(self, symptom: str) -> RunError:
        return RunError(f"{symptom} in epoch {len(self.history) + 1}: try a lower learning_rate")

    def _save_checkpoint(self, epoch: int, verbose: bool = True) -> None:
        super()._save_checkpoint(epoch, verbose=False, saved_model_file=(pickled := io.BytesIO()))
        self._save_for_recbole(pickled, self.folder.stock_checkpoint_file)

    def save_pretrained_model(self, epoch: int, saved_model_file: str) -> None:
        super().save_pretrained_model(epoch, pickled := io.BytesIO())
        self._save_for_recbole(pickled, Path(saved_model_file))

    def _save_for_recbole(self, pickled: io.BytesIO, path: Path) -> None:
        self._keep_as_best()
        with replacing(path) as file:
            file.write(pickled.getbuffer())
