"""The files of one run."""

import io
import json
import pickle
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch
import yaml
from pydantic import BaseModel, ValidationError

from recbole_sancf.errors import RunError
from recbole_sancf.files import PARTIAL_SUFFIX, as_path, replacing, take_lock, write_text
from recbole_sancf.migrations import FILE_ORDER, predates_time_ties
from recbole_sancf.options.schema import Options
from recbole_sancf.options.types import EvalArgs
from recbole_sancf.yaml_files import load_stored

FORMAT_VERSION = 1
RESTORE = "Restore it from a copy, or train again in another folder"


class Shape(BaseModel, defer_build=True):
    """Of a stored file, which may hold more."""

    @classmethod
    def require(cls, contents: Any, path: Path) -> Any:
        try:
            cls.model_validate(contents)
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"][:1]))
            problem = f"its {where} is missing or wrong" if where else "it holds something else"
            raise RunError(f"{path} is damaged: {problem}. {RESTORE}") from error
        return contents


# What is read from a run's files without being checked as an option.
class _StoredOptions(Shape):
    model: str
    dataset: str
    protocol: str
    seed: int
    eval_args: EvalArgs
    metrics: list[str]
    topk: list[int]
    valid_metric: str
    metric_decimal_place: int
    seq_separator: str


class Scored(Shape):
    test_result: dict[str, float]


class _Result(Scored):
    model: str
    dataset: str
    protocol: str
    evaluation: str
    preset: str | None
    best_epoch: int
    best_valid_score: float | None
    valid_score_bigger: bool
    best_valid_result: dict[str, float] | None
    counts: dict[str, int]
    fingerprint: str
    parameters: int
    device: str
    threads: int
    seconds: dict[str, float | list[float]]
    versions: dict[str, str]
    history: list[dict]


_TENSOR_KEYS = {"checkpoint.pth": {"state_dict", "progress", "training"}, "data.pth": {"stamps", "packed"}}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = as_path("output_dir", path)
        self.config_file = self.path / "config.yaml"
        self.log_file = self.path / "train.log"
        self.data_file = self.path / "data.pth"
        self.checkpoint_file = self.path / "checkpoint.pth"
        self.stock_checkpoint_file = self.path / "recbole.pth"
        self.result_file = self.path / "result.json"
        self.per_user_file = self.path / "per_user.csv"
        self.per_pair_file = self.path / "per_pair.parquet"
        self.tensorboard_dir = self.path / "tensorboard"
        self.atomic_dir = self.path / "atomic"
        self.before_refit_dir = self.path / "before-refit"

    @classmethod
    def for_new_run(cls, options: Options) -> "RunFolder":
        stamp = f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        name = f"{options.model_class.__name__}-{options.dataset_name}-{stamp}"
        return cls(Path(options.output_dir or Path(options.checkpoint_dir, name)))

    @property
    def entries(self) -> list[Path]:
        return [entry for entry in vars(self).values() if entry != self.path]

    @contextmanager
    def created(self, options: dict[str, Any]) -> Iterator[None]:
        """A run that fails before its first checkpoint has nothing to keep, and must not block a retry."""
        self._refuse_another_run()
        new_folders = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with self.locked():
                self._refuse_another_run()  # one may have come and gone since
                try:
                    with replacing(self.config_file) as file:
                        yaml.safe_dump(options, file, sort_keys=False, allow_unicode=True, encoding="utf-8")
                    yield
                except Exception:
                    if not self.checkpoint_file.exists():
                        for entry in filter(Path.exists, self.entries):
                            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
                    raise
        except Exception:
            for folder in new_folders:
                with suppress(OSError):  # not empty
                    folder.rmdir()
            raise

    def _refuse_another_run(self) -> None:
        for entry in filter(Path.exists, self.entries):
            unfinished = self.log_file.exists() and not self.result_file.exists()
            advice = f", or continue that run with --resume={self.path}" if unfinished else ""
            raise RunError(f"{self.path} already holds {entry.name}: choose another output_dir{advice}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = take_lock(self.path / ".lock", f"{self.path} is in use by another run")
        try:
            for name in [*(entry.name for entry in self.entries), f"{self.atomic_dir.name}/*"]:
                for partial in self.path.glob(f"{name}.*{PARTIAL_SUFFIX}"):  # what a killed run was writing
                    partial.unlink()
            yield
        finally:
            if self.result_file.exists() or not self.config_file.exists():  # nothing is left to guard
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
            lock.release()

    def read_options(self) -> dict[str, Any]:
        if not self.config_file.is_file():
            raise RunError(f"{self.path} is no run folder: it has no {self.config_file.name}")
        try:
            options = load_stored(self.config_file.read_bytes())
        except yaml.YAMLError as error:
            raise RunError(f"{self.config_file} is damaged: it is no YAML. {RESTORE}") from error
        _StoredOptions.require(options, self.config_file)
        return options | (FILE_ORDER if predates_time_ties(options) else {})

    def save_result(self, result: dict[str, Any]) -> None:
        write_text(self.result_file, json.dumps(result, indent=2))

    def read_result(self) -> dict[str, Any]:
        if not self.result_file.exists():
            raise RunError(f"the run in {self.path} is not finished: continue it with --resume={self.path}")
        return read_json(self.result_file, _Result)


def read_json(path: Path, shape: type[Shape] = Shape) -> dict[str, Any]:
    try:
        contents = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise RunError(f"{path} is damaged: it is no JSON. {RESTORE}") from error
    return shape.require(contents, path)


def save_tensors(path: Path, contents: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # torch would hide the cause of a failed write
    torch.save({"format_version": FORMAT_VERSION, **contents}, buffer)
    with replacing(path) as file:
        file.write(buffer.getbuffer())


def read_tensors(path: Path) -> dict[str, Any]:
    """Runs no code, whoever wrote the file."""
    try:
        with path.open("rb") as file:
            if ZipFile(file).testzip():  # torch skips the checksums
                raise BadZipFile
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
        version = contents["format_version"]
    except FileNotFoundError as error:
        raise RunError(f"{path.parent} has no {path.name}") from error
    except (BadZipFile, pickle.UnpicklingError, RuntimeError, LookupError, TypeError, ValueError) as error:
        raise RunError(f"{path} is damaged, or holds more than tensors and plain values") from error
    check_format(path, version)
    if not _TENSOR_KEYS.get(path.name, set()) <= contents.keys():
        raise RunError(f"{path} is damaged: it holds something else. {RESTORE}")
    return contents


def check_format(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise RunError(f"{path} has format {version}, and this release reads {FORMAT_VERSION}: upgrade it")
