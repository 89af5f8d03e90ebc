"""The files of one study."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import filelock

from recbole_sancf.errors import RunError
from recbole_sancf.files import write_text
from recbole_sancf.reporting.entries import Entry
from recbole_sancf.reporting.writing import OUTPUTS

FORMAT_VERSION = 1


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.given, self.path = path, path.expanduser().absolute()
        self.index_file = self.path / "study.json"
        self.runs = self.path / "runs"
        self.searches = self.path / "searches"
        self.rankings = self.path / "rankings"
        self.scratch = self.path / ".scratch"

    @contextmanager
    def opened(self) -> Iterator[None]:
        if self.index_file.exists():
            self.read()
        else:
            for name in (*OUTPUTS, "best.yaml", "trials.csv", "config.yaml", self.scratch.name):
                if (self.path / name).exists():
                    raise RunError(f"{self.given} holds {name}, but no study: choose another output_dir")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".study.lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise RunError(f"{self.given} is in use by another study") from error
        try:
            if not self.index_file.exists():
                self.write([], {})
            self.scratch.mkdir(exist_ok=True)
            yield
            shutil.rmtree(
                self.scratch, ignore_errors=True
            )  # after an interruption, a cluster may still use it
        except KeyboardInterrupt as interruption:
            interruption.add_note("the same command continues the study")
            raise
        finally:
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()

    def write(self, entries: list[Entry], settings: dict[str, Any]) -> None:
        """Runs inside the folder are named relative to it, so that it can move."""
        runs = [asdict(entry) | {"folder": entry.folder_from(self.path)} for entry in entries]
        index = {"format_version": FORMAT_VERSION, "settings": settings, "runs": runs}
        write_text(self.index_file, json.dumps(index, indent=1))

    def read(self) -> tuple[list[Entry], dict[str, Any]]:
        try:
            index = json.loads(self.index_file.read_bytes())
            version = index["format_version"]
            if version == FORMAT_VERSION:
                entries = [Entry(**run) for run in index["runs"]]
                return [replace(e, folder=e.folder and self.path / e.folder) for e in entries], index[
                    "settings"
                ]
        except (ValueError, LookupError, TypeError) as error:
            raise RunError(f"{self.index_file} is damaged, or is not the index of a study") from error
        raise RunError(
            f"{self.index_file} has format {version}, and this release reads {FORMAT_VERSION}: upgrade it"
        )
