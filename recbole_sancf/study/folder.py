"""The files of one study."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from recbole_sancf.errors import RunError
from recbole_sancf.files import take_lock, write_text
from recbole_sancf.folder import read_json
from recbole_sancf.reporting.entries import Entry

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
    def opened(self, outputs: Iterable[str]) -> Iterator[None]:
        """`outputs` will be overwritten, so any that exist must be a study's own."""
        names = {*outputs, self.scratch.name}
        for name in sorted(names - set(self._index()["own"])):
            if (self.path / name).exists():
                raise RunError(f"{self.given} holds {name}, which no study wrote: choose another output_dir")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = take_lock(self.path / ".study.lock", f"{self.given} is in use by another study")
        try:
            self._update(own=sorted({*self._index()["own"], *names}))
            self.scratch.mkdir(exist_ok=True)
            yield
            shutil.rmtree(self.scratch, ignore_errors=True)  # after an interruption, a cluster may need it
        except KeyboardInterrupt as interruption:
            interruption.add_note("the same command continues the study")
            raise
        finally:
            with suppress(OSError, RunError):
                self._update(own=[name for name in self._index()["own"] if (self.path / name).exists()])
            with suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()

    def write(self, entries: list[Entry], settings: dict[str, Any]) -> None:
        """Runs inside the folder are named relative to it, so that it can move."""
        self._update(
            settings=settings, runs=[asdict(e) | {"folder": e.folder_from(self.path)} for e in entries]
        )

    def read(self) -> tuple[list[Entry], dict[str, Any]]:
        index = self._index()
        entries = [Entry(**run) for run in index["runs"]]
        return [replace(e, folder=e.folder and self.path / e.folder) for e in entries], index["settings"]

    def keep_figures(self, paths: list[Path]) -> None:
        """Removes those of an earlier table, which would mislead."""
        names = [path.name for path in paths]
        for stale in set(self._index()["figures"]) - set(names):
            (self.path / "figures" / Path(stale).name).unlink(missing_ok=True)
        self._update(figures=names)

    def _index(self) -> dict[str, Any]:
        empty = {"format_version": FORMAT_VERSION, "own": [], "figures": [], "settings": {}, "runs": []}
        index = read_json(self.index_file) if self.index_file.exists() else empty
        if (
            isinstance(index, dict)
            and (version := index.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION
        ):
            raise RunError(
                f"{self.index_file} has format {version}, and this release reads {FORMAT_VERSION}: upgrade it"
            )
        if not isinstance(index, dict) or index.keys() != empty.keys():
            raise RunError(f"{self.index_file} is damaged, or is not the index of a study")
        return index

    def _update(self, **changes: Any) -> None:
        write_text(self.index_file, json.dumps(self._index() | changes, indent=1))
