"""Keeps the workers busy, and shows how far the study has come."""

import logging
import re
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from tqdm import tqdm

from recbole_sancf.folder import RunFolder
from recbole_sancf.study.workers import Work, Workers

logger = logging.getLogger(__name__)


class Task(NamedTuple):
    name: str
    folder: Path
    work: Work
    succeeded: Callable[[Any], str]  # takes the work's result, and says what came of it
    failed: Callable[[str], None]


class Scheduler:
    def __init__(self, workers: Workers, bar: tqdm) -> None:
        self.workers, self.bar, self.done = workers, bar, 0

    def skip(self, count: int) -> None:
        """Work that was done before, or is not needed after all."""
        self.bar.total -= count

    def run(self, next_task: Callable[[], Task | None]) -> None:
        running: dict[Future[Any], tuple[Task, float]] = {}
        while True:
            while len(running) < self.workers.capacity() and (task := next_task()):
                running[self.workers.submit(task.work)] = task, perf_counter()
            if not running:
                return
            self.bar.total = max(self.bar.total, self.done + len(running))  # a budget in minutes has no count
            if not self.bar.disable:
                self.bar.set_postfix_str("; ".join(_status(task) for task, _ in list(running.values())[:4]))
            for future in wait(running, 1, FIRST_COMPLETED).done:
                self._conclude(future, *running.pop(future))

    def _conclude(self, future: Future[Any], task: Task, start: float) -> None:
        try:
            result = future.result()
        except Exception as error:
            self.workers.capacity()  # raises if the fault is the cluster's
            reason = " ".join(str(error).split()) or type(error).__name__
            task.failed(reason)
            level, outcome = logging.WARNING, f"failed: {reason}"
        else:
            level, outcome = logging.INFO, task.succeeded(result)
        self.done += 1
        count = f"{self.done}/{self.bar.total}"
        with tqdm.external_write_mode():
            logger.log(level, f"{count:<9} {task.name}: {outcome}  ({perf_counter() - start:.0f} s)")
        self.bar.update()


def _status(task: Task) -> str:
    epochs = []
    with suppress(OSError):
        epochs = re.findall(
            r"  (epoch) +(\d+)", RunFolder(task.folder).log_file.read_text("utf-8", "replace")
        )
    return " ".join([task.name, *epochs[-1]]) if epochs else task.name
