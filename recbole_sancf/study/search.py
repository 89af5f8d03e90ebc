"""The search for one row's best options.

A trial that failed or was cut short stays running in Optuna's storage, so that a later command takes it up.
"""

import math
import random
from functools import partial
from itertools import product
from pathlib import Path
from time import monotonic

import optuna
import pandas as pd
import yaml
from optuna.pruners import MedianPruner, NopPruner
from optuna.trial import FrozenTrial, TrialState

from recbole_sancf.bridge.values import Options, dotted, merge, nested
from recbole_sancf.errors import RunError
from recbole_sancf.files import slug, write_text
from recbole_sancf.reporting.entries import rounded
from recbole_sancf.runs.reopening import CIRCUMSTANCES
from recbole_sancf.study.folder import StudyFolder
from recbole_sancf.study.jobs import Job
from recbole_sancf.study.journal import open_journal
from recbole_sancf.study.naming import Identity
from recbole_sancf.study.preparing import Prepared
from recbole_sancf.study.request import Settings
from recbole_sancf.study.rows import Row
from recbole_sancf.study.scheduling import Scheduler, Task
from recbole_sancf.study.spaces import Space, grid_of, starting_point
from recbole_sancf.study.trials import Ending, run_trial
from recbole_sancf.tables.writing import write_frame

_DEFAULT_TRIALS = 20
_TRIALS_BEFORE_PRUNING = 5
_ALWAYS_WRITTEN = ("model", "dataset", "protocol", "time_ties")


