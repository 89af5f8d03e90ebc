"""`tune`: the best options of one model on one dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_sancf.errors import RunError, explaining_system, needing
from recbole_sancf.files import StrPath
from recbole_sancf.options.schema import Values
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.executor import executor_for
from recbole_sancf.study.plan import plan_rows
from recbole_sancf.study.request import Request
from recbole_sancf.study.workspace import place_study, working_in


@dataclass(frozen=True)
class Tuned:
    """What `tune` returns."""

    path: Path
    best: Values  # the searched options
    metric: str
    score: float  # on validation data
    trials: pd.DataFrame

    @property
    def config_file(self) -> Path:
        """For `config_files`: it repeats the best trial."""
        return self.path / "best.yaml"


@explaining_system()
def tune(
    model: str | type | None = None,
    dataset: StrPath | pd.DataFrame | None = None,
    *,
    trials: int | None = None,
    minutes: float | None = None,
    space: StrPath | Mapping[str, Any] | None = None,
    **options: Any,
) -> Tuned:
    """Search a model's options on validation data. `model` and `dataset` are as for `train`.

    Args:
        trials: The budget. By default 20, or all of a grid.
        minutes: A budget in time.
        space: A dict, a YAML or `.hyper` file, or "paper". By default, the model's own.
        options: Any other option of the command, such as `output_dir` or `epochs`. It is not searched.
    """
    with needing("optuna"):
        from recbole_sancf.study.search import plan_searches, run_searches

    for key in {"seeds", "reference", "both_rankings", "fast_first"} & set(options):
        raise RunError(f"{key} is an option of compare, and tune does not use it")
    named = {"model": model, "dataset": dataset, "trials": trials, "minutes": minutes, "space": space}
    request, datasets = Request(None, {k: v for k, v in named.items() if v is not None} | options), Datasets()
    row, *others = plan_rows(request, datasets)
    if others:
        raise RunError("tune takes one model and one dataset: for several, use compare with --trials")
    folder, [row] = place_study(request.settings, [row], "search")
    with working_in(folder, [row.options], ["best.yaml", "trials.csv"]):
        if not (search := plan_searches([row], request.settings, folder, datasets).get(row)):
            raise RunError(f"{row.name} has nothing to search: give a --space with options that it uses")
        n_jobs = int(min(search.budget, 10**6))
        with executor_for(request.settings, row.options, n_jobs, search.remaining()) as executor:
            run_searches([search], executor)
        search.write(folder.path)
        return Tuned(folder.given, search.best_options(), search.metric, search.best()[1], search.table())
