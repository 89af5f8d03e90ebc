"""What a run's folder contributes to a table."""

import io
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pandas as pd

from recbole_sancf.bridge.values import Options
from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder, read_json
from recbole_sancf.reporting.entries import Entry


class Scores(NamedTuple):
    evaluation: str
    means: dict[str, float]
    per_user: pd.DataFrame


@dataclass
class Outcome:
    entry: Entry
    error: str | None
    result: dict[str, Any] = field(default_factory=dict)
    valid_metric: str = ""
    rankings: dict[str, Scores] = field(default_factory=dict)  # "sampled" or "full", the run's own first

    @property
    def cost(self) -> dict[str, float]:
        """Empty for a model such as EASE, which has a dummy parameter, and is fitted before any epoch."""
        if self.result.get("parameters", 0) <= 1:
            return {}
        seconds = round(median(self.result["seconds"]["epochs"]), 3)
        return {"seconds_per_epoch": seconds, "parameters": self.result["parameters"]}


def test_mode(options: Options) -> str:
    return options["eval_args"]["mode"]["test"]


def read_outcome(entry: Entry, other_ranking: Path | None) -> Outcome:
    if not entry.folder or not entry.is_finished:
        return Outcome(entry, entry.error or "not finished")
    folder = RunFolder(entry.folder)
    result, options = folder.read_result(), folder.read_options()
    own, other = ("full", "sampled") if test_mode(options) == "full" else ("sampled", "full")
    read = partial(_scores, options=options, n_test_rows=result["counts"]["test"])
    outcome = Outcome(entry, None, result, options["valid_metric"], {own: read(result, folder.per_user_file)})
    if other_ranking and other_ranking.exists():
        outcome.rankings[other] = read(read_json(other_ranking), other_ranking.with_suffix(".csv"))
    elif other_ranking:
        outcome.error = f"no {other} ranking: {entry.error}"
    return outcome


def _scores(result: dict[str, Any], per_user_file: Path, options: Options, n_test_rows: int) -> Scores:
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
    return Scores(result["evaluation"], means, per_user.groupby(level=0, sort=False).mean())