class Search:
    def __init__(
        self, row: Row, space: Space, data: Prepared, settings: Settings, folder: StudyFolder
    ) -> None:
        config = row.config
        if not config["eval_step"] or not data.counts["valid"]:
            raise RunError(
                f"{row.name} validates nothing on {row.dataset}, and a search needs validation data"
            )
        self.row, self.space, self.data, self.scratch = row, space, data, folder.scratch
        self.metric, self.is_bigger_better = config["valid_metric"].lower(), config["valid_metric_bigger"]
        self.seconds = 60 * (settings.minutes or math.inf)
        self.budget: float = settings.trials or (math.inf if settings.minutes else _DEFAULT_TRIALS)

        # The row's own values come first, so that a search cannot end below them.
        self.points = [start := starting_point(space, config.options)]
        if grid := grid_of(space):
            self.points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
            random.Random(config["seed"]).shuffle(self.points)
            self.points.sort(key=lambda point: point != start)
            self.budget = min(settings.trials or math.inf, len(self.points))

        stem = folder.searches / slug(row.dataset) / slug(config["model"])
        self.path = Identity(config).folder(stem, {}, data.digest, space, settings.prune)
        self._open_storage(settings.prune)
        self.running = 0
        self.origin: float | None = None  # when the search would have begun, had it never been interrupted

    def _open_storage(self, prunes: bool) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = open_journal(self.path / "journal.log")
        warm_up = max(2, min(10, self.row.config["epochs"] // 4))
        self.study = optuna.create_study(
            storage=storage,
            study_name="search",
            direction="maximize" if self.is_bigger_better else "minimize",
            pruner=MedianPruner(_TRIALS_BEFORE_PRUNING, warm_up) if prunes else NopPruner(),
            load_if_exists=True,
        )
        id_of = partial(
            storage.get_trial_id_from_study_id_trial_number, storage.get_study_id_from_name("search")
        )
        has_time = self.study.user_attrs.get("seconds", 0) < self.seconds
        self.unfinished = [
            optuna.Trial(self.study, id_of(trial.number))
            for trial in self.trials()
            if trial.state == TrialState.RUNNING and (has_time or _ending(trial) != "cut short")
        ]

    def trials(self) -> list[FrozenTrial]:
        """Those within the budget. An earlier command may have had a larger one."""
        return [
            trial
            for trial in self.study.get_trials(deepcopy=False)
            if trial.number < self.budget
            and trial.state != TrialState.WAITING
            and trial.user_attrs.get("start", 0) < self.seconds
        ]

    def remaining(self) -> int:
        unstarted = self.budget - len(self.trials()) if self.seconds == math.inf else 0
        return int(unstarted) + len(self.unfinished)

    def _spent(self) -> float:
        if self.origin is None:
            self.origin = monotonic() - self.study.user_attrs.get("seconds", 0)
        return monotonic() - self.origin

    def next_task(self) -> Task | None:
        while trial := self.unfinished.pop(0) if self.unfinished else self._ask():
            self.running += 1
            try:
                config = self.row.configured(trial.params)
            except RunError as error:  # each value is allowed, but not together
                self._failed(trial, str(error))
                continue
            job = Job.of(config, self.data.file, self.path / str(trial.number), self.scratch)
            name = f"{self.row.name} on {self.row.dataset}, trial {trial.number}"
            work = partial(run_trial, job, trial, self.seconds - self._spent())
            return Task(name, job.folder, work, partial(self._ended, trial), partial(self._failed, trial))
        return None

    def _ask(self) -> optuna.Trial | None:
        number, spent = len(self.trials()), self._spent()
        if number >= self.budget or (number and spent >= self.seconds):
            return None
        if number < len(self.points):
            self.study.enqueue_trial(self.points[number], skip_if_exists=True)
        # A seed for each trial, or a resumed search would draw its first points again.
        self.study.sampler = optuna.samplers.TPESampler(
            seed=(self.row.config["seed"] * 100_003 + number) % 2**32
        )
        trial = self.study.ask(self.space)
        trial.set_user_attr("start", spent if number else 0)
        return trial

    def _ended(self, trial: optuna.Trial, outcome: tuple[float, Ending]) -> str:
        score, ending = outcome
        self._record(trial, ending, score, None)
        if ending != "cut short":
            self.study.tell(trial.number, *((None, TrialState.PRUNED) if ending == "pruned" else (score,)))
            for weights in (self.path / str(trial.number)).glob("*.pth"):
                weights.unlink()
        return f"valid {self.metric} {score}, {ending}, with {rounded(trial.params)}"

    def _failed(self, trial: optuna.Trial, reason: str) -> None:
        self._record(trial, "failed", None, reason)

    def _record(self, trial: optuna.Trial, ending: str, score: float | None, error: str | None) -> None:
        self.running -= 1
        trial.set_user_attr("outcome", {"ending": ending, "score": score, "error": error})
        self.study.set_user_attr("seconds", self._spent())

    def best(self) -> tuple[FrozenTrial, float]:
        trials = self.trials()
        scored = [
            (t, t.user_attrs["outcome"]["score"]) for t in trials if _ending(t) in ("complete", "cut short")
        ]
        if not scored:
            raise RunError(f"every trial failed, the last with: {trials[-1].user_attrs['outcome']['error']}")
        return (max if self.is_bigger_better else min)(scored, key=lambda pair: pair[1])

    def best_options(self) -> Options:
        point = self.best()[0].params
        options = self.row.configured(point).options
        return {key: (options | dotted(options))[key] for key in point}

    def table(self) -> pd.DataFrame:
        rows = []
        for trial in self.trials():
            outcome = trial.user_attrs["outcome"]
            row = {
                "trial": trial.number,
                "state": outcome["ending"],
                f"valid {self.metric}": outcome["score"],
            }
            rows.append(row | {"epochs": trial.last_step, **trial.params, "error": outcome["error"]})
        return pd.DataFrame(rows).astype({"epochs": "Int64"})

    def write(self, folder: Path) -> None:
        """`best.yaml` also holds the options that the user gave, so it repeats the best trial."""
        write_frame(self.table(), folder / "trials.csv")
        (best, score), config = self.best(), self.row.config
        given = {key.partition(".")[0] for key in config.given.written} - (set(CIRCUMSTANCES) - {"data_path"})
        options = {key: value for key, value in config.options.items() if key in {*_ALWAYS_WRITTEN, *given}}
        options = merge(options, *(nested(key, value) for key, value in self.best_options().items()))
        heading = f"# Trial {best.number}, {_ending(best)}: validation {self.metric} {score}\n"
        write_text(
            folder / "best.yaml", heading + yaml.safe_dump(options, sort_keys=False, allow_unicode=True)
        )


def _ending(trial: FrozenTrial) -> str | None:
    return trial.user_attrs.get("outcome", {}).get("ending")


def run_searches(searches: list[Search], scheduler: Scheduler) -> None:
    """Searches share the workers, unless their budget is time: then each has them all in turn."""
    unfinished = list(searches)

    def next_task() -> Task | None:
        while unfinished:
            search = min(unfinished, key=lambda search: search.running if search.seconds == math.inf else 0)
            if task := search.next_task():
                return task
            unfinished.remove(search)
        return None

    scheduler.run(next_task)
