"""A study reads each dataset once, and puts runs in one table only if they meet the same data."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path

from recbole_sancf.data.frames import Frames
from recbole_sancf.data.snapshot import Data
from recbole_sancf.errors import RunError
from recbole_sancf.folder import save_tensors
from recbole_sancf.options.parse import dotted
from recbole_sancf.options.properties import data_keys
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.log import log_data
from recbole_sancf.study.cache_key import short_hash

_CANDIDATES = ["protocol", "eval_seed", "fixed_negatives", "refit"]
_CANDIDATES += [f"eval_args.{key}" for key in ("split", "order", "mode.test")]


class Datasets:
    def __init__(self) -> None:
        self._latest: dict[str, Data] = {}  # one at a time, to bound the memory
        self._snapshots: dict[str, tuple[Path | None, Values]] = {}
        self._logged: set[str] = set()

    def load(self, name: str, options: Options, frames: Frames | None) -> Data:
        if (key := short_hash(name, protocol_of(options).data_key())) not in self._latest:
            self._latest.clear()
            self._latest[key] = protocol_of(options).load(frames)
        return self._latest[key]

    def snapshot(
        self, name: str, options: Options, frames: Frames | None, scratch: Path
    ) -> tuple[Path | None, Values]:
        """The file that runs copy as their `data.pth`, and the data's digest, fingerprint and counts.

        Sequences and knowledge graphs have no such file: each run prepares its own.
        """
        protocol = protocol_of(options)
        if (key := short_hash(name, protocol.data_key())) not in self._snapshots:
            snapshot = (data := self.load(name, options, frames)).snapshot()
            self._latest.clear()
            if name not in self._logged:
                self._logged.add(name)
                log_data(options, data)
            file = scratch / f"{short_hash(key, snapshot['fingerprint'])}.pth" if snapshot["packed"] else None
            if file:
                save_tensors(file, snapshot)
            self._snapshots[key] = file, data.splits.summary() | {"digest": snapshot["fingerprint"]}
        return self._snapshots[key]


def require_comparable(runs: Iterable[tuple[str, str, Values, Values]]) -> None:
    """Each run is its table, its name, its options, and its data's `fingerprint` and `counts`.

    Where the seed decides the split, as under protocol recbole, only runs of one seed must share it.
    """
    firsts: dict[tuple[str, int | None], tuple[str, Values, Values]] = {}
    metrics: dict[str, set[tuple[str, int]]] = {}
    for table, name, options, data in runs:
        for seed in (None, options["seed"]):
            first_name, first_options, first_data = firsts.setdefault((table, seed), (name, options, data))
            if differences := "; ".join(_incomparable(first_options, first_data, options, data)):
                raise RunError(f"{first_name} and {name} cannot share a table. They differ in {differences}")
        reported = set(product(map(str.lower, options["metrics"]), options["topk"]))
        metrics[table] = metrics.get(table, reported) & reported
        if not metrics[table]:
            raise RunError(f"{name} has no metrics and topk in common with the other rows")


def _incomparable(first: Values, first_data: Values, other: Values, other_data: Values) -> list[str]:
    a, b = (
        dotted({key: own.get(key) for key in ("data_path", "refit", *data_keys())}) for own in (first, other)
    )
    a["fixed_negatives"], b["fixed_negatives"] = (bool(own.get("fixed_negatives")) for own in (first, other))
    of_candidates = _differences({key: a.get(key) for key in _CANDIDATES}, b)
    if first_data.get("exported_negatives") != other_data.get("exported_negatives"):
        of_candidates.append("negatives_path")
    if first_data["fingerprint"] == other_data["fingerprint"]:
        return of_candidates
    counts = [own["counts"] for own in (first_data, other_data)]
    is_reshuffled = a["eval_seed"] is None and first["seed"] != other["seed"] and a["eval_args.order"] == "RO"
    if is_reshuffled and all(counts[0][key] == counts[1][key] for key in ("users", "items", "train", "test")):
        return of_candidates
    return _differences(a, b) + _differences(*counts) or ["the rows of their data (another fingerprint)"]


def require_distinct(runs: Iterable[tuple[str, object]]) -> None:
    """Each run is its title, and where it lies."""
    places: dict[str, object] = {}
    for title, place in runs:
        if (other := places.setdefault(title, place)) is not place:
            raise RunError(f"{other} and {place} are both {title}: leave one out")


def _differences(a: Values, b: Values) -> list[str]:
    return [f"{key} ({value} against {b.get(key)})" for key, value in a.items() if value != b.get(key)]
