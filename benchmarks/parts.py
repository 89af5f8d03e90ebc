"""Times parts of a run, where whole epochs and rankings would take too long."""

from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.common import first_users, seconds
from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.loading import Data
from recbole_sancf.evaluation.evaluator import HeldOut
from recbole_sancf.folder import RunFolder
from recbole_sancf.training.protocols import new_trainer
from recbole_sancf.training.state import repeatable
from recbole_sancf.training.trainers import RecordingTrainer

_SECONDS_PER_FIGURE = 1.0


class SomeUsers(HeldOut):
    """Without the audit, whose fixed cost would swamp a figure for each of a few users."""

    def audit(self, model: Any) -> None:
        pass


def trainer_for(data: Data, **options: Any) -> RecordingTrainer:
    return new_trainer(RunConfig({"gpu_id": "", **options}), data, RunFolder(Path("unused")))


def step_milliseconds(trainer: RecordingTrainer) -> float:
    def train(steps: int) -> float:
        some = list(islice(trainer.loaders.train, steps))
        with repeatable(True):
            return seconds(trainer.steps._train_epoch, trainer, some, 0) / len(some)

    train(2)
    return 1000 * train(max(20, int(_SECONDS_PER_FIGURE / train(5))))


def ranking_milliseconds(trainer: RecordingTrainer, mode: str) -> float:
    """For one user, without drawing the candidates."""

    def rank(users: int) -> float:
        trainer.config["eval_args"]["mode"]["test"] = mode
        held_out = SomeUsers(
            trainer.config, trainer.splits._replace(test=first_users(trainer.splits.test, users)), "test"
        )
        count = len(held_out.candidates.users)
        return seconds(held_out.collect, trainer.model) / count

    return 1000 * rank(max(2, int(_SECONDS_PER_FIGURE / rank(2 if mode == "full" else 100))))
