"""What a protocol decides, and the steps that both share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.evaluator import DataStruct
from recbole.utils import init_seed
from scipy.sparse import csr_array

from recbole_sancf.bridge.config import overlaid, to_config
from recbole_sancf.bridge.failures import explaining_data_errors
from recbole_sancf.bridge.own import is_users_own
from recbole_sancf.bridge.repairs import with_dok_update
from recbole_sancf.data.catalog import Source, find_source
from recbole_sancf.data.columns import NEGATIVES
from recbole_sancf.data.frames import Frames, id_types
from recbole_sancf.data.publishers import Publisher
from recbole_sancf.data.snapshot import READER, Data, Snapshot, StoredDataset
from recbole_sancf.data.split import Splits, describe_split
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.lists import Lists
from recbole_sancf.models.recbole_fixes import require_room
from recbole_sancf.options.properties import data_keys, read_properties
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.training.checkpoint import ModelState, State
from recbole_sancf.training.trainer import ResumableTrainer

CHANGED = "{name} has changed since this run read it (its fingerprint differs)"
_USUAL_SAMPLE = read_properties("protocol", "paper")["eval_args"]["mode"]["test"]
Rules = Iterator[tuple[object, str, str]]  # whether some options change nothing, their names, and why
Tested = tuple[dict[str, float], DataStruct]  # the metrics, and what they were computed from


class Protocol(ABC):
    """How a run with these options gets its data, its trainer and its test."""

    replaces_dicts: bool  # whether a dict of options replaces its default whole
    runs_any_model: bool  # or only general recommenders
    is_corrected: bool

    def __init__(self, options: Options) -> None:
        self.options = options

    @staticmethod
    @abstractmethod
    def defaults(protocol: str, dataset: str, model: type) -> tuple[Values, Values]:
        """Those of the protocol and the dataset, and what else is known about that dataset."""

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
    def sampled_candidates(self, data: Data, checkpoint: State | None = None) -> csr_array | None:
        """The pairs that the test ranks, as users x items. None where it ranks all items."""

    @abstractmethod
    def _read(self, source: Source, scratch: Path, reader: int) -> tuple[Dataset, Config]: ...

    @abstractmethod
    def _split(self, dataset: Dataset, config: Config) -> tuple[list[Dataset], tuple[Any, ...]]:
        """The three parts, and any loaders."""

    @property
    def about_dataset(self) -> Values:
        return self.defaults(self.options.protocol, self.options.dataset, self.options.model_class)[1]

    def data_key(self) -> list[Any]:
        """Runs that agree in this have the same data."""
        keys = (*data_keys(), "data_path", "holds_out_validation")
        return [*map(self.options.get, keys), self.options.refit == "all"]

    def load(self, frames: Frames | None = None, keep_in: Path | None = None, reader: int = READER) -> Data:
        """Reads, filters and splits the user's data. `keep_in` is for files that have to be converted."""
        init_seed(self.options.seed, self.options.reproducibility)
        with TemporaryDirectory() as temporary:
            scratch = keep_in or Path(temporary)
            publisher = Publisher(**self.about_dataset.get("publisher", {}))
            source = find_source(self.options, frames or {}, scratch, publisher)
            stamps = {str(file.absolute()): _stamp(file) for file in source.files}
            with explaining_data_errors(self.options, source.name):
                data = self._data(source.name, stamps, *self._read(source, scratch, reader))
        return replace(data, id_types=id_types(self.options, frames or {}))

    def restore(self, snapshot: Snapshot, kept_in: Path) -> Data:
        """A run's own copy of its data."""
        config = to_config(self.options)
        dataset = StoredDataset(config, snapshot["packed"])
        return self._data(snapshot["name"], snapshot["stamps"], dataset, config)

    def change_since(self, snapshot: Snapshot, frames: Frames | None = None) -> str | None:
        """Says so if the source now gives other data. A source that is gone has not changed."""
        stamps = {Path(name): stamp for name, stamp in snapshot["stamps"].items()}
        is_present = all(map(Path.is_file, stamps))
        touched = [str(file) for file in stamps if is_present and _stamp(file) != stamps[file]]
        if not frames and not touched:
            return None
        with suppress(RunError):
            if self.load(frames, reader=snapshot.get("reader", 1)).digest() == snapshot["fingerprint"]:
                return None
        return CHANGED.format(name=" or ".join(touched) or snapshot["name"])

    def model(self, data: Data, config: Config | None = None) -> ModelState:
        """With its first weights."""
        init_seed(self.options.seed, self.options.reproducibility)
        model_class = self.model_class(self.options.model_class)
        require_room(model_class, data.splits.train.item_num)
        train = data.splits.refitted(self.options.refit).train
        start = perf_counter()
        with with_dok_update() if is_users_own(model_class) else nullcontext():
            model = model_class(config or to_config(self.options), train)
        return ModelState(model.to(self.options.device), perf_counter() - start)

    def stored_model(self, data: Data, checkpoint: State) -> torch.nn.Module:
        state = self.model(data, self._with_solution(checkpoint))
        state.load(checkpoint, self.options.device)
        return state.model

    def _with_solution(self, checkpoint: State) -> Config:
        return overlaid(to_config(self.options), {"stored_solution": checkpoint.get("solution")})

    def review(self, data: Data, model: torch.nn.Module) -> Values:
        """What the result says of another tool's lists."""
        if not isinstance(model, Lists):
            return {}
        return {"lists": model.review(data.splits, self.sampled_candidates(data), max(self.options.topk))}

    def describe(self, splits: Splits) -> str:
        """The protocol's name, and the evaluation that is in force after the user's options."""
        options, args = self.options, self.options.eval_args
        if options.refit == "all":
            return f"{options.protocol} (trained on all rows, without a test)"
        mode = args["mode"]["test"]
        kind = "fixed" if self.is_corrected or options.fixed_negatives else "redrawn"
        drawn = f"{mode[3:]} {kind} negatives" + " by popularity" * mode.startswith("pop")
        sampled = drawn if splits.given_negatives() is None else "given negatives"
        candidates = {"full": "all items", "labeled": "labelled rows"}.get(mode, sampled)
        is_changed = (
            self.defaults(options.protocol, options.dataset, options.model_class)[0].get("eval_args", args)
            != args
        )
        refit = ", refitted with the validation rows" * bool(options.refit)
        name = options.protocol + ", changed by your options" * is_changed
        return f"{name} ({describe_split(options)}, {candidates}{refit})"

    def _data(self, name: str, stamps: dict[str, list[int]], dataset: Dataset, config: Config) -> Data:
        parts, loaders = self._split(dataset, config)
        splits = Splits(*parts)
        if not len(splits.train) or not (len(splits.test) or self.options.refit == "all"):
            raise RunError(f"the split of {name} leaves no rows to {'test' if splits.train else 'train'} on")
        for phase, mode in self.options.eval_args["mode"].items():
            if mode not in ("full", _USUAL_SAMPLE) and splits.listed_negatives(phase) is not None:
                raise RunError(
                    f"the {phase} rows list their negatives, so eval_args.mode={mode} would have no effect: "
                    f"--unload_col.inter={NEGATIVES} has a new run draw negatives in their place"
                )
        return Data(name, stamps, dataset, splits, config, loaders)


def _stamp(file: Path) -> list[int]:
    if not file.is_file():
        raise RunError(f"there is no file {file}")
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
