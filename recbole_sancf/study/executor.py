"""Keeps the workers busy, and shows how far the study has come."""

import logging
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from tqdm import tqdm

from recbole_sancf.options.schema import Options
from recbole_sancf.study.request import Settings
from recbole_sancf.study.spec import RunSpec
from recbole_sancf.study.workers import Workers, workers_for

logger = logging.getLogger(__name__)


class Executor:
    def __init__(self, workers: Workers, bar: tqdm) -> None:
        self.workers, self.bar, self.done = workers, bar, 0

    def skip(self, count: int) -> None:
        """Work that was done before, or is not needed after all."""
        self.bar.total -= count

    def run(self, specs: Iterator[RunSpec]) -> Iterator[tuple[RunSpec, Any, str | None]]:
        """Each spec as it ends, with its result or its error. The next is drawn when a worker is free."""
        running: dict[Future[Any], tuple[RunSpec, float]] = {}
        while True:
            while len(running) < self.workers.capacity() and (spec := next(specs, None)):
                running[self.workers.submit(spec)] = spec, perf_counter()
            if not running:
                return
            self.bar.total = max(self.bar.total, self.done + len(running))  # a budget in minutes has no count
            if not self.bar.disable:
                self.bar.set_postfix_str("; ".join(spec.status for spec, _ in list(running.values())[:4]))
            for future in wait(running, 1, FIRST_COMPLETED).done:
                yield self._conclude(future, *running.pop(future))

    def _conclude(self, future: Future[Any], spec: RunSpec, start: float) -> tuple[RunSpec, Any, str | None]:
        result, error = None, None
        try:
            result = future.result()
        except Exception as failure:
            self.workers.capacity()  # raises if the fault is the cluster's
            error = " ".join(str(failure).split()) or type(failure).__name__
        self.done += 1
        count, outcome = f"{self.done}/{self.bar.total}", f"failed: {error}" if error else result
        with tqdm.external_write_mode():
            log = logger.warning if error else logger.info
            log(f"{count:<9} {spec.title}: {outcome}  ({perf_counter() - start:.0f} s)")
        self.bar.update()
        return spec, result, error


@contextmanager
def executor_for(settings: Settings, options: Options, n_jobs: int, remaining: int) -> Iterator[Executor]:
    layout = "{n}/{total} |{bar:20}| {elapsed}<{remaining}{postfix}"
    with workers_for(settings, options, n_jobs) as workers:
        logger.info(f"workers   {workers.description}")
        with tqdm(
            total=remaining, leave=False, disable=not options.shows_progress, bar_format=layout, smoothing=0
        ) as bar:
            yield Executor(workers, bar)
