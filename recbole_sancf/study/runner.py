"""Carries a study out: any searches, then a run for each row and seed, and then any second ranking."""

import hashlib
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

from recbole_sancf.errors import RunError, needing
from recbole_sancf.files import slug
from recbole_sancf.options import types
from recbole_sancf.options.parse import parse
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.study.cache_key import keyed_folder
from recbole_sancf.study.comparable import check_tables
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.executor import Executor, executor_for
from recbole_sancf.study.finished import Earlier
from recbole_sancf.study.plan import Row
from recbole_sancf.study.request import Settings
from recbole_sancf.study.spec import RunSpec, Task, adopt_and_test, train_and_test
from recbole_sancf.study.store import StudyFolder

if TYPE_CHECKING:
    from recbole_sancf.study.search import Search

Planned = tuple[RunRecord, RunSpec | None]  # a run from another folder has no spec
logger = logging.getLogger(__name__)


def run_study(
    rows: list[Row],
    settings: Settings,
    folder: StudyFolder,
    datasets: Datasets,
    machine: Options,
    earlier: Sequence[Earlier] = (),
) -> list[RunRecord]:
    """The `earlier` runs come first in their tables, and stock checkpoints among them are tested."""
    records, runs_and_data = [], []
    for row in rows:
        splits_by_lists: dict[str | None, str] = {}
        for seed in row.seeds or _seeds(settings, row.options.seed):
            options = _at_seed(row.options, seed)
            _, data = datasets.snapshot(row.dataset, options, row.frames, folder.scratch)
            records.append((row, RunRecord(row.series, row.varied, row.dataset, seed, None)))
            runs_and_data.append((row.dataset, f"{row.name} with seed {seed}", options.values(), data))
            split = splits_by_lists.setdefault(options.lists_path, data["fingerprint"])
            if options.lists_path and split != data["fingerprint"]:
                raise RunError(
                    "each seed has its own split, and needs its own lists: --lists_path=top-{seed}.csv"
                )
    check_tables(list(earlier), folder, datasets, runs_and_data)
    old = [_adopted(run, folder, datasets) for run in earlier]
    n_runs = len(records) + sum(bool(spec) for _, spec in old)
    searches: dict[Row, Search] = {}
    if is_tuned := settings.trials or settings.minutes or any(row.space for row in rows):
        with needing("optuna"):
            from recbole_sancf.study.search import plan_searches, run_searches
        searches = plan_searches(rows, settings, folder, datasets)
    distinct = list(dict.fromkeys(searches.values()))
    n_jobs = max(n_runs, int(sum(min(search.budget, 10**6) for search in distinct)))
    remaining = n_runs + sum(search.remaining() for search in distinct)

    with executor_for(settings, machine, n_jobs, remaining) as executor:
        if searches:
            if not folder.read()[0]:  # an earlier table stands until the searches are done
                folder.write([record for record, _ in old] + [record for _, record in records], settings)
            run_searches(distinct, executor)
        outcomes = {row: _outcome_of(searches.get(row)) if is_tuned else {} for row in rows}
        plan = old + [_planned(row, replace(run, **outcomes[row]), folder, datasets) for row, run in records]
        folder.write([record for record, _ in plan], settings)
        return _train(plan, executor)


def _planned(row: Row, record: RunRecord, folder: StudyFolder, datasets: Datasets) -> Planned:
    options = _at_seed(row.at(record.tuned) if record.tuned else row.options, record.seed)
    return _in_folder(
        record,
        options,
        train_and_test,
        folder,
        datasets.snapshot(row.dataset, options, row.frames, folder.scratch),
    )


def _adopted(run: Earlier, folder: StudyFolder, datasets: Datasets) -> Planned:
    if not run.checkpoint or not run.options:
        return run.record, None
    with run.checkpoint.open("rb") as file:
        weights = hashlib.file_digest(file, "sha256").hexdigest()
    snapshot = datasets.snapshot(run.record.dataset, run.options, None, folder.scratch)
    return _in_folder(
        run.record, run.options, partial(adopt_and_test, run.checkpoint), folder, snapshot, weights
    )


def _in_folder(
    record: RunRecord,
    options: Options,
    task: Task,
    folder: StudyFolder,
    snapshot: tuple[Path | None, Values],
    *more: str,
) -> Planned:
    data_file, data = snapshot
    stem = folder.runs / slug(record.dataset) / f"{slug(options.model_class.__name__)}-seed{record.seed}"
    path = keyed_folder(stem, options, data["digest"], *more)
    spec = RunSpec.of(options, record.title, task, path, folder.scratch, data_file)
    return replace(record, folder=None if record.error else path), spec


def _at_seed(options: Options, seed: int) -> Options:
    lists = {"lists_path": options.lists_path.replace("{seed}", str(seed))} if options.lists_path else {}
    return options.replace(seed=seed, **lists)


def _seeds(settings: Settings, first: int) -> list[int]:
    if isinstance(settings.seeds, list):
        return settings.seeds
    return [parse("seed", first + step, types.Seed) for step in range(settings.seeds)]


def _outcome_of(search: "Search | None") -> Values:
    """As fields of a record."""
    if not search:
        return {"trials": 0}
    try:
        search.write(search.path)
        return {"trials": len(search.trials()), "tuned": search.best_options()}
    except RunError as failure:
        return {"trials": len(search.trials()), "error": str(failure)}


def _train(plan: list[Planned], executor: Executor) -> list[RunRecord]:
    """One seed of every row comes first, and then the longest runs, so that none is left for last."""
    pending = {spec.folder: (run, spec) for run, spec in plan if spec and run.folder and not run.is_finished}
    row_of = {folder: (record.dataset, record.name) for folder, (record, _) in pending.items()}
    seconds: dict[tuple[str, str], float] = {}  # of a row's latest run
    starts, errors = {}, {}

    def by_urgency() -> Iterator[RunSpec]:
        while pending:
            folder = max(pending, key=lambda own: (row_of[own] not in seconds, seconds.get(row_of[own], 0)))
            seconds.setdefault(row_of[folder], math.inf)
            starts[folder] = perf_counter()
            yield pending.pop(folder)[1]

    own = [record for record, spec in plan if spec]
    if finished := sum(record.is_finished for record in own):
        logger.info(f"resumed   {finished} of {len(own)} runs are finished")
    executor.skip(len(own) - len(pending))
    for spec, _, error in executor.run(by_urgency()):
        errors[spec.folder] = error
        seconds[row_of[spec.folder]] = perf_counter() - starts[spec.folder]
    return with_errors([record for record, _ in plan], errors)


def with_errors(records: list[RunRecord], errors: dict[Path, str | None]) -> list[RunRecord]:
    return [replace(run, error=errors[run.folder]) if run.folder in errors else run for run in records]
