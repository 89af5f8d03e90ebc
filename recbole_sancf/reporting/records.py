"""The record of one run in a study: its place in the table and, once read, its scores."""

import io
import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pandas as pd

from recbole_sancf.data.files import explaining_faults
from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder, Scored, read_json
from recbole_sancf.options.schema import Values
from recbole_sancf.writing import unescaped

_WRITE_AGAIN = "recbole-sancf evaluate --output=FILE.csv writes those rows again"


class Scores(NamedTuple):
    means: dict[str, float]
    per_user: pd.DataFrame
    pairs: pd.DataFrame | None  # a run of 0.1.0 has none


@dataclass(frozen=True)
class RunRecord:
    series: str  # the model's name, which rows that differ in `varied` share
    varied: Values
    dataset: str
    seed: int
    folder: Path | None  # None until its search has succeeded
    error: str | None = None
    trials: int | None = None  # None in a study without searches
    tuned: Values = field(default_factory=dict)
    # Where it has been tested again: its own ranking, or None, and perhaps the other.
    score_files: tuple[Path | None, ...] = field(default=(), repr=False)
    # `with_scores` reads these from the folder. The study's index does not hold them.
    result: dict[str, Any] = field(default_factory=dict, repr=False)
    valid_metric: str = field(default="", repr=False)
    rankings: dict[str, Scores] = field(default_factory=dict, repr=False)  # sampled or full, its own first

    @property
    def name(self) -> str:
        return label(self.series, self.varied)

    @property
    def title(self) -> str:
        return f"{self.name} on {self.dataset}, seed {self.seed}"

    @property
    def is_finished(self) -> bool:
        return self.folder is not None and RunFolder(self.folder).result_file.exists()

    @property
    def problem(self) -> str | None:
        return self.error or (None if self.result else "not finished")

    @property
    def preset(self) -> str:
        """A search has a table of its own for what it changed."""
        name = self.result.get("config", {}).get("preset")
        return f"{name}, then searched" if name and self.tuned else self.result.get("preset") or ""

    @property
    def cost(self) -> dict[str, float]:
        """As far as it is known. A stock checkpoint has no times of training."""
        if not (result := self.result):
            return {}
        seconds, peaks = result["seconds"], result.get("peak_bytes", {})
        is_fitted = result.get("is_fitted", result["parameters"] <= 1)
        cost = {"seconds_to_rank": seconds["test"]}
        if result["parameters"] > 1:  # a fitted model has a dummy
            cost["parameters"] = result["parameters"]
        if seconds["epochs"] and not is_fitted:
            cost["seconds_per_epoch"] = median(seconds["epochs"])
        if seconds["epochs"] and (not is_fitted or "build" in seconds):
            before = seconds.get("build", 0) + result.get("seconds_before_refit", 0)
            cost["seconds_to_best"] = before + sum(seconds["epochs"][: result["best_epoch"]])
        if peaks:
            cost["peak_gigabytes"] = peaks.get("gpu", peaks["host"]) / 1e9
        return {key: round(value, 3) for key, value in cost.items()}

    def folder_from(self, study: Path) -> str | None:
        if self.folder and self.folder.is_relative_to(study):
            return self.folder.relative_to(study).as_posix()
        return str(self.folder) if self.folder else None

    def with_scores(self) -> "RunRecord":
        if not self.folder or not self.is_finished:
            return self
        folder, (own_file, *other_files) = RunFolder(self.folder), self.score_files or [None]
        result, options = folder.read_result(), folder.read_options()
        if own_file and not own_file.exists():
            return self
        details = folder.per_user_file, folder.per_pair_file
        if own_file:
            again, details = read_json(own_file, Scored), _beside(own_file)
            result |= {key: again[key] for key in ("test_result", "evaluation")}
            options |= {"eval_args": again["eval_args"]}
        own, other = ("full", "sampled") if ranks_fully(options) else ("sampled", "full")
        read = partial(_scores, options=options, n_test_rows=result["counts"]["test"])
        rankings, error = {own: read(result, *details)}, None
        for file in filter(None, other_files):
            if file.exists():
                rankings[other] = read(read_json(file, Scored), *_beside(file))
            else:
                error = f"no {other} ranking: {self.error}"
        return replace(
            self, error=error, result=result, valid_metric=options["valid_metric"], rankings=rankings
        )


def _beside(score_file: Path) -> tuple[Path, Path]:
    return score_file.with_suffix(".csv"), score_file.with_suffix(".parquet")


def ranks_fully(options: Values) -> bool:
    return options["eval_args"]["mode"]["test"] == "full"


def label(series: str, varied: Values) -> str:
    settings = ", ".join(f"{key}={value}" for key, value in varied.items())
    return " ".join((f"{series} ({settings})" if varied else series).split())


def rounded(options: Values) -> str:
    return ", ".join(f"{key}={f'{v:.3g}' if isinstance(v, float) else v}" for key, v in options.items())


def _scores(
    result: dict[str, Any], per_user_file: Path, per_pair_file: Path, options: Values, n_test_rows: int
) -> Scores:
    means = result["test_result"]
    try:
        text = per_user_file.read_bytes()
        # An id is text, even if it is NA or 007. Only a metric can be missing.
        table = pd.read_csv(
            io.BytesIO(text),
            dtype={"user_id": str, "item_id": str} | dict.fromkeys(means, float),
            keep_default_na=False,
            na_values={metric: ["", "nan"] for metric in means},
        )
        per_user = table.set_index(table["user_id"].map(unescaped))[
            [metric for metric in means if metric in table]
        ]
        n_items = len(table) + table["item_id"].str.count(re.escape(options["seq_separator"])).sum()
    except (OSError, ValueError, KeyError) as error:
        raise RunError(f"{per_user_file} is missing or damaged: {_WRITE_AGAIN}") from error
    # GAUC is no plain mean over users.
    gaps = (per_user.mean() - pd.Series(means)).drop("gauc", errors="ignore").abs()
    tolerance = 10.0 ** -min(options["metric_decimal_place"], 6)
    if not text.endswith(b"\n") or n_items < n_test_rows or (gaps > tolerance).any():
        raise RunError(
            f"{per_user_file} is cut off or edited: it does not add up to the run's result. {_WRITE_AGAIN}"
        )
    with explaining_faults(str(per_pair_file)):
        pairs = pd.read_parquet(per_pair_file) if per_pair_file.exists() else None
    return Scores(means, per_user.groupby(level=0, sort=False).mean(), pairs)
