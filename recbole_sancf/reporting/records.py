"""The record of one run in a study: its place in the table and, once read, its scores."""

import io
import re
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pandas as pd

from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder, Scored, read_json
from recbole_sancf.options.schema import Values


class Scores(NamedTuple):
    means: dict[str, float]
    per_user: pd.DataFrame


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
    def cost(self) -> dict[str, float]:
        """Empty for a model such as EASE, which has a dummy parameter, and is fitted before any epoch."""
        if self.result.get("parameters", 0) <= 1:
            return {}
        epochs = self.result["seconds"]["epochs"]  # a stock checkpoint has none
        seconds = {"seconds_per_epoch": round(median(epochs), 3)} if epochs else {}
        return seconds | {"parameters": self.result["parameters"]}

    def folder_from(self, study: Path) -> str | None:
        if self.folder and self.folder.is_relative_to(study):
            return self.folder.relative_to(study).as_posix()
        return str(self.folder) if self.folder else None

    def with_scores(self, other_ranking: Path | None) -> "RunRecord":
        if not self.folder or not self.is_finished:
            return self
        folder, error = RunFolder(self.folder), None
        result, options = folder.read_result(), folder.read_options()
        own, other = ("full", "sampled") if ranks_fully(options) else ("sampled", "full")
        read = partial(_scores, options=options, n_test_rows=result["counts"]["test"])
        rankings = {own: read(result, folder.per_user_file)}
        if other_ranking and other_ranking.exists():
            rankings[other] = read(read_json(other_ranking, Scored), other_ranking.with_suffix(".csv"))
        elif other_ranking:
            error = f"no {other} ranking: {self.error}"
        return replace(
            self, error=error, result=result, valid_metric=options["valid_metric"], rankings=rankings
        )


def ranks_fully(options: Values) -> bool:
    return options["eval_args"]["mode"]["test"] == "full"


def label(series: str, varied: Values) -> str:
    settings = ", ".join(f"{key}={value}" for key, value in varied.items())
    return " ".join((f"{series} ({settings})" if varied else series).split())


def rounded(options: Values) -> str:
    return ", ".join(f"{key}={f'{v:.3g}' if isinstance(v, float) else v}" for key, v in options.items())


def _scores(result: dict[str, Any], per_user_file: Path, options: Values, n_test_rows: int) -> Scores:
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
        per_user = table.set_index("user_id")[[metric for metric in means if metric in table]]
        n_items = len(table) + table["item_id"].str.count(re.escape(options["seq_separator"])).sum()
    except (OSError, ValueError, KeyError) as error:
        raise RunError(f"{per_user_file} is damaged: {error}") from error
    # GAUC is no plain mean over users.
    gaps = (per_user.mean() - pd.Series(means)).drop("gauc", errors="ignore").abs()
    tolerance = 10.0 ** -min(options["metric_decimal_place"], 6)
    if not text.endswith(b"\n") or n_items < n_test_rows or (gaps > tolerance).any():
        raise RunError(
            f"{per_user_file} is cut off or edited: it does not add up to the run's result. "
            "recbole-sancf evaluate --output=FILE.csv writes those rows again"
        )
    return Scores(means, per_user.groupby(level=0, sort=False).mean())
