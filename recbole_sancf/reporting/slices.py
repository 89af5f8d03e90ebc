"""A table's metrics by how active a user is, and by how popular a held-out item is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.evaluator import DataStruct, metrics_dict

from recbole_sancf.evaluation.metrics import per_user
from recbole_sancf.reporting import statistics
from recbole_sancf.reporting.comparison import Comparison
from recbole_sancf.reporting.records import Scores

SLICES = {"user_activity": "Training rows of the user", "item_popularity": "Training rows of the item"}
COLUMNS = ["dataset", "name", "ranking", "metric", "slice", "group", "least", "most"]
COLUMNS += ["users", "pairs", "runs", "mean", "low", "high"]
_GROUPS = 4


def slice_table(comparison: Comparison) -> pd.DataFrame:
    """The groups hold about equal shares of the held-out pairs, and are the same for all rows."""
    known = [
        own.pairs for run in comparison.finished for own in run.rankings.values() if own.pairs is not None
    ]
    records: list[dict[str, Any]] = []
    for kind in SLICES if known else ():
        groups = _bounds(known[0][kind].to_numpy(), max(pairs[kind].max() for pairs in known))
        for name, ranking, runs in _rows_with_pairs(comparison):
            metrics = [metric for own, metric in comparison.columns if own == ranking]
            for least, most in groups:
                about = {"dataset": comparison.dataset, "name": name, "ranking": ranking, "slice": kind}
                about |= {"group": f"{least} to {most}" if least < most else str(least)}
                bounds = {"least": least, "most": most}
                records += (about | bounds | own for own in _estimates(runs, metrics, kind, least, most))
    return pd.DataFrame(records, columns=COLUMNS)


def _bounds(counts: np.ndarray, largest: int) -> list[tuple[int, int]]:
    cuts = np.quantile(counts, np.arange(1, _GROUPS) / _GROUPS, method="lower")
    ends = sorted({*cuts[cuts < counts.max()].tolist(), int(largest)})
    return list(zip([int(counts.min()), *(end + 1 for end in ends)], ends, strict=False))


def _rows_with_pairs(comparison: Comparison) -> Iterator[tuple[str, str, list[Scores]]]:
    for name, records in comparison.rows.items():
        for ranking in comparison.rankings:
            scores = [record.rankings[ranking] for record in records if ranking in record.rankings]
            if runs := [own for own in scores if own.pairs is not None]:
                yield name, ranking, runs


def _estimates(
    runs: list[Scores], metrics: list[str], kind: str, least: int, most: int
) -> Iterator[dict[str, Any]]:
    parts = [(run, run.pairs[run.pairs[kind].between(least, most)]) for run in runs if run.pairs is not None]
    if not (parts := [(run, pairs) for run, pairs in parts if len(pairs)]):
        return
    by_user = [
        run.per_user.loc[pairs["user_id"].unique()] if kind == "user_activity" else _of_pairs(pairs, metrics)
        for run, pairs in parts
    ]
    counts = {"users": len(by_user[0]), "pairs": len(parts[0][1]), "runs": len(parts)}
    for metric in metrics:
        if all(metric in table for table in by_user):
            users = pd.concat([table[metric] for table in by_user], axis=1, ignore_index=True)
            mean, low, high, _ = statistics.mean(statistics.Sample(users.mean().to_numpy(), users))
            yield counts | {"metric": metric, "mean": mean, "low": low, "high": high}


def _of_pairs(pairs: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Each user's metrics if only these pairs were held out, for the metrics that count hits."""
    named = [metric.partition("@") for metric in metrics]
    named = [own for own in named if getattr(metrics_dict.get(own[0]), "metric_need", None) == ["rec.topk"]]
    lists, numbers = pd.factorize(pairs["list"])
    users = pairs["user_id"].groupby(lists).first().to_numpy()
    if not named:
        return pd.DataFrame(index=pd.unique(users))
    topk = sorted({int(k) for _, _, k in named})
    hits, is_hit = np.zeros((len(numbers), topk[-1]), int), pairs["rank"].to_numpy() <= topk[-1]
    hits[lists[is_hit], pairs["rank"].to_numpy()[is_hit].astype(int) - 1] = 1
    collected = DataStruct()
    collected["rec.topk"] = torch.from_numpy(np.column_stack([hits, np.bincount(lists)]))
    config = {"metrics": {name for name, _, _ in named}, "topk": topk, "metric_decimal_place": 0}
    return pd.DataFrame(per_user(config, collected), users).groupby(level=0, sort=False).mean()
