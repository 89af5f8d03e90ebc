"""The protocol `recbole`."""

import logging
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataset import Dataset
from recbole.data.transform import construct_transform
from recbole.utils import EvaluatorType, InputType, ModelType, get_flops, init_seed
from scipy.sparse import csr_array

from recbole_sancf.bridge.config import overlaid, to_config
from recbole_sancf.bridge.failures import explaining_data_errors
from recbole_sancf.data.atomic import stock_dataset
from recbole_sancf.data.catalog import Source
from recbole_sancf.data.frames import Frames
from recbole_sancf.data.snapshot import READER, Data, Snapshot
from recbole_sancf.errors import RunError
from recbole_sancf.options.properties import read_properties
from recbole_sancf.options.schema import Values
from recbole_sancf.pairs import pair_matrix
from recbole_sancf.protocols.base import CHANGED, Protocol, Rules, Tested
from recbole_sancf.training.batches import (
    refuse_stalling,
    require_negatives,
)
from recbole_sancf.training.checkpoint import RandomState, State
from recbole_sancf.training.trainer import Loaders, ResumableTrainer, fix_negatives

logger = logging.getLogger(__name__)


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
        with explaining_data_errors(self.options, name):
            return self._data(name, stamps, create_dataset(config), config)

    def _read(self, source: Source, scratch: Path, reader: int) -> tuple[Dataset, Config]:
        return stock_dataset(self.options, source, scratch)

    def _split(self, dataset: Dataset, config: Config) -> tuple[list[Dataset], tuple[Any, ...]]:
        if config["eval_type"] == EvaluatorType.RANKING and max(self.options.topk) > dataset.item_num:
            raise RunError(
                f"topk must be at most {dataset.item_num - 1:,}, the number of items, under protocol recbole"
            )
        loaders = data_preparation(config, dataset)
        return [loader._dataset for loader in loaders], loaders
