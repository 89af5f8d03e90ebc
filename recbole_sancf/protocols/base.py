"""What a protocol must say, and what both do alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.evaluator import DataStruct
from recbole.utils import init_seed

from recbole_sancf.bridge.config import to_config
from recbole_sancf.data.publishers import Publisher
from recbole_sancf.data.snapshot import READER, Data, Snapshot, StoredDataset
from recbole_sancf.data.sources import Source, find_source
from recbole_sancf.data.split import Splits
from recbole_sancf.errors import RunError
from recbole_sancf.options.properties import data_keys
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.training.checkpoint import ModelState, State
from recbole_sancf.training.trainer import ResumableTrainer

CHANGED = "{name} has changed since this run read it (its fingerprint differs)"
Rules = Iterator[tuple[object, str, str]]  # whether some options change nothing, their names, and why
Tested = tuple[dict[str, float], DataStruct]  # the metrics, and what they were computed from


class Protocol(ABC):
    """How a run with these options gets its data, its trainer and its test."""

    replaces_dicts: bool  # whether a dict of options replaces its default whole
    negatives: str  # how it draws those of the evaluation, in a word
    runs_any_model: bool  # or only general recommenders

    def __init__(self, options: Options) -> None:
        self.options = options

    @staticmethod
    def defaults(protocol: str, dataset: str) -> tuple[Values, Values]:
        """Those of the protocol and the dataset, and what else is known about that dataset."""
        return {}, {}

    @staticmethod
    def model_class(model: type) -> type:
        """The class that runs, for the one that the user names."""
        return model

    @abstractmethod
    def check(self, config: Config) -> None:
        """Refuses the options that it cannot run with."""

    @abstractmethod
    def idle_options(self, config: Config) -> Rules: ...

    @abstractmethod
    def trainer(self, data: Data, config: Config | None = None) -> ResumableTrainer:
        """It writes to the run folder that `checkpoint_dir` names."""

    @abstractmethod
    def test(self, data: Data, checkpoint: State) -> Tested: ...

    @abstractmethod
    def _read(self, source: Source, scratch: Path, reader: int) -> tuple[Dataset, Config]: ...

    @abstractmethod
    def _split(self, dataset: Dataset, config: Config) -> tuple[list[Dataset], tuple[Any, ...]]:
        """The three parts, and any loaders."""

    @property
    def about_dataset(self) -> Values:
        return self.defaults(self.options.protocol, self.options.dataset)[1]

    def data_key(self) -> list[Any]:
        """Runs that agree in this have the same data."""
        return [self.options.get(key) for key in (*data_keys(), "data_path", "holds_out_validation")]

    def load(
        self, frame: pd.DataFrame | None = None, keep_in: Path | None = None, reader: int = READER
    ) -> Data:
        """Reads, filters and splits the user's data. `keep_in` is for files that have to be converted."""
        init_seed(self.options.seed, self.options.reproducibility)
        with TemporaryDirectory() as temporary:
            scratch, publisher = (
                keep_in or Path(temporary),
                Publisher(**self.about_dataset.get("publisher", {})),
            )
            source = find_source(self.options, frame, scratch, publisher)
            stamps = {str(file.absolute()): _stamp(file) for file in source.files}
            with explaining_errors(source.name):
                return self._data(source.name, stamps, *self._read(source, scratch, reader))

    def restore(self, snapshot: Snapshot, kept_in: Path) -> Data:
        """A run's own copy of its data."""
        config = to_config(self.options)
        return self._data(
            snapshot["name"], snapshot["stamps"], StoredDataset(config, snapshot["packed"]), config
        )

    def change_since(self, snapshot: Snapshot, frame: pd.DataFrame | None = None) -> str | None:
        """Says so if the source now gives other data. A source that is gone has not changed."""
        stamps = {Path(name): stamp for name, stamp in snapshot["stamps"].items()}
        is_touched = all(map(Path.is_file, stamps)) and any(_stamp(file) != stamps[file] for file in stamps)
        if frame is None and not is_touched:
            return None
        with suppress(RunError):
            if self.load(frame, reader=snapshot.get("reader", 1)).digest() == snapshot["fingerprint"]:
                return None
        return CHANGED.format_map(snapshot)

    def model(self, data: Data, config: Config | None = None) -> ModelState:
        """With its first weights."""
        init_seed(self.options.seed, self.options.reproducibility)
        model = self.model_class(self.options.model_class)(
            config or to_config(self.options), data.splits.train
        )
        return ModelState(model.to(self.options.device))

    def describe(self) -> str:
        """The protocol's name, and the evaluation that is in force after the user's options."""
        options, args = self.options, self.options.eval_args
        mode = args["mode"]["test"]
        drawn = f"{mode[3:]} {self.negatives} negatives" + " by popularity" * mode.startswith("pop")
        sampled = "given negatives" if options.negatives_path else drawn
        candidates = {"full": "all items", "labeled": "labelled rows"}.get(mode, sampled)
        is_changed = self.defaults(options.protocol, options.dataset)[0].get("eval_args", args) != args
        name = options.protocol + ", changed by your options" * is_changed
        return f"{name} ({_describe_split(options)}, {candidates})"

    def _data(self, name: str, stamps: dict[str, list[int]], dataset: Dataset, config: Config) -> Data:
        parts, loaders = self._split(dataset, config)
        splits = Splits(*parts)
        if not len(splits.train) or not len(splits.test):
            raise RunError(f"the split of {name} leaves no rows to {'test' if splits.train else 'train'} on")
        return Data(name, stamps, dataset, splits, config, loaders)


def _describe_split(options: Options) -> str:
    if options.is_presplit:
        return "given split"
    split: Any = options.eval_args["split"]
    [(method, parts)], order = split.items(), "by time" if options.splits_by_time else "at random"
    if method == "LS":
        return f"leave one out {order}"
    shares = ":".join(map(str, parts))
    if method == "TS":
        return f"{shares} split with one test date for all users and each user's validation {order}"
    return f"{shares} split of {'all rows' if options.splits_globally else 'each user'} {order}"


def _stamp(file: Path) -> list[int]:
    if not file.is_file():
        raise RunError(f"there is no file {file}")
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    """RecBole reports bad data with plain exceptions that seldom name the dataset."""
    try:
        yield
    except RunError:
        raise
    except (ValueError, LookupError, NotImplementedError, OSError) as error:
        raise RunError(f"cannot use {name}: {type(error).__name__}: {error}") from error
