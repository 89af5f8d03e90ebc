"""The files of one study."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from recbole_sancf.errors import RunError
from recbole_sancf.files import as_path, take_lock, write_text
from recbole_sancf.folder import FORMAT_VERSION, Shape, check_format, read_json
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.study.request import Settings


class _Run(Shape, extra="forbid"):
    series: str
    varied: dict
    dataset: str
    seed: int
    folder: str | None
    error: str | None
    trials: int | None
    tuned: dict


class _Index(Shape):
    own: list[str]
    figures: list[str]
    settings: dict
    runs: list[_Run]


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.given, self.path = path, as_path("output_dir", path).absolute()
        self.index_file = self.path / "study.json"
        self.runs = self.path / "runs"
        self.searches = self.path / "searches"
        self.rankings = self.path / "rankings"  # of runs that were tested again, wherever they lie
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

    def write(self, records: list[RunRecord], settings: Settings) -> None:
        """Runs inside the folder are named relative to it, so that it can move."""
        stored = [field.name for field in fields(RunRecord) if field.repr]
        runs = [
            {key: getattr(r, key) for key in stored} | {"folder": r.folder_from(self.path)} for r in records
        ]
        self._update(settings=settings.model_dump(include={"reference", "both_rankings"}), runs=runs)

    def read(self) -> tuple[list[RunRecord], dict[str, Any]]:
        index = self._index()
        records = [RunRecord(**run) for run in index["runs"]]
        records = [replace(run, folder=run.folder and self.path / run.folder) for run in records]
        return records, index["settings"]

    def keep_figures(self, paths: list[Path]) -> None:
        """Removes those of an earlier table, which would mislead."""
        names = [path.name for path in paths]
        for stale in set(self._index()["figures"]) - set(names):
            (self.path / "figures" / Path(stale).name).unlink(missing_ok=True)
        self._update(figures=names)

    def _index(self) -> dict[str, Any]:
        empty = {"format_version": FORMAT_VERSION, "own": [], "figures": [], "settings": {}, "runs": []}
        index = read_json(self.index_file) if self.index_file.exists() else empty
        check_format(self.index_file, index.get("format_version", FORMAT_VERSION))
        return _Index.require(index, self.index_file)

    def _update(self, **changes: Any) -> None:
        write_text(self.index_file, json.dumps(self._index() | changes, indent=1))
