"""What a run's folder contributes to a table."""

from dataclasses import dataclass, field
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
    outcome = Outcome(
        entry, None, result, options["valid_metric"], {own: _scores(result, folder.per_user_file)}
    )
    if other_ranking and other_ranking.exists():
        outcome.rankings[other] = _scores(read_json(other_ranking), other_ranking.with_suffix(".csv"))
    elif other_ranking:
        outcome.error = f"no {other} ranking: {entry.error}"
    return outcome


def _scores(result: dict[str, Any], per_user_file: Path) -> Scores:
    means = result["test_result"]
    try:
        table = pd.read_csv(per_user_file, converters={"user_id": str, "item_id": str}, index_col="user_id")
        per_user = table[[metric for metric in means if metric in table]].astype(float)
    except (OSError, ValueError) as error:
        raise RunError(f"{per_user_file} is damaged: {error}") from error
    return Scores(result["evaluation"], means, per_user.groupby(level=0, sort=False).mean())
