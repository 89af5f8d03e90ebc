"""Finds finished runs in folders, and gives each its place in a table."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from recbole.utils.argument_list import evaluation_arguments

from recbole_sancf.bridge.options import SPLIT_PATHS
from recbole_sancf.bridge.values import Options, dotted
from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder
from recbole_sancf.reporting.entries import Entry
from recbole_sancf.reporting.footing import Footing, refuse_differences
from recbole_sancf.runs.reopening import CIRCUMSTANCES
from recbole_sancf.study.folder import StudyFolder

_NO_SETTING = {*CIRCUMSTANCES, *SPLIT_PATHS, *evaluation_arguments, "seed", "dataset"} - {"valid_metric"}


def collect(paths: list[Path]) -> tuple[list[Entry], dict[str, Any]]:
    """Each path is a study, a run, or a folder of runs. Also returns the first study's table settings."""
    entries: list[Entry] = []
    settings: dict[str, Any] = {}
    loose: list[Path] = []
    for path in dict.fromkeys(path.resolve() for path in paths):
        count = len(entries) + len(loose)
        if (study := StudyFolder(path)).index_file.exists():
            found, stored = study.read()
            entries, settings = entries + found, settings or stored
        else:
            loose += [log.parent for log in sorted(path.rglob("train.log")) if not _is_trial(log.parent)]
        if len(entries) + len(loose) == count:
            raise RunError(f"{path} holds no run")
    known = {entry.folder for entry in entries}
    entries += _placed([path for path in dict.fromkeys(loose) if path not in known], entries)
    refuse_differences(filter(None, map(_footing, entries)))
    places: dict[str, Entry] = {}
    for entry in entries:
        if (other := places.setdefault(entry.title, entry)) is not entry:
            raise RunError(f"{other.folder} and {entry.folder} are both {entry.title}: leave one out")
    return entries, settings


def _footing(entry: Entry) -> Footing | None:
    if not entry.folder or not entry.is_finished:
        return None
    result = (run := RunFolder(entry.folder)).read_result()
    return Footing(str(run.path), entry.dataset, run.read_options(), result["fingerprint"], result["counts"])


def _is_trial(folder: Path) -> bool:
    return (folder.parent / "journal.log").exists()


def _placed(paths: list[Path], earlier: list[Entry]) -> list[Entry]:
    """Runs of one model are told apart by the options in which they differ.

    Only a study has several datasets. A run on none of them joins the first, which then refuses it.
    """
    options = {path: RunFolder(path).read_options() for path in paths}
    by_model = defaultdict(list)
    for own in options.values():
        by_model[_series(own)].append(_settings(own))
    datasets = {_fingerprint(entry.folder): entry.dataset for entry in earlier if entry.folder}
    entries: list[Entry] = []
    for path, own in options.items():
        settings, alike = _settings(own), by_model[_series(own)]
        keys = dict.fromkeys(key for other in alike for key in other)
        # An option that is off equals one that an earlier release lacked.
        differing = [k for k in keys if any((o.get(k) or None) != (settings.get(k) or None) for o in alike)]
        varied = {key: settings.get(key) for key in differing}
        first = (earlier + entries)[0].dataset if earlier + entries else Path(own["dataset"]).name
        entries.append(
            Entry(_series(own), varied, datasets.get(_fingerprint(path), first), own["seed"], path)
        )
    models = list(by_model)
    return sorted(entries, key=lambda entry: (models.index(entry.series), _order(entry.varied), entry.seed))


def _series(options: Options) -> str:
    """A preset's name stands for the many options that it sets."""
    return ", ".join(filter(None, [options["model"], options.get("preset")]))


def _order(varied: Options) -> list[tuple[float, str]]:
    return [(value, "") if isinstance(value, int | float) else (0, str(value)) for value in varied.values()]


def _settings(options: Options) -> Options:
    return dotted({key: value for key, value in options.items() if key not in _NO_SETTING})


def _fingerprint(path: Path) -> str | None:
    folder = RunFolder(path)
    return folder.read_result()["fingerprint"] if folder.result_file.exists() else None
