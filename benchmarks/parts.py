"""Times parts of a run, where whole epochs and rankings would take too long."""

from itertools import islice
from typing import Any

from benchmarks.common import first_users, seconds
from recbole_sancf.data.snapshot import Data
from recbole_sancf.evaluation.evaluator import Evaluator
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure
from recbole_sancf.training.checkpoint import deterministic
from recbole_sancf.training.trainer import ResumableTrainer

_SECONDS_PER_FIGURE = 1.0


class SomeUsers(Evaluator):
    """Without the audit, whose fixed cost would swamp a figure for each of a few users."""

    def audit(self, model: Any) -> None:
        pass


def trainer_for(data: Data, **options: Any) -> ResumableTrainer:
    return protocol_of(configure({"gpu_id": "", **options})).trainer(data)


def step_milliseconds(trainer: ResumableTrainer) -> float:
    def train(steps: int) -> float:
        some = list(islice(trainer.loaders.train, steps))
        with deterministic(True):
            return seconds(trainer.epoch_loop._train_epoch, trainer, some, 0) / len(some)

    train(2)
    return 1000 * train(max(20, int(_SECONDS_PER_FIGURE / train(5))))


def ranking_milliseconds(trainer: ResumableTrainer, mode: str) -> float:
    """For one user, without drawing the candidates."""

    def rank(users: int) -> float:
        options = trainer.options.replace(eval_args=trainer.options.eval_args | {"mode": mode})
        held_out = SomeUsers(
            options, trainer.splits._replace(test=first_users(trainer.splits.test, users)), "test"
        )
        count = len(held_out.candidates.users)
        return seconds(held_out.collect, trainer.model) / count

    return 1000 * rank(max(2, int(_SECONDS_PER_FIGURE / rank(2 if mode == "full" else 100))))
