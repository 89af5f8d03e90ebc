"""Says how long a long run will take, a few seconds into its first epoch."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import perf_counter

import numpy as np
from recbole.model.abstract_recommender import GeneralRecommender
from tqdm import tqdm

from recbole_sancf.evaluation.scorer import Scorer, scoring
from recbole_sancf.training.trainer import ResumableTrainer

logger = logging.getLogger(__name__)
_LITTLE_WORK = 10**6  # rows over all epochs, and ten times as many scores in a full ranking
_SECONDS_TO_WATCH, _STEPS_TO_WATCH = 3.0, 10
_LONG = 300.0  # seconds


def log_forecast(line: str) -> None:
    with tqdm.external_write_mode():
        logger.info(f"expected  {line}")


@contextmanager
def forecasting(trainer: ResumableTrainer, report: Callable[[str], object] = log_forecast) -> Iterator[None]:
    """It changes no number of the run."""
    train, epochs = trainer.splits.train, trainer.epochs - trainer.start_epoch
    is_little = max(len(train) * epochs, train.user_num * train.item_num / 10) < _LITTLE_WORK
    if is_little or trainer.is_trained or trainer.options.is_fitted:
        yield
        return
    validation, after_epoch = _ranking_seconds(trainer, "valid"), trainer.after_epoch
    ends: list[float] = []  # of the steps

    def conclude(epoch: float) -> None:
        stop()
        if line := _line(trainer, epoch, validation):
            report(line)

    def after_step(*_: object) -> None:
        ends.append(perf_counter())
        if len(ends) > _STEPS_TO_WATCH and ends[-1] - ends[0] > _SECONDS_TO_WATCH:
            conclude((ends[-1] - ends[0]) / (len(ends) - 1) * len(trainer.loaders.train))

    def after_short_epoch(number: int) -> None:
        conclude(trainer.history[-1]["seconds"])
        after_epoch(number)

    def stop() -> None:
        hook.remove()
        trainer.after_epoch = after_epoch

    hook, trainer.after_epoch = trainer.optimizer.register_step_post_hook(after_step), after_short_epoch
    try:
        yield
    finally:
        stop()


class _SeenEnough(Exception):
    pass


def seconds_of_a_run(trainer: ResumableTrainer) -> tuple[float, float]:
    """Of all its epochs and of its test, from a few steps. The trainer is of no use after that."""
    ends = []

    def after_step(*_: object) -> None:
        ends.append(perf_counter())
        if len(ends) > _STEPS_TO_WATCH:
            raise _SeenEnough

    trainer.optimizer.register_step_post_hook(after_step)
    with suppress(_SeenEnough):
        for epoch in range(1 + _STEPS_TO_WATCH):
            trainer.epoch_loop._train_epoch(trainer, trainer.loaders.train, epoch)
    epoch_seconds = float(np.median(np.diff(ends))) * len(trainer.loaders.train)
    validation = _ranking_seconds(trainer, "valid") / max(1, trainer.eval_step)
    return trainer.epochs * (epoch_seconds + validation), _ranking_seconds(trainer, "test")


def _ranking_seconds(trainer: ResumableTrainer, phase: str) -> float:
    """From the scores of a few users."""
    options, part = trainer.options, getattr(trainer.splits, phase)
    is_ranked = len(part) and (trainer.eval_step or phase == "test")
    if not (is_ranked and isinstance(trainer.model, GeneralRecommender)):
        return 0.0
    users, mode = part.inter_feat[part.uid_field].unique().numpy(), trainer.config["eval_args"]["mode"][phase]
    scorer = Scorer(trainer.model, part, options.device, options.eval_batch_size)
    per_user = max(1, len(part) // len(users)) * (1 + int(mode[3:]) if mode[3:].isdecimal() else 1)

    def seconds(count: int) -> float:
        start, some = perf_counter(), users[:count].repeat(per_user)
        scores = scorer.rows(users[:count]) if mode == "full" else scorer.pairs(some, np.ones_like(some))
        scores.sum().item()  # waits for a GPU
        return (perf_counter() - start) / len(users[:count])

    # A model may be unable to score before it has trained.
    with suppress(Exception), trainer.random.kept(), scoring(scorer, 0):
        seconds(1)
        most = max(1, scorer.scores_per_batch // (part.item_num if mode == "full" else per_user))
        return len(users) * seconds(min(most, 1 + int(0.2 / seconds(1))))
    return 0.0


def _line(trainer: ResumableTrainer, epoch: float, validation: float) -> str | None:
    epochs, share = trainer.epochs - trainer.start_epoch, validation / max(1, trainer.eval_step)
    if (total := epochs * (epoch + share)) < _LONG:
        return None
    each, whole = f"about {duration(epoch)} an epoch", f"{duration(total)} for {epochs} epochs"
    if not validation:
        return f"{each}: {whole}"
    line = f"{each} and {duration(validation)} a validation: {whole}, unless it stops early"
    if share > epoch and trainer.options.eval_args["mode"]["valid"] == "full":
        line += ". Validation takes most of that: --eval_args.mode.valid=uni100 shortens it"
    return line


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"
