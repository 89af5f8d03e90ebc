"""Thin layers over the trainer that RecBole picks for a model."""

import logging
import math
from copy import deepcopy
from time import perf_counter
from typing import Any

import torch
from recbole.config import Config
from recbole.evaluator import DataStruct
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.trainer import NCLTrainer, PretrainTrainer, Trainer
from recbole.utils import get_trainer

from recbole_sancf.data.splits import Splits
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.evaluator import HeldOut
from recbole_sancf.evaluation.metrics import averages
from recbole_sancf.training.folder import RunFolder

logger = logging.getLogger(__name__)


class RecordingTrainer(Trainer):
    """Trains and evaluates exactly as RecBole does, and keeps a record of it."""

    eval_step: int
    cur_step: int  # validations since the best one
    best_valid_score: float
    best_valid_result: dict[str, float] | None

    def __init__(self, config: Config, model: AbstractRecommender, splits: Splits, folder: RunFolder) -> None:
        super().__init__(config, model)
        self.splits, self.folder = splits, folder
        self.saved_model_file = str(folder.stock_checkpoint_file)
        self.eval_step = min(self.eval_step, self.epochs)  # closed-form models have a single epoch
        self.history: list[dict[str, Any]] = []
        self.best_epoch: int | None = None
        self.collected = DataStruct()  # what the latest evaluation computed its metrics from
        self._stock_metrics, self.evaluator.evaluate = self.evaluator.evaluate, self._keep_collected

    @classmethod
    def for_model(cls, config: Config) -> type:
        return type(cls.__name__, (cls, get_trainer(config["MODEL_TYPE"], config["model"])), {})

    def _keep_collected(self, collected: DataStruct) -> dict[str, float]:
        self.collected = collected
        return {name: float(value) for name, value in self._stock_metrics(collected).items()}

    def _train_epoch(self, train_data: Any, epoch_idx: int, **kwargs: Any) -> Any:
        start = perf_counter()
        losses = super()._train_epoch(train_data, epoch_idx, **kwargs)
        seconds = perf_counter() - start
        loss = (sum(losses) if isinstance(losses, tuple) else losses) / len(train_data)
        self.history.append({"epoch": epoch_idx + 1, "seconds": seconds, "loss": loss})
        logger.info(
            f"epoch {epoch_idx + 1:>3}  loss {loss:.{self.config['loss_decimal_place']}f}  {seconds:.1f} s"
        )
        return losses

    def _valid_epoch(self, valid_data: Any, show_progress: bool = False) -> tuple[float, dict[str, float]]:
        score, result = super()._valid_epoch(valid_data, show_progress)
        self.history[-1]["valid_result"] = result
        logger.info(f"{'valid':>9}  {describe(result)}")
        return score, result

    def _check_nan(self, loss: torch.Tensor) -> None:
        if loss.isnan():
            raise RunError(f"the loss became NaN in epoch {len(self.history) + 1}: try a lower learning_rate")

    def _save_checkpoint(self, epoch: int, verbose: bool = True, **kwargs: Any) -> None:
        super()._save_checkpoint(epoch, verbose, **kwargs)
        self._save_weights(epoch + 1)

    def save_pretrained_model(self, epoch: int, saved_model_file: str) -> None:
        super().save_pretrained_model(epoch, saved_model_file)
        self._save_weights(epoch + 1)

    def _save_weights(self, epoch: int) -> None:
        self.best_epoch = epoch
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        self.folder.save_checkpoint(
            model=self.config["model"], epoch=epoch, state_dict=weights, **self.splits.ids()
        )


class ProtocolTrainer(RecordingTrainer):
    """Stops exactly as configured, and evaluates on fixed candidates."""

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer:
        adam = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(self.learner.lower())
        if adam is None:
            return super()._build_optimizer(**kwargs)
        parameters = kwargs.get("params", self.model.parameters())
        return adam(parameters, lr=self.learning_rate, weight_decay=self.weight_decay, fused=True)

    def fit(
        self, train_data: Any, valid_data: HeldOut, verbose: bool = False, show_progress: bool = False
    ) -> tuple[float, dict[str, float] | None]:
        """Train, and leave the model with the weights of its best epoch."""
        if isinstance(self, PretrainTrainer) and self.model.train_stage != "finetune":
            self.epochs, self.eval_step = min(self.epochs, self.pretrain_epochs), 0  # RecBole validates none
        if self.config["train_neg_sample_args"]["dynamic"]:
            train_data.get_model(self.model)
        validates = self.eval_step > 0 and len(valid_data) > 0
        best_state = None

        for epoch in range(1, self.epochs + 1):
            self._train(train_data, epoch, show_progress)
            is_last = epoch == self.epochs
            if validates and epoch % self.eval_step and not is_last:
                continue
            if not validates or self._improves(valid_data, epoch, show_progress):
                self._save_weights(epoch)
                best_state = (
                    None if is_last else deepcopy((self.model.state_dict(), self.model.other_parameter()))
                )
            elif self.cur_step >= self.stopping_step:
                logger.info(f"stopped: {self.valid_metric} has not improved since epoch {self.best_epoch}")
                break

        if best_state:
            self.model.load_state_dict(best_state[0])
            self.model.load_other_parameter(best_state[1])
        return self.best_valid_score, self.best_valid_result

    def _train(self, train_data: Any, epoch: int, show_progress: bool) -> None:
        index = epoch - 1
        if isinstance(self, NCLTrainer) and index % self.num_m_step == 0:
            self.model.e_step()
        losses = self._train_epoch(train_data, index, show_progress=show_progress)
        if not math.isfinite(self.history[-1]["loss"]):
            raise RunError(f"the loss became infinite in epoch {epoch}: try a lower learning_rate")
        self._add_train_loss_to_tensorboard(index, losses)
        self.wandblogger.log_metrics({"epoch": index, "train_loss": losses, "train_step": index})

    def _improves(self, valid_data: HeldOut, epoch: int, show_progress: bool) -> bool:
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
        self, eval_data: HeldOut, load_best_model: bool = True, show_progress: bool = False
    ) -> dict[str, float]:
        self.collected = eval_data.collect(self.model, show_progress)
        result = averages(self.config, self.collected)
        self.wandblogger.log_eval_metrics(result)
        return result


def describe(result: dict[str, float]) -> str:
    return "  ".join(f"{name} {value}" for name, value in result.items())
