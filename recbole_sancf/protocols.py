"""The two ways to run a model: with our corrections (`paper` and `full`), or as stock RecBole does."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataset import Dataset
from recbole.data.transform import construct_transform
from recbole.evaluator import DataStruct, metric_information
from recbole.trainer import Trainer
from recbole.utils import EvaluatorType, InputType, ModelType, get_flops, init_seed
from scipy.sparse import csr_array

from recbole_sancf.bridge.config import overlaid, to_config
from recbole_sancf.bridge.own import is_users_own, trainer_of
from recbole_sancf.bridge.repairs import with_dok_update
from recbole_sancf.data.atomic import stock_dataset
from recbole_sancf.data.catalog import Source, find_source
from recbole_sancf.data.columns import NEGATIVES
from recbole_sancf.data.dataset import CorrectedDataset
from recbole_sancf.data.frames import Frames, id_types
from recbole_sancf.data.presplit import PresplitDataset
from recbole_sancf.data.publishers import Publisher
from recbole_sancf.data.snapshot import READER, Data, Snapshot, StoredDataset
from recbole_sancf.data.split import Splits, describe_split
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.evaluator import Evaluator
from recbole_sancf.evaluation.lists import Lists
from recbole_sancf.evaluation.metrics import averages
from recbole_sancf.evaluation.scorer import scores_each_pair
from recbole_sancf.models.base import FittedModel
from recbole_sancf.models.recbole_fixes import FIXED, require_room
from recbole_sancf.options.parse import merge
from recbole_sancf.options.properties import data_keys, dataset_properties, read_properties
from recbole_sancf.options.schema import FRAME, DataFiles, Options, Values, keys_of
from recbole_sancf.pairs import pair_matrix
from recbole_sancf.training.batches import (
    refuse_stalling,
    require_negatives,
    training_batches,
    trains_on_pairs,
)
from recbole_sancf.training.checkpoint import ModelState, RandomState, State
from recbole_sancf.training.corrected import CorrectedTrainer
from recbole_sancf.training.trainer import Loaders, ResumableTrainer, fix_negatives

CHANGED = "{name} has changed since this run read it (its fingerprint differs)"
_USUAL_SAMPLE = read_properties("protocol", "paper")["eval_args"]["mode"]["test"]
Rules = Iterator[tuple[object, str, str]]  # whether some options change nothing, their names, and why
Tested = tuple[dict[str, float], DataStruct]  # the metrics, and what they were computed from
logger = logging.getLogger(__name__)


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
            with explaining_errors(source.name):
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
        is_touched = all(map(Path.is_file, stamps)) and any(_stamp(file) != stamps[file] for file in stamps)
        if not frames and not is_touched:
            return None
        with suppress(RunError):
            if self.load(frames, reader=snapshot.get("reader", 1)).digest() == snapshot["fingerprint"]:
                return None
        return CHANGED.format_map(snapshot)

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
                    f"--unload_col.inter={NEGATIVES} draws negatives in their place"
                )
        return Data(name, stamps, dataset, splits, config, loaders)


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


class Corrected(Protocol):
    """One split and one set of candidates for all models and seeds."""

    replaces_dicts, runs_any_model, is_corrected = False, False, True

    @staticmethod
    def defaults(protocol: str, dataset: str, model: type) -> tuple[Values, Values]:
        values, about = dataset_properties(dataset)
        if (mode := about.get("validation_by_pairs")) and scores_each_pair(model):
            values["eval_args"]["mode"]["valid"] = mode
        files = (read_properties("protocol", name) for name in ("paper", protocol))
        return merge(*files, values), about

    @staticmethod
    def model_class(model: type) -> type:
        return FIXED.get(model, model)

    def check(self, config: Config) -> None:
        model, modes = config["model"], self.options.eval_args["mode"].values()
        needs = {need for name in config["metrics"] for need in metric_information[name.lower()]}
        for applies, reason in [
            (config["eval_type"] != EvaluatorType.RANKING, "value metrics rank nothing"),
            (needs & {"rec.score", "data.label"}, "a metric asks for all scores or for labels"),
            ("labeled" in modes, "mode 'labeled' ranks nothing"),
            (config["repeatable"], "repeatable=True ranks items that a user already has"),
        ]:
            if applies:
                raise RunError(f"{reason}, so it needs --protocol=recbole")
        if not self.options.provenance.sources.stored:  # only a stored run's data can still hold dislikes
            require_negatives(config)
        if self.options.n_processes > 1:
            if not trains_on_pairs(config) or trainer_of(config.model_class) is not Trainer:
                raise RunError(f"{model} does not train on plain batches of pairs, so it needs nproc=1")
            if config["train_neg_sample_args"]["dynamic"]:
                raise RunError("train_neg_sample_args.dynamic needs nproc=1")

    def idle_options(self, config: Config) -> Rules:
        model, is_fitted_once = config["model"], config["MODEL_TYPE"] == ModelType.TRADITIONAL
        leak = "a repeated pair could be in training and in the test, so only protocol recbole keeps it"
        yield not self.options.rm_dup_inter, "rm_dup_inter", leak
        caches = "save_dataset dataset_save_path save_dataloaders dataloaders_save_path"
        yield True, caches, "each run reads the data afresh, so that no cache can go stale"
        is_in_memory = set(map(self.options.get, keys_of(DataFiles))) <= {FRAME, None}
        yield is_in_memory, "encoding field_separator layout escaped_quotes", "the dataset is a DataFrame"
        is_uniform = config["train_neg_sample_args"]["distribution"] != "popularity"
        yield is_uniform, "train_neg_sample_args.alpha", "it weighs only training negatives by popularity"
        yield trains_on_pairs(config), "worker", "batches are cut in this process"
        seed = "" if model in ("IALS", "Random", "SLIMElastic") else "seed"
        batching = "train_batch_size train_neg_sample_args shuffle"
        yield is_fitted_once, f"{batching} {seed}", f"{model} is not trained by epochs"

    def load(self, frames: Frames | None = None, keep_in: Path | None = None, reader: int = READER) -> Data:
        return super().load(frames, None, reader)  # a run needs to keep only its snapshot

    def trainer(self, data: Data, config: Config | None = None) -> ResumableTrainer:
        config, splits = config or to_config(self.options), data.splits
        in_use = splits.refitted(self.options.refit)
        evaluators = (Evaluator(self.options, in_use, "valid"), Evaluator(self.options, splits, "test"))
        state, train = self.model(data, config), in_use.train
        if isinstance(state.model, FittedModel):  # its one epoch changes nothing
            train = train.copy(train.inter_feat[:1])
        loaders = Loaders(training_batches(config, train), *evaluators)
        return CorrectedTrainer.for_model(config)(self.options, config, state, loaders, splits)

    def test(self, data: Data, checkpoint: State) -> Tested:
        model, evaluator = self.stored_model(data, checkpoint), Evaluator(self.options, data.splits, "test")
        self.review(data, model)
        collected = evaluator.collect(model, self.options.shows_progress)
        return averages(evaluator.config, collected), collected

    def sampled_candidates(self, data: Data, checkpoint: State | None = None) -> csr_array | None:
        candidates = Evaluator(self.options, data.splits, "test").candidates
        if candidates.sampled is None:
            return None
        rows, items = candidates.sampled.nonzero()
        return pair_matrix(data.splits.test, torch.tensor(np.stack([candidates.users[rows], items])))

    def _read(self, source: Source, scratch: Path, reader: int) -> tuple[Dataset, Config]:
        kind = PresplitDataset if self.options.is_presplit else CorrectedDataset
        dataset = kind(self.options, source, keeps_all=reader == 1)
        return dataset, dataset.config

    def _split(self, dataset: Dataset, config: Config) -> tuple[list[Dataset], tuple[Any, ...]]:
        return dataset.build(), ()


class Stock(Protocol):
    """RecBole's own data, loaders and evaluation, with the numbers of `run_recbole`."""

    replaces_dicts, runs_any_model, is_corrected = True, True, False

    @staticmethod
    def defaults(protocol: str, dataset: str, model: type) -> tuple[Values, Values]:
        return read_properties("protocol", protocol), {}

    def check(self, config: Config) -> None:
        options = self.options
        for applies, reason in [
            (options.learner.lower() == "sparse_adam", "RecBole's own sparse_adam fails on dense weights"),
            (options.test_path or options.negatives_path, "RecBole has no test_path or negatives_path"),
            (options.refit, "RecBole has no refit"),
            (options.n_processes > 1, "RecBole's loop trains in one process"),
            (
                "TS" in options.eval_args["split"] and not hasattr(Dataset, "time_based_split"),
                "RecBole has no TS split before 1.2.1",
            ),
        ]:
            if applies:
                raise RunError(f"{reason}, so this needs --protocol=paper or full")
        if options.splits_by_time and not options.loads(options.TIME_FIELD):
            raise RunError(f"ordering by time needs {options.TIME_FIELD!r} in load_col.inter")
        has_labels = options.threshold or options.loads(options.LABEL_FIELD)
        if "labeled" in options.eval_args["mode"].values():
            if config["eval_type"] == EvaluatorType.RANKING:
                raise RunError("mode 'labeled' ranks nothing, so give it --metrics=AUC --valid_metric=AUC")
            if not options.loads(field := next(iter(options.threshold or [options.LABEL_FIELD]))):
                raise RunError(f"mode 'labeled' needs its labels: add {field!r} to load_col.inter")
        for field in options.threshold or {}:
            if not options.loads(field):
                raise RunError(f"threshold needs {field!r} in load_col.inter")
        if config["MODEL_INPUT_TYPE"] == InputType.PAIRWISE or not has_labels:
            require_negatives(config)

    def idle_options(self, config: Config) -> Rules:
        samplers = [config[f"{phase}_neg_sample_args"] for phase in ("train", "valid", "test")]
        is_uniform = all(sampler["distribution"] != "popularity" for sampler in samplers)
        yield is_uniform, "train_neg_sample_args.alpha", "it weighs only negatives by popularity"
        yield not self.options.samples_test, "fixed_negatives", "the test draws no negatives"

    def data_key(self) -> list[Any]:
        return [*super().data_key(), self.options.seed, to_config(self.options)["MODEL_TYPE"]]

    def load(self, frames: Frames | None = None, keep_in: Path | None = None, reader: int = READER) -> Data:
        config = to_config(self.options)
        # A knowledge graph comes as a second archive, which only RecBole's own download joins to the first.
        if not frames and config["MODEL_TYPE"] == ModelType.KNOWLEDGE and not self.options.data_file:
            return self._load_by_recbole(config["data_path"], {}, config)
        return super().load(frames, keep_in, reader)

    def restore(self, snapshot: Snapshot, kept_in: Path) -> Data:
        """A snapshot holds no sequences or knowledge graphs, so RecBole prepares those again."""
        if snapshot["packed"]:
            return super().restore(snapshot, kept_in)
        config = overlaid(to_config(self.options), {"data_path": str(kept_in)})
        name, stamps = snapshot["name"], snapshot["stamps"]
        data = self._load_by_recbole(name, stamps, config) if kept_in.is_dir() else self.load()
        if data.digest() != snapshot["fingerprint"]:
            raise RunError(CHANGED.format_map(snapshot))
        return data

    def trainer(self, data: Data, config: Config | None = None) -> ResumableTrainer:
        # `load_data_and_model` finds the data by the config in `recbole.pth`.
        location = {
            key: data.config[key] for key in ("data_path", "field_separator", "load_col", "unused_col")
        }
        refuse_stalling(data.config, data.splits)
        state = self.model(data, config := overlaid(config or to_config(self.options), location))
        # `run_recbole` does this too, and it moves the random generator of a model that scores with noise.
        get_flops(state.model, data.dataset, self.options.device, logger, construct_transform(config))
        loaders = Loaders(*data.loaders)
        return ResumableTrainer.for_model(config)(self.options, config, state, loaders, data.splits)

    def test(self, data: Data, checkpoint: State) -> Tested:
        trainer = self.trainer(data, self._with_solution(checkpoint))
        trainer.state.load(checkpoint, self.options.device)
        self.review(data, trainer.model)
        trainer.random.load(checkpoint["random"])  # RecBole's evaluation draws its negatives anew
        return trainer.test(), trainer.collected

    def sampled_candidates(self, data: Data, checkpoint: State | None = None) -> csr_array | None:
        if not self.options.samples_test:
            return None
        fields = (self.options.USER_ID_FIELD, self.options.ITEM_ID_FIELD)
        random = RandomState(self.options.device, data.loaders)
        with random.kept():
            if checkpoint:
                random.load(checkpoint["random"])
            fix_negatives(self.options)
            batches = [torch.stack([batch[0][field] for field in fields]) for batch in data.loaders[2]]
        return pair_matrix(data.splits.test, torch.cat(batches, dim=1))

    def _load_by_recbole(self, name: str, stamps: dict[str, list[int]], config: Config) -> Data:
        init_seed(self.options.seed, self.options.reproducibility)
        with explaining_errors(f"dataset {config['dataset']}"):
            return self._data(name, stamps, create_dataset(config), config)

    def _read(self, source: Source, scratch: Path, reader: int) -> tuple[Dataset, Config]:
        return stock_dataset(self.options, source, scratch)

    def _split(self, dataset: Dataset, config: Config) -> tuple[list[Dataset], tuple[Any, ...]]:
        loaders = data_preparation(config, dataset)
        return [loader._dataset for loader in loaders], loaders


PROTOCOLS: dict[str, type[Protocol]] = {"paper": Corrected, "full": Corrected, "recbole": Stock}


def protocol_of(options: Options) -> Protocol:
    return PROTOCOLS[options.protocol](options)
