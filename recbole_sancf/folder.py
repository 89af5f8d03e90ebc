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

from recbole_sancf.errors import RunError
from recbole_sancf.files import PARTIAL_SUFFIX, replacing, take_lock, write_text
from recbole_sancf.migrations import FILE_ORDER, predates_time_ties
from recbole_sancf.options.schema import Options
from recbole_sancf.yaml_files import load_stored

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser()
        self.config_file = self.path / "config.yaml"
        self.log_file = self.path / "train.log"
        self.data_file = self.path / "data.pth"
        self.checkpoint_file = self.path / "checkpoint.pth"
        self.stock_checkpoint_file = self.path / "recbole.pth"
        self.result_file = self.path / "result.json"
        self.per_user_file = self.path / "per_user.csv"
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
            raise RunError(f"{self.config_file} is damaged: {error}") from error
        if not isinstance(options, dict) or not {"model", "dataset", "protocol", "eval_args"} <= set(options):
            raise RunError(f"{self.config_file} is damaged, or is not the configuration of a run")
        return options | (FILE_ORDER if predates_time_ties(options) else {})

    def save_result(self, result: dict[str, Any]) -> None:
        write_text(self.result_file, json.dumps(result, indent=2))

    def read_result(self) -> dict[str, Any]:
        if not self.result_file.exists():
            raise RunError(f"the run in {self.path} is not finished: continue it with --resume={self.path}")
        return read_json(self.result_file)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise RunError(f"{path} is damaged: {error}") from error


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
    return contents


def check_format(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise RunError(f"{path} has format {version}, and this release reads {FORMAT_VERSION}: upgrade it")
