"""The training that a comparison needs: any searches, then a run for each row and seed."""

import logging
import math
from functools import partial
from pathlib import Path
from time import perf_counter

from recbole_sancf.bridge.rules import check
from recbole_sancf.bridge.values import Options
from recbole_sancf.errors import RunError
from recbole_sancf.files import slug
from recbole_sancf.folder import RunFolder
from recbole_sancf.reporting.entries import Entry
from recbole_sancf.reporting.footing import Footing, refuse_differences
from recbole_sancf.study.folder import StudyFolder
from recbole_sancf.study.jobs import Job, train_and_test
from recbole_sancf.study.naming import Identity
from recbole_sancf.study.preparing import Prepared, Preparer
from recbole_sancf.study.request import Settings
from recbole_sancf.study.rows import Row
from recbole_sancf.study.scheduling import Scheduler, Task
from recbole_sancf.study.tuning import searches_for
from recbole_sancf.training.trainers import describe

logger = logging.getLogger(__name__)


class Campaign:
    def __init__(self, rows: list[Row], settings: Settings, folder: StudyFolder) -> None:
        self.settings, self.folder, preparer = settings, folder, Preparer(folder.scratch)
        self.data: dict[Row, dict[int, Prepared]] = {row: {} for row in rows}
        footings = []
        for row in rows:
            for seed in _seeds(settings, row):
                config = row.configured({"seed": seed}) if row.config["protocol"] == "recbole" else row.config
                data = self.data[row][seed] = preparer.data(row, config)
                name = f"{row.name} with seed {seed}" if config is not row.config else row.name
                footings.append(Footing(name, row.dataset, config.options, data.fingerprint, data.counts))
        refuse_differences(footings)
        self.is_tuned = settings.trials or settings.minutes or any(row.space for row in rows)
        self.searches = searches_for(rows, settings, folder, preparer) if self.is_tuned else {}

        n_trials = sum(min(search.budget, 10**6) for search in set(self.searches.values()))
        self.n_jobs = max(len(footings), int(n_trials))
        self.remaining = len(footings) * (1 + settings.both_rankings)
        self.remaining += sum(search.remaining() for search in set(self.searches.values()))

    def run(self, scheduler: Scheduler) -> list[Entry]:
        if self.searches:
            from recbole_sancf.study.search import run_searches

            waiting = [
                Entry(row.series, row.varied, row.dataset, s, None)
                for row in self.data
                for s in self.data[row]
            ]
            if not self.folder.read()[0]:  # an earlier table stands until the searches are done
                self.folder.write(waiting, self.settings.of_the_table)
            run_searches(list(dict.fromkeys(self.searches.values())), scheduler)
        planned = [pair for row in self.data for pair in self._runs_of(row)]
        entries = [entry for entry, _ in planned]
        self.folder.write(entries, self.settings.of_the_table)
        jobs = {job.folder: (entry, job) for entry, job in planned if job and not entry.is_finished}
        if finished := sum(entry.is_finished for entry in entries):
            logger.info(f"resumed   {finished} of {len(entries)} runs are finished")
        scheduler.skip(len(entries) - len(jobs))
        scheduler.run(_Queue(list(jobs.values()), entries).next_task)
        return entries

    def _runs_of(self, row: Row) -> list[tuple[Entry, Job | None]]:
        tuned: Options = {}
        error, trials = None, 0 if self.is_tuned else None
        if search := self.searches.get(row):
            trials = len(search.trials())
            try:
                search.write(search.path)
                tuned = search.best_options()
            except RunError as failure:
                error = str(failure)
        config = row.configured(tuned)
        identity = Identity(config)
        runs = []
        for seed, data in self.data[row].items():
            stem = self.folder.runs / slug(row.dataset) / f"{slug(config['model'])}-seed{seed}"
            path = identity.folder(stem, {"seed": seed}, data.digest)
            job = Job.of(config, data.file, path, self.folder.scratch, seed=seed)
            entry = Entry(row.series, row.varied, row.dataset, seed, None if error else path)
            entry.error, entry.trials, entry.tuned = error, trials, tuned
            runs.append((entry, None if error else job))
        return runs


def _seeds(settings: Settings, row: Row) -> list[int]:
    if isinstance(settings.seeds, list):
        return settings.seeds
    check("seed", row.config["seed"] + settings.seeds - 1)
    return [row.config["seed"] + step for step in range(settings.seeds)]


class _Queue:
    """One seed of every row comes first, and then the longest runs, so that none is left for last."""

    def __init__(self, pending: list[tuple[Entry, Job]], entries: list[Entry]) -> None:
        self.pending, self.entries = pending, entries
        self.seconds: dict[tuple[str, str], float] = {}

    def next_task(self) -> Task | None:
        if not self.pending:
            return None
        entry, job = max(self.pending, key=lambda pair: self._urgency(pair[0]))
        self.pending = [pair for pair in self.pending if pair[1] is not job]
        row, start = (entry.dataset, entry.name), perf_counter()
        self.seconds.setdefault(row, math.inf)

        def succeeded(_: None) -> str:
            self.seconds[row] = perf_counter() - start
            return describe(RunFolder(job.folder).read_result()["test_result"])

        return Task(
            entry.title, job.folder, partial(train_and_test, job), succeeded, partial(self._fail, job.folder)
        )

    def _urgency(self, entry: Entry) -> tuple[bool, float]:
        row = (entry.dataset, entry.name)
        return row not in self.seconds, self.seconds.get(row, 0)

    def _fail(self, folder: Path, reason: str) -> None:
        for entry in self.entries:
            if entry.folder == folder:
                entry.error = reason
