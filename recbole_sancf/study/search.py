"""The search for one row's best options. A trial is a run that is validated, and never tested."""

import math
import random
import warnings
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from time import monotonic

import optuna
import pandas as pd
import yaml
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from recbole_sancf.bridge.values import Options, dotted, merge, nested
from recbole_sancf.errors import RunError
from recbole_sancf.files import slug, write_text
from recbole_sancf.runs.reopening import CIRCUMSTANCES
from recbole_sancf.runs.training import FRAME, continued
from recbole_sancf.study.folder import StudyFolder
from recbole_sancf.study.jobs import Job
from recbole_sancf.study.naming import essentials, short_hash
from recbole_sancf.study.preparing import Prepared
from recbole_sancf.study.request import Settings
from recbole_sancf.study.rows import Row
from recbole_sancf.study.scheduling import Scheduler, Task
from recbole_sancf.study.spaces import Space, grid_of, starting_point
from recbole_sancf.tables.writing import write_frame

_DEFAULT_TRIALS = 20
_TRIALS_BEFORE_PRUNING = 5
_LARGEST_GRID = 100_000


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
        self.points = self._planned_points()
        self.seconds = 60 * (settings.minutes or math.inf)
        self.budget: float = settings.trials or (math.inf if settings.minutes else _DEFAULT_TRIALS)
        if self.is_grid:
            self.budget = min(settings.trials or math.inf, len(self.points))

        identity = short_hash(essentials(config), data.digest, space, settings.prune, bool(settings.minutes))
        self.path = folder.searches / slug(row.dataset) / f"{slug(config['model'])}-{identity}"
        self.path.mkdir(parents=True, exist_ok=True)
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        storage = JournalStorage(JournalFileBackend(str(self.path / "journal.log")))
        warm_up = max(2, min(10, config["epochs"] // 4))
        self.study = optuna.create_study(
            storage=storage,
            study_name="search",
            direction="maximize" if self.is_bigger_better else "minimize",
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, warm_up)
            if settings.prune
            else optuna.pruners.NopPruner(),
            load_if_exists=True,
        )
        self.interrupted = [
            optuna.Trial(self.study, trial._trial_id)
            for trial in self.trials()
            if not trial.state.is_finished()
        ]
        self.running = 0
        self.origin: float | None = None  # when the search would have begun, had it never been interrupted

    def _planned_points(self) -> list[Options]:
        """The row's own values come first, so that a search cannot end below them."""
        start, grid = starting_point(self.space, self.row.config.options), grid_of(self.space)
        self.is_grid = grid is not None and math.prod(map(len, grid.values())) <= _LARGEST_GRID
        if grid is None or not self.is_grid:
            return [start]
        points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        random.Random(self.row.config["seed"]).shuffle(points)
        return sorted(points, key=lambda point: point != start)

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
        return int(unstarted) + len(self.interrupted)

    def _spent(self) -> float:
        if self.origin is None:
            self.origin = monotonic() - self.study.user_attrs.get("seconds", 0)
        return monotonic() - self.origin

    def next_task(self) -> Task | None:
        trial = self.interrupted.pop(0) if self.interrupted else self._ask()
        if trial is None:
            return None
        self.running += 1
        point = {key: trial._suggest(key, distribution) for key, distribution in self.space.items()}
        folder, name = (
            self.path / str(trial.number),
            f"{self.row.name} on {self.row.dataset}, trial {trial.number}",
        )
        try:
            config = self.row.configured(point)
        except RunError as error:  # each value is allowed, but not together
            self._failed(trial, str(error))
            return self.next_task()
        job = Job(config.given.run["model"], config.options, self.data.file, folder, self.scratch)
        work = partial(_run_trial, job, trial, self.seconds - self._spent())
        return Task(name, folder, work, partial(self._succeeded, trial), partial(self._failed, trial))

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
        trial = self.study.ask()
        trial.set_user_attr("start", spent if number else 0)
        return trial

    def _succeeded(self, trial: optuna.Trial, outcome: tuple[float, bool]) -> str:
        score, is_pruned = outcome
        self._tell(
            trial, None if is_pruned else score, TrialState.PRUNED if is_pruned else TrialState.COMPLETE
        )
        point = ", ".join(
            f"{key}={f'{v:.3g}' if isinstance(v, float) else v}" for key, v in trial.params.items()
        )
        return f"{'pruned at' if is_pruned else 'valid'} {self.metric} {score} with {point}"

    def _failed(self, trial: optuna.Trial, reason: str) -> None:
        trial.set_user_attr("error", reason)
        self._tell(trial, None, TrialState.FAIL)

    def _tell(self, trial: optuna.Trial, score: float | None, state: TrialState) -> None:
        self.running -= 1
        self.study.set_user_attr("seconds", self._spent())
        self.study.tell(trial.number, score, state)
        for weights in (self.path / str(trial.number)).glob("*.pth"):
            weights.unlink()

    def best(self) -> FrozenTrial:
        trials = self.trials()
        if not (complete := [trial for trial in trials if trial.state == TrialState.COMPLETE]):
            raise RunError(f"every trial failed, the last with: {trials[-1].user_attrs.get('error')}")
        return (max if self.is_bigger_better else min)(complete, key=lambda trial: trial.values[0])

    def best_options(self) -> Options:
        point = self.best().params
        options = self.row.configured(point).options
        return {key: (options | dotted(options))[key] for key in point}

    def table(self) -> pd.DataFrame:
        rows = [
            {"trial": trial.number, "state": trial.state.name.lower(), f"valid {self.metric}": trial.value}
            | {"epochs": trial.last_step, **trial.params, "error": trial.user_attrs.get("error")}
            for trial in self.trials()
        ]
        return pd.DataFrame(rows).astype({"epochs": "Int64"})

    def write(self, folder: Path) -> None:
        """`best.yaml` also holds the options that the user gave, so it repeats the best trial."""
        write_frame(self.table(), folder / "trials.csv")
        best, config = self.best(), self.row.config
        given = {key.partition(".")[0] for key in config.given.written} - (set(CIRCUMSTANCES) - {"data_path"})
        options = {key: value for key, value in config.options.items() if key in {"model", *given}}
        options = merge(options, *(nested(key, value) for key, value in self.best_options().items()))
        if options.get("dataset") == FRAME:
            del options["dataset"]
        heading = f"# Trial {best.number} of {len(self.trials())}: validation {self.metric} {best.value}\n"
        write_text(
            folder / "best.yaml", heading + yaml.safe_dump(options, sort_keys=False, allow_unicode=True)
        )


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


class _StopError(Exception):
    pass


def _run_trial(job: Job, trial: optuna.Trial, seconds_left: float, gpu: str) -> tuple[float, bool]:
    """The best validation score, and whether the trial was pruned."""
    deadline, is_pruned = monotonic() + seconds_left, False
    with job.opened(gpu) as (config, folder), continued(config, folder) as trainer:

        def best_score() -> float:
            results = [epoch["valid_result"] for epoch in trainer.history if "valid_result" in epoch]
            scores = [result[config["valid_metric"].lower()] for result in results]
            return max(scores) if config["valid_metric_bigger"] else min(scores)

        def judge(epoch: int) -> None:
            nonlocal is_pruned
            with warnings.catch_warnings(action="ignore"):  # a resumed trial may report an epoch again
                trial.report(best_score(), epoch)
            is_pruned = epoch < trainer.epochs and trial.should_prune()
            if is_pruned or monotonic() > deadline:
                raise _StopError

        trainer.after_validation = judge
        with suppress(_StopError):
            trainer.train_to_end()
        return best_score(), bool(is_pruned)
