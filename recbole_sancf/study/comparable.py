"""Runs share a table only if they meet the same data and candidates."""

from collections.abc import Iterable, Sequence
from itertools import product

from recbole_sancf.errors import RunError, prefixed
from recbole_sancf.folder import RunFolder
from recbole_sancf.options.parse import dotted
from recbole_sancf.options.properties import data_keys
from recbole_sancf.options.schema import Values
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.finished import Earlier
from recbole_sancf.study.store import StudyFolder

Runs = Sequence[tuple[str, str, Values, Values]]  # each with its table, name, options and data's summary
_CANDIDATES = ["protocol", "eval_seed", "fixed_negatives", "refit"]
_CANDIDATES += [f"eval_args.{key}" for key in ("split", "order", "mode.test")]


def check_tables(
    earlier: list[Earlier],
    folder: StudyFolder,
    datasets: Datasets,
    new: Runs = (),
    scoring: Values | None = None,
) -> None:
    """Refuses runs that cannot share their table."""
    old = []
    for run in earlier:
        record = run.record
        if run.options:
            with prefixed(run.checkpoint):
                data = datasets.snapshot(record.dataset, run.options, None, folder.scratch)[1]
            old.append((record.dataset, str(run.checkpoint), run.options.values(), data))
        elif record.folder and record.is_finished:
            own = RunFolder(record.folder)
            old.append((record.dataset, str(own.path), own.read_options(), own.read_result()))
    # Runs that are scored again need not have had the same metrics.
    alike = {key: value for key, value in {"metrics": ["any"], "topk": [1]}.items() if key in (scoring or {})}
    _require_comparable([(table, name, own | alike, data) for table, name, own, data in [*old, *new]])
    _require_distinct((run.record.title, run.checkpoint or run.record.folder or run) for run in earlier)


def _require_comparable(runs: Runs) -> None:
    """Where the seed decides the split, as under protocol recbole, only runs of one seed must share it."""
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


def _require_distinct(runs: Iterable[tuple[str, object]]) -> None:
    """Each run is its title, and where it lies."""
    places: dict[str, object] = {}
    for title, place in runs:
        if (other := places.setdefault(title, place)) is not place:
            raise RunError(f"{other} and {place} are both {title}: leave one out")


def _differences(a: Values, b: Values) -> list[str]:
    return [f"{key} ({value} against {b.get(key)})" for key, value in a.items() if value != b.get(key)]
