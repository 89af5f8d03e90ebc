"""One trial of a search, which is validated and never tested, and the journal that records it."""

import os
import warnings
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Literal, NamedTuple

import filelock
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.storages.journal._file import BaseJournalFileLock

from recbole_sancf.errors import RunError
from recbole_sancf.reporting.records import rounded
from recbole_sancf.study.spec import RunSpec

Ending = Literal["complete", "pruned", "cut short"]


class TrialResult(NamedTuple):
    score: float  # the best on validation data
    ending: Ending
    summary: str

    def __str__(self) -> str:
        return self.summary


class _StopError(Exception):
    pass


def run_trial(trial: optuna.Trial, seconds_left: float, spec: RunSpec, gpu: str) -> TrialResult:
    deadline = monotonic() + seconds_left
    ending: Ending = "complete"
    with spec.trainer(gpu) as trainer:
        metric = trainer.options.valid_metric.lower()

        def best_score() -> float:
            scores = [epoch["valid_result"][metric] for epoch in trainer.history if "valid_result" in epoch]
            return max(scores) if trainer.options.maximizes else min(scores)

        def judge(epoch: int) -> None:
            nonlocal ending
            with warnings.catch_warnings(action="ignore"):  # a resumed trial may report an epoch again
                trial.report(best_score(), epoch)
            if epoch < trainer.epochs and ((is_pruned := trial.should_prune()) or monotonic() > deadline):
                ending = "pruned" if is_pruned else "cut short"
                raise _StopError

        trainer.after_validation = judge
        with suppress(_StopError):
            trainer.train_to_end()
        trainer.audit()
        summary = f"valid {metric} {best_score()}, {ending}, with {rounded(trial.params)}"
        return TrialResult(best_score(), ending, summary)


def open_journal(path: Path) -> JournalStorage:
    path.touch()
    lock = _MendingLock(path)
    lock.acquire()  # before the first read
    lock.release()
    try:
        return JournalStorage(JournalFileBackend(str(path), lock))
    except (ValueError, LookupError, TypeError) as error:
        raise RunError(f"{path} is damaged: restore it, or remove its folder to search anew") from error


class _MendingLock(BaseJournalFileLock):
    """The system frees it when its holder dies. Optuna's own is a symlink, which stays behind."""

    def __init__(self, journal: Path) -> None:
        self.journal, self.lock = journal, filelock.FileLock(journal.with_name(".journal.lock"))

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.journal,)  # a trial takes its storage to a worker

    def acquire(self) -> bool:
        """Cuts off a torn last line, which the next record would otherwise be joined to."""
        self.lock.acquire()
        with self.journal.open("r+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read() not in (b"", b"\n"):
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self.lock.release()
