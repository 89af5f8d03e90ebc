"""Our trainers: RecBole's with a history and a checkpoint, and the one of the corrected protocols."""

import io
import logging
import math
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, Self

import torch
from recbole.config import Config
from recbole.evaluator import DataStruct
from recbole.trainer import NCLTrainer, PretrainTrainer, Trainer
from recbole.utils import get_trainer

from recbole_sancf.bridge.repairs import quiet_trainers
from recbole_sancf.data.split import Splits
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.evaluator import Evaluator
from recbole_sancf.evaluation.metrics import averages, describe
from recbole_sancf.files import replacing
from recbole_sancf.folder import RunFolder, save_tensors
from recbole_sancf.ops.sparse import LazyAdam
from recbole_sancf.options.schema import Options
from recbole_sancf.training.checkpoint import ModelState, RandomState, State, deterministic
from recbole_sancf.training.curves import Curves
from recbole_sancf.training.distributed import ProcessGroup
from recbole_sancf.training.step import StepTrainer

logger = logging.getLogger(__name__)
_PROGRESS = ("history", "best_epoch", "best_valid_score", "best_valid_result", "cur_step")


class Loaders(NamedTuple):
    train: Any
    valid: Any
    test: Any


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
        self.collected = DataStruct()  # what the latest evaluation computed its metrics from
        self._stock_metrics, self.evaluator.evaluate = self.evaluator.evaluate, self._keep_collected

    @classmethod
    def for_model(cls, config: Config) -> type[Self]:
        """This class, unless RecBole has a trainer for the model, as for NCL or RecVAE.

        That one is mixed in: ours records an epoch, RecBole's arranges it, and `epoch_loop` takes its steps.
        """
        own = get_trainer(config["MODEL_TYPE"], config["model"])
        return cls if own is Trainer else type(cls.__name__, (cls, own, cls.epoch_loop), {})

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
            self._save_progress()

    def test(self) -> dict[str, float]:
        if self.best:
            self.state.load(self.best, self.device)
        with quiet_trainers(self.tensorboard):
            return self.evaluate(
                self.loaders.test, load_best_model=False, show_progress=self.options.shows_progress
            )

    def _save_progress(self) -> None:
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
            self._save_progress()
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


class CorrectedTrainer(ResumableTrainer, StepTrainer):
    """Stops exactly as configured, and evaluates on fixed candidates."""

    epoch_loop = StepTrainer

    def audit(self) -> None:
        self.loaders.valid.audit(self.model)

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer:
        adam = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(self.learner.lower())
        parameters = kwargs.get("params", self.model.parameters())
        if self.learner.lower() == "sparse_adam":
            return LazyAdam(parameters, self.learning_rate, self.weight_decay)
        if adam is None:
            return super()._build_optimizer(**kwargs)
        return adam(parameters, lr=self.learning_rate, weight_decay=self.weight_decay, fused=True)

    def fit(
        self, train_data: Any, valid_data: Evaluator, verbose: bool = False, show_progress: bool = False
    ) -> tuple[float, dict[str, float] | None]:
        if isinstance(self, PretrainTrainer) and self.model.train_stage != "finetune":
            self.epochs, self.eval_step = min(self.epochs, self.pretrain_epochs), 0  # RecBole validates none
        if self.config["train_neg_sample_args"]["dynamic"]:
            train_data.get_model(self.model)
        validates = self.eval_step > 0 and len(valid_data) > 0

        for epoch in range(self.start_epoch + 1, self.epochs + 1):
            self._train(train_data, epoch, show_progress)
            if not validates or (epoch % self.eval_step and epoch < self.epochs):
                continue
            if self._improves(valid_data, epoch, show_progress):
                self._keep_as_best()
            elif self.cur_step >= self.stopping_step:
                logger.info(f"stopped: {self.valid_metric} has not improved since epoch {self.best_epoch}")
                break
        return self.best_valid_score, self.best_valid_result

    def _train(self, train_data: Any, epoch: int, show_progress: bool) -> None:
        index = epoch - 1
        if isinstance(self, NCLTrainer) and index % self.num_m_step == 0:
            self.model.e_step()
        losses = self._train_epoch(train_data, index, show_progress=show_progress)
        self._add_train_loss_to_tensorboard(index, losses)
        self.wandblogger.log_metrics({"epoch": index, "train_loss": losses, "train_step": index})

    def _improves(self, valid_data: Evaluator, epoch: int, show_progress: bool) -> bool:
        score, result = self._valid_epoch(valid_data, show_progress)
        self.tensorboard.add_scalar("Valid_score", score, epoch - 1)
        self.wandblogger.log_metrics({**result, "valid_step": epoch - 1}, head="valid")
        better = score > self.best_valid_score if self.valid_metric_bigger else score < self.best_valid_score
        if better or self.best_valid_result is None:
            self.best_valid_score, self.best_valid_result, self.cur_step = score, result, 0
            return True
        self.cur_step += 1
        return False

    def evaluate(
        self, eval_data: Evaluator, load_best_model: bool = True, show_progress: bool = False
    ) -> dict[str, float]:
        self.collected = eval_data.collect(self.model, show_progress)
        result = averages(self.config, self.collected)
        self.wandblogger.log_eval_metrics(result)
        return result
