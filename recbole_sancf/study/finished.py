"""Finds finished runs and stock RecBole's checkpoints in folders, and gives each its place in a table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from recbole_sancf.bridge.pickles import read_checkpoint
from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder
from recbole_sancf.options.parse import dotted
from recbole_sancf.options.schema import (
    DataFiles,
    EvaluationOptions,
    MachineOptions,
    Options,
    Values,
    keys_of,
)
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.runs.adopt import is_checkpoint, options_of
from recbole_sancf.study.cache_key import cache_key, short_hash
from recbole_sancf.study.store import StudyFolder

_CACHE = re.compile(r"(?i)(-\w*dataset|-dataloader)\.pth$")


class Earlier(NamedTuple):
    record: RunRecord
    checkpoint: Path | None = None  # of stock RecBole. Its record gets a folder once it is planned
    options: Options | None = None  # of that checkpoint

    @property
    def values(self) -> Values | None:
        """None for a run that has not begun, or that cannot be opened."""
        if self.options:
            return self.options.values()
        folder = self.record.folder and RunFolder(self.record.folder)
        return folder.read_options() if folder and folder.config_file.exists() else None


class Finished:
    """Each path is a study, a run, a checkpoint, or a folder that holds some.

    `classes` are the user's own, and `flags` go to the checkpoints.
    """

    def __init__(self, paths: list[Path], classes: Iterable[Any], flags: Mapping[str, Any]) -> None:
        self.settings: dict[str, Any] = {}  # of the first study's table
        self.notes: list[str] = []  # what was passed over, and why
        self.runs: list[Earlier] = []
        self._classes, self._flags = list(classes), flags
        self._loose: dict[Path, Values] = {}
        self._checkpoints: dict[Path, Options] = {}
        self._unopened: list[Earlier] = []
        for path in dict.fromkeys(path.resolve() for path in paths):
            if not self._add(path):
                raise RunError("; ".join([f"{path} holds no run", *self.notes[:1]]))
        known = {run.record.folder for run in self.runs}
        loose = {path: own for path, own in self._loose.items() if path not in known}
        self.runs += self._placed({path: own.values() for path, own in self._newest().items()} | loose)
        self.runs += {run.record.title: run for run in self._unopened}.values()

    def _add(self, path: Path) -> int:
        """Returns the number of runs."""
        if is_checkpoint(path):
            self._checkpoints[path] = options_of(path, read_checkpoint(path), self._classes, self._flags)
            return 1
        if (study := StudyFolder(path)).index_file.exists():
            records, settings = study.read()
            self.runs, self.settings = self.runs + list(map(Earlier, records)), self.settings or settings
            return len(records)
        count, studies = 0, []
        for top, folders, files in os.walk(path):
            folders.sort()
            if "train.log" in files:
                if (options := RunFolder(Path(top)).read_options()).get("refit") == "all":
                    self.notes.append(f"{top} was trained on all rows, and has no test")
                else:
                    self._loose[Path(top)], count = options, count + 1
            elif "study.json" in files:
                studies.append(Path(top))
            elif "journal.log" not in files:  # which marks the trials of a search
                count += sum(
                    self._add_found(Path(top, name)) for name in sorted(files) if name.endswith(".pth")
                )
                continue
            folders.clear()
        if not count:  # then the studies are what the user means
            return sum(self._add(study / "runs") for study in studies)
        self.notes += [f"{study} is a study: name it to include it" for study in studies]
        return count

    def _add_found(self, file: Path) -> bool:
        try:
            if _CACHE.search(file.name):
                raise RunError(f"{file} is a cache of RecBole's")
            old = read_checkpoint(file)
        except RunError as reason:
            self.notes.append(str(reason))
            return False
        try:
            self._checkpoints[file] = options_of(file, old, self._classes, self._flags)
        except RunError as error:
            record = RunRecord(old.model, {}, old.config["dataset"], old.config["seed"], None, str(error))
            self._unopened.append(Earlier(record))
        return True

    def _newest(self) -> dict[Path, Options]:
        """Of checkpoints with the same options, the latest counts."""
        latest: dict[str, Path] = {}
        for file in sorted(self._checkpoints, key=_saved_at, reverse=True):
            options = self._checkpoints[file]
            if (later := latest.setdefault(short_hash(options.dataset, cache_key(options)), file)) != file:
                self.notes.append(f"{file} has the same options as {later.name}, which is newer and counts")
        return {file: options for file, options in self._checkpoints.items() if file in latest.values()}

    def _placed(self, options: dict[Path, Values]) -> list[Earlier]:
        """Runs of one model are told apart by the options in which they differ.

        A run goes to the table of an earlier one with its fingerprint, and else to that of its dataset.
        """
        tables = {_fingerprint(run.record.folder): run.record.dataset for run in self.runs}
        rows: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path, own in options.items():
            name, fingerprint = Path(own["dataset"]).name, _fingerprint(path)
            rows[tables.setdefault(fingerprint, name) if fingerprint else name, _series(own)].append(path)
        runs = []
        for (dataset, series), paths in rows.items():
            alike = [_settings(options[path]) for path in paths]
            # An option that is off equals one that an earlier release lacked.
            keys = dict.fromkeys(key for own in alike for key in own)
            differing = [
                k for k in keys if any((o.get(k) or None) != (alike[0].get(k) or None) for o in alike)
            ]
            row = []
            for path, own in zip(paths, alike, strict=True):
                old = self._checkpoints.get(path)
                varied = {key: own.get(key) for key in differing}
                record = RunRecord(series, varied, dataset, options[path]["seed"], None if old else path)
                row.append(Earlier(record, path, old) if old else Earlier(record))
            runs += sorted(row, key=lambda run: (_order(run.record.varied), run.record.seed))
        return runs


def _saved_at(file: Path) -> float:
    """RecBole puts the time in the name, which unlike the file's own survives a copy."""
    with suppress(ValueError):
        return datetime.strptime(file.stem[-20:], "%b-%d-%Y_%H-%M-%S").timestamp()
    return file.stat().st_mtime


def _series(options: Values) -> str:
    """A preset's name stands for the many options that it sets."""
    return ", ".join(filter(None, [options["model"], options.get("preset")]))


def _order(varied: Values) -> list[tuple[float, str]]:
    return [(value, "") if isinstance(value, int | float) else (0, str(value)) for value in varied.values()]


def _settings(options: Values) -> Values:
    """Those that can tell two rows apart."""
    shared = keys_of(MachineOptions, DataFiles, EvaluationOptions) - {"valid_metric"} | {"seed"}
    return dotted({key: value for key, value in options.items() if key not in shared})


def _fingerprint(path: Path | None) -> str | None:
    folder = path and RunFolder(path)
    return folder.read_result()["fingerprint"] if folder and folder.result_file.exists() else None
