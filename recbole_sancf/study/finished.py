"""Finds finished runs in folders, and gives each its place in a table."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder
from recbole_sancf.options.parse import dotted
from recbole_sancf.options.schema import DataFiles, EvaluationOptions, MachineOptions, Values, keys_of
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.study.datasets import require_comparable
from recbole_sancf.study.store import StudyFolder


def collect(paths: list[Path]) -> tuple[list[RunRecord], dict[str, Any]]:
    """Each path is a study, a run, or a folder of runs. Also returns the first study's table settings."""
    records: list[RunRecord] = []
    settings: dict[str, Any] = {}
    loose: list[Path] = []
    for path in dict.fromkeys(path.resolve() for path in paths):
        count = len(records) + len(loose)
        if (study := StudyFolder(path)).index_file.exists():
            found, stored = study.read()
            records, settings = records + found, settings or stored
        else:
            loose += [log.parent for log in sorted(path.rglob("train.log")) if not _is_trial(log.parent)]
        if len(records) + len(loose) == count:
            raise RunError(f"{path} holds no run")
    known = {record.folder for record in records}
    records += _placed([path for path in dict.fromkeys(loose) if path not in known], records)
    folders = [(run.dataset, RunFolder(run.folder)) for run in records if run.folder and run.is_finished]
    require_comparable((table, str(f.path), f.read_options(), f.read_result()) for table, f in folders)
    places: dict[str, RunRecord] = {}
    for record in records:
        if (other := places.setdefault(record.title, record)) is not record:
            raise RunError(f"{other.folder} and {record.folder} are both {record.title}: leave one out")
    return records, settings


def _is_trial(folder: Path) -> bool:
    return (folder.parent / "journal.log").exists()


def _placed(paths: list[Path], earlier: list[RunRecord]) -> list[RunRecord]:
    """Runs of one model are told apart by the options in which they differ.

    A run goes to the table of the earlier runs with its fingerprint. Failing that it goes to the first
    table, where `require_comparable` names the difference.
    """
    options = {path: RunFolder(path).read_options() for path in paths}
    by_model = defaultdict(list)
    for own in options.values():
        by_model[_series(own)].append(_settings(own))
    datasets = {_fingerprint(record.folder): record.dataset for record in earlier if record.folder}
    records: list[RunRecord] = []
    for path, own in options.items():
        settings, alike = _settings(own), by_model[_series(own)]
        keys = dict.fromkeys(key for other in alike for key in other)
        # An option that is off equals one that an earlier release lacked.
        differing = [k for k in keys if any((o.get(k) or None) != (settings.get(k) or None) for o in alike)]
        varied = {key: settings.get(key) for key in differing}
        first = (earlier + records)[0].dataset if earlier + records else Path(own["dataset"]).name
        dataset = datasets.get(_fingerprint(path), first)
        records.append(RunRecord(_series(own), varied, dataset, own["seed"], path))
    models = list(by_model)
    return sorted(records, key=lambda run: (models.index(run.series), _order(run.varied), run.seed))


def _series(options: Values) -> str:
    """A preset's name stands for the many options that it sets."""
    return ", ".join(filter(None, [options["model"], options.get("preset")]))


def _order(varied: Values) -> list[tuple[float, str]]:
    return [(value, "") if isinstance(value, int | float) else (0, str(value)) for value in varied.values()]


def _settings(options: Values) -> Values:
    """Those that can tell two rows apart."""
    shared = keys_of(MachineOptions, DataFiles, EvaluationOptions) - {"valid_metric"} | {"seed"}
    return dotted({key: value for key, value in options.items() if key not in shared})


def _fingerprint(path: Path) -> str | None:
    folder = RunFolder(path)
    return folder.read_result()["fingerprint"] if folder.result_file.exists() else None
