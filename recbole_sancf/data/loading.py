"""Gets a run its data: from the user's source, or from the run's own copy."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from recbole.data import create_dataset, data_preparation
from recbole.data.dataloader import AbstractDataLoader
from recbole.data.dataset import Dataset
from recbole.utils import init_seed

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.dataset import ExactDataset
from recbole_sancf.data.given import GivenSplits
from recbole_sancf.data.sources import find_source
from recbole_sancf.data.splits import Splits
from recbole_sancf.data.stock import downloads_itself, stock_dataset
from recbole_sancf.data.stored import StoredDataset, pack
from recbole_sancf.errors import RunError

_READER = 2  # the first kept dislikes, and tested users without a training row


@dataclass(frozen=True)
class Data:
    name: str
    stamps: dict[str, list[int]]  # of the files that were read
    dataset: Dataset
    splits: Splits
    stock_loaders: tuple[AbstractDataLoader, ...]  # under the `recbole` protocol

    def digest(self) -> str:
        """The fingerprint, widened to every field that was read."""
        digest, train = hashlib.sha256(self.splits.fingerprint().encode()), self.splits.train
        features = [getattr(train, name) for name in train.feat_name_list[1:]]
        for table in [*(part.inter_feat for part in self.splits), *features]:
            for field in table:
                digest.update(table[field].contiguous().numpy())
        return digest.hexdigest()

    def record(self) -> dict[str, Any]:
        """What `stored_data` and `has_changed` need later."""
        return {
            "name": self.name,
            "reader": _READER,
            "stamps": self.stamps,
            "fingerprint": self.digest(),
            "packed": pack(self.splits),
        }


def read_data(
    config: RunConfig,
    frame: pd.DataFrame | None = None,
    atomic_dir: Path | None = None,
    reader: int = _READER,
) -> Data:
    """Under the `recbole` protocol, any atomic files that have to be made are kept in `atomic_dir`."""
    init_seed(config["seed"], config["reproducibility"])
    if frame is None and downloads_itself(config):
        with _explaining_errors(f"dataset {config['dataset']}"):
            return _split(config, create_dataset(config), config["data_path"], {})
    with TemporaryDirectory() as temporary:
        is_stock = config["protocol"] == "recbole"
        scratch = atomic_dir if is_stock and atomic_dir else Path(temporary)
        source = find_source(config, frame, scratch)
        stamps = {str(file.absolute()): _stamp(file) for file in source.files}
        with _explaining_errors(source.name):
            exact = GivenSplits if config.has_given_split else ExactDataset
            dataset = (
                stock_dataset(config, source, scratch) if is_stock else exact(config, source, reader == 1)
            )
            return _split(config, dataset, source.name, stamps)


def stored_data(config: RunConfig, record: dict[str, Any], atomic_dir: Path) -> Data:
    if record["packed"]:
        return _split(config, StoredDataset(config, record["packed"]), record["name"], record["stamps"])
    if atomic_dir.is_dir():
        config["data_path"] = str(atomic_dir)
        init_seed(config["seed"], config["reproducibility"])
        data = _split(config, create_dataset(config), record["name"], record["stamps"])
    else:
        data = read_data(config)
    if data.digest() != record["fingerprint"]:
        raise RunError(describe_change(record))
    return data


def has_changed(config: RunConfig, record: dict[str, Any], frame: pd.DataFrame | None = None) -> bool:
    """Whether the source now gives other data. A source that is gone has not changed."""
    stamps = {Path(name): stamp for name, stamp in record["stamps"].items()}
    is_touched = all(map(Path.is_file, stamps)) and any(_stamp(file) != stamps[file] for file in stamps)
    if frame is None and not is_touched:
        return False
    try:
        data = read_data(config, frame, reader=record.get("reader", 1))
    except RunError:
        return True
    return data.digest() != record["fingerprint"]


def describe_change(record: dict[str, Any]) -> str:
    return f"{record['name']} has changed since this run read it (its fingerprint differs)"


def _stamp(file: Path) -> list[int]:
    if not file.is_file():
        raise RunError(f"there is no file {file}")
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _split(config: RunConfig, dataset: Dataset, name: str, stamps: dict[str, list[int]]) -> Data:
    loaders = data_preparation(config, dataset) if config["protocol"] == "recbole" else ()
    splits = Splits(*([loader._dataset for loader in loaders] or dataset.build()))
    if not len(splits.train) or not len(splits.test):
        raise RunError(f"the split of {name} leaves no rows to {'test' if splits.train else 'train'} on")
    return Data(name, stamps, dataset, splits, loaders)


@contextmanager
def _explaining_errors(name: str) -> Iterator[None]:
    """RecBole reports bad data with plain exceptions that seldom name the dataset."""
    try:
        yield
    except RunError:
        raise
    except (ValueError, LookupError, NotImplementedError, OSError) as error:
        raise RunError(f"cannot use {name}: {type(error).__name__}: {error}") from error
