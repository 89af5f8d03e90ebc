"""The trainer of the protocols `paper` and `full`."""

import logging
from collections.abc import Callable
from typing import Any, Self

import torch
from recbole.config import Config
from recbole.trainer import NCLTrainer, PretrainTrainer

from recbole_sancf.bridge.own import is_users_own, trainer_of
from recbole_sancf.evaluation.evaluator import Evaluator
from recbole_sancf.evaluation.metrics import averages
from recbole_sancf.ops.sparse import LazyAdam
from recbole_sancf.training.step import StepTrainer
from recbole_sancf.training.trainer import ResumableTrainer

logger = logging.getLogger(__name__)
_OF_EVALUATION = {"evaluate", "_full_sort_batch_eval", "_neg_sample_batch_eval"}


class CorrectedLoop(StepTrainer):
    """Stops exactly as configured. A user's own trainer reaches this through `super()`."""

    epochs: int
    best_valid_score: float
    best_valid_result: dict[str, float] | None

    def _build_optimizer(self, **kwargs: Any) -> torch.optim.Optimizer:
        adam = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}.get(self.learner.lower())
        parameters = kwargs.get("params", self.model.parameters())
        if self.learner.lower() == "sparse_adam":
            return LazyAdam(parameters, self.learning_rate, self.weight_decay)
        if adam is None:
            return super()._build_optimizer(**kwargs)
        return adam(parameters, lr=self.learning_rate, weight_decay=self.weight_decay, fused=True)

    def fit(
        self,
        train_data: Any,
        valid_data: Evaluator | None = None,
        verbose: bool = False,
        saved: bool = True,
        show_progress: bool = False,
        callback_fn: Callable[[int, float], object] | None = None,
    ) -> tuple[float, dict[str, float] | None]:
        if isinstance(self, PretrainTrainer) and self.model.train_stage != "finetune":
            self.epochs, self.eval_step = min(self.epochs, self.pretrain_epochs), 0  # RecBole validates none
        if self.config["train_neg_sample_args"]["dynamic"]:
            train_data.get_model(self.model)

        for epoch in range(self.start_epoch + 1, self.epochs + 1):
            self._train(train_data, epoch, show_progress)
            if not (self.eval_step and valid_data) or (epoch % self.eval_step and epoch < self.epochs):
                continue
            if self._improves(valid_data, epoch, show_progress, callback_fn):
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

    def _improves(self, valid_data: Evaluator, epoch: int, show_progress: bool, callback: Any) -> bool:
        score, result = self._valid_epoch(valid_data, show_progress)
        self.tensorboard.add_scalar("Valid_score", score, epoch - 1)
        self.wandblogger.log_metrics({**result, "valid_step": epoch - 1}, head="valid")
        if callback:
            callback(epoch - 1, score)
        better = score > self.best_valid_score if self.valid_metric_bigger else score < self.best_valid_score
        if better or self.best_valid_result is None:
            self.best_valid_score, self.best_valid_result, self.cur_step = score, result, 0
            return True
        self.cur_step += 1
        return False


class CorrectedTrainer(ResumableTrainer):
    """Evaluates on fixed candidates."""

    epoch_loop = CorrectedLoop

    @classmethod
    def for_model(cls, config: Config) -> type[Self]:
        mixed: Any = super().for_model(config)
        users_own = [name for own in filter(is_users_own, mixed.__mro__) for name in vars(own)]
        if "fit" not in users_own:
            mixed.fit = CorrectedLoop.fit  # in place of that of NCL's trainer, for one
        if idle := ", ".join(sorted(_OF_EVALUATION.intersection(users_own))):
            name = trainer_of(config.model_class).__name__
            logger.warning(f"no effect from {name}'s {idle}: this protocol ranks by the model's own scores")
        return mixed

    def audit(self) -> None:
        self.loaders.valid.audit(self.model)

    def evaluate(
        self, eval_data: Evaluator, load_best_model: bool = True, show_progress: bool = False
    ) -> dict[str, float]:
        self.collected = eval_data.collect(self.model, show_progress)
        result = averages(self.config, self.collected)
        self.wandblogger.log_eval_metrics(result)
        return result
