"""The files of one run."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import pandas as pd
import torch
import yaml
from recbole.config import Config

from recbole_sancf.errors import RunError

FORMAT_VERSION = 1
# A spreadsheet runs a cell that starts with one of these. The apostrophe is here to keep escaping reversible.
_FORMULA_START = r"^(?=[=+\-@\t\r'])"


class RunFolder:
    def __init__(self, config: Config) -> None:
        stamp = f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        name = f"{config['model']}-{Path(config['dataset']).name}-{stamp}"
        self.path = Path(config["output_dir"] or Path(config["checkpoint_dir"], name)).expanduser()
        self.config_file = self.path / "config.yaml"
        self.log_file = self.path / "train.log"
        self.checkpoint_file = self.path / "checkpoint.pth"
        self.stock_checkpoint_file = self.path / "recbole.pth"
        self.result_file = self.path / "result.json"
        self.per_user_file = self.path / "per_user.csv"
        self.tensorboard_dir = self.path / "tensorboard"
        for entry in vars(self).values():
            if entry != self.path and entry.exists():
                raise RunError(f"{self.path} already holds {entry.name}: choose another output_dir")
        self.created, self.is_new = False, not self.path.exists()

    def close(self) -> None:
        """A run that ends before its first checkpoint has nothing to keep, and must not block a retry."""
        if self.created and not self.checkpoint_file.exists():
            shutil.rmtree(self.tensorboard_dir, ignore_errors=True)
            for file in (self.config_file, self.log_file):
                file.unlink(missing_ok=True)
            if self.is_new:
                with suppress(OSError):  # not empty
                    self.path.rmdir()

    def create(self, options: dict[str, Any]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        with self.config_file.open("x", encoding="utf-8") as file:  # of two runs at once, one fails here
            self.created = True
            yaml.safe_dump(options, file, sort_keys=False, allow_unicode=True)

    def save_checkpoint(self, **contents: Any) -> None:
        with _replacing(self.checkpoint_file) as file:
            torch.save({"format_version": FORMAT_VERSION, **contents}, file)

    def save_result(self, result: dict[str, Any]) -> None:
        with _replacing(self.result_file) as file:
            file.write(json.dumps(result, indent=2).encode())

    def save_per_user(self, table: pd.DataFrame) -> None:
        ids = {
            name: table[name].str.replace(_FORMULA_START, "'", regex=True) for name in ("user_id", "item_id")
        }
        with _replacing(self.per_user_file) as file:
            table.assign(**ids).to_csv(file, index=False)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file whole or not at all."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
