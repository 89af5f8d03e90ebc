"""Does a study's work in local processes, or in such processes on a Dask cluster, and shows its progress."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import cycle, islice
from multiprocessing.util import Finalize
from queue import LifoQueue
from time import perf_counter
from typing import Any, NamedTuple

import torch
from loky import BrokenProcessPool
from tqdm import tqdm

from recbole_sancf.errors import RunError, explaining_system, needing
from recbole_sancf.ops.card import runs_at_once
from recbole_sancf.options.schema import Options
from recbole_sancf.processes import core_count, new_process, threads_from_environment
from recbole_sancf.study.request import Settings
from recbole_sancf.study.spec import RunSpec

Work = Callable[[str], Any]  # takes a GPU's number, or "" for none
logger = logging.getLogger(__name__)


class Workers(NamedTuple):
    submit: Callable[[Work], Future[Any]]
    capacity: Callable[[], int]
    description: str


@contextmanager
def workers_for(settings: Settings, options: Options, n_jobs: int) -> Iterator[Workers]:
    """`n_jobs` counts finished work too, so that a resumed study gives each run the same threads."""
    settings = settings.model_copy(update={"threads": settings.threads or threads_from_environment()})
    # None stands for all. RecBole's default of GPU 0 is meant for a single run.
    wanted = options.gpus if "gpu_id" in options.provenance.sources.written or not options.gpus else None
    if settings.scheduler:
        with _cluster(settings, wanted) as workers:
            yield workers
        return
    gpus, cores = _present(wanted), core_count()
    count = min(settings.workers or _places(cores // (settings.threads or 1), gpus), n_jobs)
    threads = settings.threads or max(1, cores // count)
    slots = _Slots(count, threads, gpus)
    with ThreadPoolExecutor(count) as pool:
        try:
            where = f", on GPUs {', '.join(gpus[:count])}" if gpus else ""
            description = f"{count} local, with {threads} of {cores} cores each{where}"
            yield Workers(lambda work: pool.submit(slots.run, work), lambda: count, description)
        finally:
            slots.close()


def _places(on_cores: int, gpus: list[str]) -> int:
    return max(1, min(on_cores, len(gpus) * min(map(runs_at_once, gpus)) if gpus else on_cores))


def _present(wanted: list[str] | None) -> list[str]:
    if not torch.cuda.is_available():
        return []
    return list(map(str, range(torch.cuda.device_count()))) if wanted is None else wanted


class _Slots:
    """A process for each piece of work at a time. Runs seed global generators, so they cannot share one."""

    def __init__(self, count: int, threads: int, gpus: list[str]) -> None:
        self.threads, self.gpus = threads, list(islice(cycle(gpus or [""]), count))
        self.processes = [new_process(threads) for _ in range(count)]
        self.free: LifoQueue[int] = LifoQueue()
        for slot in reversed(range(count)):
            self.free.put(slot)

    def run(self, work: Work) -> Any:
        slot = self.free.get()
        try:
            for _ in range(2):  # the second attempt resumes the first
                try:
                    return self.processes[slot].submit(_explained, work, self.gpus[slot]).result()
                except BrokenProcessPool:
                    self.processes[slot] = new_process(self.threads)
            raise RunError("its process died twice, perhaps for want of memory: try fewer --workers")
        finally:
            self.free.put(slot)

    def close(self) -> None:
        for process in self.processes:
            process.shutdown(kill_workers=True)


def _explained(work: Work, gpu: str) -> Any:
    """Not every exception survives the way back."""
    try:
        with explaining_system():
            return work(gpu)
    except RunError as error:
        raise RunError(str(error)) from None
    except Exception as error:
        raise RunError(f"{type(error).__name__}: {error}") from None


@contextmanager
def _cluster(settings: Settings, gpus: list[str] | None) -> Iterator[Workers]:
    with needing("dask[distributed]"):
        from distributed import Client

    threads = settings.threads or 1
    try:
        client = Client(settings.scheduler, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(
            f"no scheduler answers at {settings.scheduler}: give the address that `dask scheduler` prints"
        ) from error
    with client:
        executor = client.get_executor(pure=False)

        def submit(work: Work) -> Future[Any]:
            return executor.submit(_on_dask_worker, work, threads, gpus)

        def capacity() -> int:
            if client.status != "running":
                raise RunError(f"lost the scheduler at {settings.scheduler}: the same command continues")
            return settings.workers or max(1, sum(max(1, n // threads) for n in client.nthreads().values()))

        present = len(client.nthreads())
        waiting = "" if present else ": waiting for one to join"
        yield Workers(submit, capacity, f"{present} at {settings.scheduler}{waiting}")


_starting = threading.Lock()


def _on_dask_worker(work: Work, threads: int, gpus: list[str] | None) -> Any:
    from distributed import get_worker

    with _starting:
        slots = _slots_of_worker(get_worker().state.nthreads, threads, tuple(_present(gpus)))
    return slots.run(work)


@cache
def _slots_of_worker(cores: int, threads: int, gpus: tuple[str, ...]) -> _Slots:
    slots = _Slots(_places(cores // threads, list(gpus)), threads, list(gpus))
    Finalize(None, slots.close, exitpriority=100)  # or the worker would wait for them when it ends
    return slots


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
            for spec, _ in running.values():
                if line := spec.take_forecast():
                    with tqdm.external_write_mode():
                        logger.info(f"expected  {spec.title}: {line}")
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
