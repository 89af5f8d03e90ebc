"""The search for one row's best options.

A trial that failed or was cut short stays running in Optuna's storage, so that a later command takes it up.
"""

import logging
import math
import random
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from time import monotonic

import optuna
import pandas as pd
import yaml
from optuna.pruners import MedianPruner, NopPruner
from optuna.trial import FrozenTrial, TrialState

from recbole_sancf.errors import RunError
from recbole_sancf.files import slug, write_text
from recbole_sancf.options.parse import dotted, merge, nested
from recbole_sancf.options.schema import MachineOptions, Values, keys_of
from recbole_sancf.study.cache_key import keyed_folder
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.executor import Executor
from recbole_sancf.study.plan import Row
from recbole_sancf.study.request import Settings
from recbole_sancf.study.space import Space, grid_of, space_of, starting_point
from recbole_sancf.study.spec import RunSpec
from recbole_sancf.study.store import StudyFolder
from recbole_sancf.study.trials import TrialResult, open_journal, run_trial
from recbole_sancf.writing import write_frame

logger = logging.getLogger(__name__)
_DEFAULT_TRIALS = 20
_TRIALS_BEFORE_PRUNING = 5
_ALWAYS_WRITTEN = ("model", "dataset", "protocol", "time_ties")


class Search:
    def __init__(
        self, row: Row, space: Space, settings: Settings, folder: StudyFolder, datasets: Datasets
    ) -> None:
        options = row.options.replace(refit=None)  # a trial only validates
        self.data_file, data = datasets.snapshot(row.dataset, options, row.frames, folder.scratch)
        if not options.eval_step or not data["counts"]["valid"]:
            raise RunError(
                f"{row.name} validates nothing on {row.dataset}, and a search needs validation data"
            )
        self.row, self.space, self.scratch = row, space, folder.scratch
        self.metric, self.is_bigger_better = options.valid_metric.lower(), options.maximizes
        self.seconds = 60 * (settings.minutes or math.inf)
        self.budget: float = settings.trials or (math.inf if settings.minutes else _DEFAULT_TRIALS)

        # The row's own values come first, so that a search cannot end below them.
        self.points = [start := starting_point(space, options.values())]
        if grid := grid_of(space):
            self.points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
            random.Random(options.seed).shuffle(self.points)
            self.points.sort(key=lambda point: point != start)
            self.budget = min(settings.trials or math.inf, len(self.points))

        stem = folder.searches / slug(row.dataset) / slug(options.model_class.__name__)
        self.path = keyed_folder(stem, options, data["digest"], space, settings.prune)
        self._open_storage(bool(settings.prune))
        self.running: dict[int, optuna.Trial] = {}
        self.origin: float | None = None  # when the search would have begun, had it never been interrupted

    def _open_storage(self, prunes: bool) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = open_journal(self.path / "journal.log")
        warm_up = max(2, min(10, self.row.options.epochs // 4))
        self.study = optuna.create_study(
            storage=storage,
            study_name="search",
            direction="maximize" if self.is_bigger_better else "minimize",
            pruner=MedianPruner(_TRIALS_BEFORE_PRUNING, warm_up) if prunes else NopPruner(),
            load_if_exists=True,
        )
        study_id = storage.get_study_id_from_name("search")
        id_of = partial(storage.get_trial_id_from_study_id_trial_number, study_id)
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

    def next_spec(self) -> RunSpec | None:
        while trial := self.unfinished.pop(0) if self.unfinished else self._ask():
            self.running[trial.number] = trial
            try:
                options = self.row.at(trial.params).replace(refit=None)
            except RunError as error:  # each value is allowed, but not together
                self.record(trial.number, None, str(error))
                continue
            title = f"{self.row.name} on {self.row.dataset}, trial {trial.number}"
            task = partial(run_trial, trial, self.seconds - self._spent())
            folder = self.path / str(trial.number)
            return RunSpec.of(options, title, task, folder, self.scratch, self.data_file)
        return None

    def _ask(self) -> optuna.Trial | None:
        number, spent = len(self.trials()), self._spent()
        if number >= self.budget or (number and spent >= self.seconds):
            return None
        if number < len(self.points):
            self.study.enqueue_trial(self.points[number], skip_if_exists=True)
        # A seed for each trial, or a resumed search would draw its first points again.
        seed = (self.row.options.seed * 100_003 + number) % 2**32
        self.study.sampler = optuna.samplers.TPESampler(seed=seed)
        trial = self.study.ask(self.space)
        trial.set_user_attr("start", spent if number else 0)
        return trial

    def record(self, number: int, result: TrialResult | None, error: str | None) -> None:
        ending, score = (result.ending, result.score) if result else ("failed", None)
        self.running.pop(number).set_user_attr("outcome", {"ending": ending, "score": score, "error": error})
        self.study.set_user_attr("seconds", self._spent())
        if ending in ("complete", "pruned"):
            self.study.tell(number, *((None, TrialState.PRUNED) if ending == "pruned" else (score,)))
            for weights in (self.path / str(number)).glob("*.pth"):
                weights.unlink()

    def best(self) -> tuple[FrozenTrial, float]:
        trials = self.trials()
        scored = [
            (t, t.user_attrs["outcome"]["score"]) for t in trials if _ending(t) in ("complete", "cut short")
        ]
        if not scored:
            raise RunError(f"every trial failed, the last with: {trials[-1].user_attrs['outcome']['error']}")
        return (max if self.is_bigger_better else min)(scored, key=lambda pair: pair[1])

    def best_options(self) -> Values:
        point = self.best()[0].params
        options = self.row.at(point).values()
        return {key: (options | dotted(options))[key] for key in point}

    def table(self) -> pd.DataFrame:
        rows = []
        for trial in self.trials():
            outcome = trial.user_attrs["outcome"]
            row = {"trial": trial.number, "state": outcome["ending"]}
            row[f"valid {self.metric}"] = outcome["score"]
            rows.append(row | {"epochs": trial.last_step, **trial.params, "error": outcome["error"]})
        return pd.DataFrame(rows).astype({"epochs": "Int64"})

    def write(self, folder: Path) -> None:
        """`best.yaml` also holds the options that the user gave, so it repeats the best trial."""
        write_frame(self.table(), folder / "trials.csv")
        (best, score), origin = self.best(), self.row.options.provenance
        written = {key.partition(".")[0] for key in origin.sources.written}
        kept = {*_ALWAYS_WRITTEN, *written} - (keys_of(MachineOptions) - {"data_path"})
        options = {key: value for key, value in self.row.options.values().items() if key in kept}
        options = merge(options, *(nested(key, value) for key, value in self.best_options().items()))
        heading = f"# Trial {best.number}, {_ending(best)}: validation {self.metric} {score}\n"
        text = yaml.safe_dump(options, sort_keys=False, allow_unicode=True)
        write_text(folder / "best.yaml", heading + text)


def _ending(trial: FrozenTrial) -> str | None:
    return trial.user_attrs.get("outcome", {}).get("ending")


def plan_searches(
    rows: list[Row], settings: Settings, folder: StudyFolder, datasets: Datasets
) -> dict[Row, Search]:
    """For the rows that have anything to search. Rows that differ in name alone share one."""
    spaces = {row: space_of(row, datasets) for row in rows}
    by_path: dict[Path, Search] = {}
    searches = {}
    for row in [row for row in rows if spaces[row]]:
        search = Search(row, spaces[row], settings, folder, datasets)
        searches[row] = by_path.setdefault(search.path, search)
        logger.info(f"search    {row.name} on {row.dataset}: {', '.join(search.space)}")
    if len(rows) > 1 and (idle := dict.fromkeys(row.name for row in rows if not spaces[row])):
        logger.warning(f"nothing to search for {', '.join(idle)}")
    return searches


def run_searches(searches: list[Search], executor: Executor) -> None:
    """Searches share the workers, unless their budget is time: then each has them all in turn."""

    def specs(unfinished: list[Search]) -> Iterator[RunSpec]:
        while unfinished:
            search = min(unfinished, key=lambda own: len(own.running) if own.seconds == math.inf else 0)
            if spec := search.next_spec():
                yield spec
            else:
                unfinished.remove(search)

    by_path = {search.path: search for search in searches}
    for spec, result, error in executor.run(specs(list(by_path.values()))):
        by_path[spec.folder.parent].record(int(spec.folder.name), result, error)
