"""The numbers of one table: all rows on one dataset."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from recbole.evaluator import metrics_dict

from recbole_sancf.reporting import statistics
from recbole_sancf.reporting.records import RunRecord, Scores

Column = tuple[str, str]  # ranking and metric
SUMMARY_COLUMNS = [
    *("dataset", "name", "ranking", "metric", "runs", "mean", "sd", "low", "high", "reference"),
    *("difference", "difference_low", "difference_high", "p", "p_holm", "verdict"),
]


class Comparison:
    def __init__(self, dataset: str, runs: list[RunRecord], reference: str) -> None:
        self.dataset, self.reference = dataset, reference
        self.rows: dict[str, list[RunRecord]] = defaultdict(list)
        for run in runs:
            self.rows[run.name].append(run)
        self.finished = [run for run in runs if run.result]
        self.rankings = list(dict.fromkeys(ranking for run in self.finished for ranking in run.rankings))
        reported = [list(run.result["test_result"]) for run in self.finished]
        metrics = [m for m in (reported[0] if reported else []) if all(m in other for other in reported)]
        self.columns: list[Column] = [(ranking, metric) for ranking in self.rankings for metric in metrics]

    @property
    def splits_by_seed(self) -> bool:
        return len({run.result["fingerprint"] for run in self.finished}) > 1

    @property
    def without_users(self) -> list[str]:
        """The metrics that are no mean over users."""
        runs = [next(iter(run.rankings.values())) for run in self.finished]
        metrics = dict.fromkeys(metric for _, metric in self.columns)
        return [metric for metric in metrics if any(_sample([run], metric).users is None for run in runs)]

    @property
    def protocol(self) -> str:
        others = [{"full": "all items", "sampled": "a sample"}[ranking] for ranking in self.rankings[1:]]
        return ", and against ".join([self.finished[0].result["evaluation"], *others])

    @property
    def headline(self) -> Column:
        """That of the metric which chose the epochs, or one like it."""
        chosen = self.finished[0].valid_metric.lower()
        return max(
            self.columns, key=lambda own: (own[1] == chosen, own[1].split("@")[0] == chosen.split("@")[0])
        )

    def heading(self, column: Column) -> str:
        ranking, metric = column
        return f"{metric_title(metric)}, {ranking}" if len(self.rankings) > 1 else metric_title(metric)

    def column(self, column: Column) -> pd.DataFrame:
        """The summary of the rows that have a value there, by name."""
        return self._columns[column]

    @cached_property
    def _columns(self) -> dict[Column, pd.DataFrame]:
        return {column: self._summarise(*column).set_index("name", drop=False) for column in self.columns}

    def _summarise(self, ranking: str, metric: str) -> pd.DataFrame:
        scores = {name: self._by_seed(name, ranking) for name in self.rows}
        samples = {name: _sample([*runs.values()], metric) for name, runs in scores.items() if runs}
        records = []
        for name, sample in samples.items():
            record: dict[str, Any] = {"name": name, "ranking": ranking, "metric": metric}
            record |= {"runs": len(sample.seeds), "sd": round(pd.Series(sample.seeds).std(), 12)}
            record |= zip(("mean", "low", "high"), statistics.mean(sample), strict=False)
            if name != self.reference and self.reference in samples:
                keys = ("difference", "difference_low", "difference_high", "p")
                record |= zip(keys, self.difference(name, self.reference, (ranking, metric)), strict=False)
            records.append(record | {"dataset": self.dataset, "reference": self.reference})
        table = pd.DataFrame(records, columns=SUMMARY_COLUMNS)
        table["p_holm"] = statistics.holm(table["p"])
        is_better = (table["difference"] > 0) != is_smaller_better(metric)
        table["verdict"] = np.where(
            table["p_holm"] < statistics.LEVEL, np.where(is_better, "better", "worse"), ""
        )
        return table

    def _by_seed(self, name: str, ranking: str) -> dict[int, Scores]:
        return {run.seed: run.rankings[ranking] for run in self.rows[name] if ranking in run.rankings}

    def difference(self, name: str, other: str, column: Column) -> tuple[float, ...]:
        """With its interval and p. Empty where no two runs share a split."""
        ranking, metric = column
        own, base = self._by_seed(name, ranking), self._by_seed(other, ranking)
        if not self.splits_by_seed:
            return statistics.difference(*(_sample([*runs.values()], metric) for runs in (own, base)))
        if not (seeds := sorted(own.keys() & base.keys())):
            return ()
        return statistics.difference_by_seed(
            *(_sample([runs[s] for s in seeds], metric) for runs in (own, base))
        )


def _sample(runs: list[Scores], metric: str) -> statistics.Sample:
    means = np.array([run.means[metric] for run in runs], float)
    if not all(metric in run.per_user for run in runs):
        return statistics.Sample(means, None)
    users = pd.concat([run.per_user[metric] for run in runs], axis=1, ignore_index=True)
    # GAUC weighs users by their held-out items, so it need not be their plain mean.
    is_plain = metric != "gauc" or abs(users.mean().mean() - means.mean()) < 1e-4
    return statistics.Sample(means, users if is_plain else None)


def metric_title(metric: str) -> str:
    name, at, k = metric.lower().partition("@")
    return f"{getattr(metrics_dict.get(name), '__name__', name)}{at}{k}"


def is_smaller_better(metric: str) -> bool:
    return getattr(metrics_dict.get(metric.partition("@")[0]), "smaller", False)
