"""Runs belong in one table only if they meet the same data, split and candidates."""

from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import NamedTuple

import yaml

from recbole_sancf.bridge.options import SPLIT_PATHS
from recbole_sancf.bridge.registry import RECBOLE_PROPERTIES
from recbole_sancf.bridge.values import Options, dotted
from recbole_sancf.errors import RunError

_EVALUATION = ("protocol", "eval_args.split", "eval_args.order", "eval_args.mode.test", "eval_seed")


class Footing(NamedTuple):
    name: str
    table: str
    options: Options
    fingerprint: str
    counts: dict[str, int]


@cache
def data_option_names() -> list[str]:
    stock = yaml.safe_load((RECBOLE_PROPERTIES / "dataset" / "sample.yaml").read_bytes())
    ours = ["dataset", "data_path", "download_url", "columns", "encoding", "time_format", *SPLIT_PATHS]
    return [*ours, *stock, "protocol", "eval_args", "eval_seed", "time_ties"]


def data_options(options: Options) -> Options:
    return {key: options.get(key) for key in data_option_names()}


def refuse_differences(footings: Iterable[Footing]) -> None:
    firsts: dict[str, Footing] = {}
    metrics: dict[str, set[tuple[str, int]]] = {}
    for other in footings:
        first = firsts.setdefault(other.table, other)
        a, b = dotted(data_options(first.options)), dotted(data_options(other.options))
        differences = _differences({key: a.get(key) for key in _EVALUATION}, b)
        if first.fingerprint != other.fingerprint:
            differences = _differences(a, b) + _differences(first.counts, other.counts)
            is_reseeded = first.options["seed"] != other.options["seed"] and a["protocol"] == "recbole"
            if is_reseeded and not differences:
                differences = [
                    "split, which the seed changes under protocol recbole: use --seeds=1 or --protocol=full"
                ]
            differences = differences or ["the rows of their data (another fingerprint)"]
        if differences:
            raise RunError(
                f"{first.name} and {other.name} cannot share a table. They differ in {'; '.join(differences)}"
            )
        reported = set(product(map(str.lower, other.options["metrics"]), other.options["topk"]))
        metrics[other.table] = metrics.get(other.table, reported) & reported
        if not metrics[other.table]:
            raise RunError(f"{other.name} has no metrics and topk in common with the other rows")


def _differences(a: Options, b: Options) -> list[str]:
    return [f"{key} ({value} against {b.get(key)})" for key, value in a.items() if value != b.get(key)]
