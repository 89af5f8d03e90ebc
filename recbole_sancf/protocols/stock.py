"""The protocol `recbole`: RecBole's own data, loaders and evaluation, with the numbers of `run_recbole`."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataset import Dataset
from recbole.data.transform import construct_transform
from recbole.utils import InputType, ModelType, get_flops, init_seed

from recbole_sancf.bridge.config import overlaid, to_config
from recbole_sancf.data.atomic import stock_dataset
from recbole_sancf.data.snapshot import READER, Data, Snapshot
from recbole_sancf.data.sources import Source
from recbole_sancf.errors import RunError
from recbole_sancf.protocols.base import CHANGED, Protocol, Rules, Tested, explaining_errors
from recbole_sancf.training.batches import require_negatives
from recbole_sancf.training.checkpoint import State
from recbole_sancf.training.trainer import Loaders, ResumableTrainer

logger = logging.getLogger(__name__)


class Stock(Protocol):
    replaces_dicts, negatives, runs_any_model = True, "redrawn", True

    def check(self, config: Config) -> None:
        options = self.options
        for applies, reason in [
            (options.learner.lower() == "sparse_adam", "RecBole's own sparse_adam fails on dense weights"),
            (options.test_path or options.negatives_path, "RecBole has no test_path or negatives_path"),
            (options.n_processes > 1, "RecBole's loop trains in one process"),
        ]:
            if applies:
                raise RunError(f"{reason}, so this needs --protocol=paper or full")
        if options.splits_by_time and not options.loads(options.TIME_FIELD):
            raise RunError(f"ordering by time needs {options.TIME_FIELD!r} in load_col.inter")
        has_labels = options.threshold or options.loads(options.LABEL_FIELD)
        if config["MODEL_INPUT_TYPE"] == InputType.PAIRWISE or not has_labels:
            require_negatives(config)

    def idle_options(self, config: Config) -> Rules:
        samplers = [config[f"{phase}_neg_sample_args"] for phase in ("train", "valid", "test")]
        is_uniform = all(sampler["distribution"] != "popularity" for sampler in samplers)
        yield is_uniform, "train_neg_sample_args.alpha", "it weighs only negatives by popularity"

    def data_key(self) -> list[Any]:
        return [*super().data_key(), self.options.seed, to_config(self.options)["MODEL_TYPE"]]

    def load(
        self, frame: pd.DataFrame | None = None, keep_in: Path | None = None, reader: int = READER
    ) -> Data:
        config = to_config(self.options)
        # A knowledge graph comes as a second archive, which only RecBole's own download joins to the first.
        if frame is None and config["MODEL_TYPE"] == ModelType.KNOWLEDGE and not self.options.data_file:
            return self._load_by_recbole(config["data_path"], {}, config)
        return super().load(frame, keep_in, reader)

    def restore(self, snapshot: Snapshot, kept_in: Path) -> Data:
        """A snapshot holds no sequences or knowledge graphs, so RecBole prepares those again."""
        if snapshot["packed"]:
            return super().restore(snapshot, kept_in)
        config = overlaid(to_config(self.options), {"data_path": str(kept_in)})
        data = (
            self._load_by_recbole(snapshot["name"], snapshot["stamps"], config)
            if kept_in.is_dir()
            else self.load()
        )
        if data.digest() != snapshot["fingerprint"]:
            raise RunError(CHANGED.format_map(snapshot))
        return data

    def trainer(self, data: Data, config: Config | None = None) -> ResumableTrainer:
        # `load_data_and_model` finds the data by the config in `recbole.pth`.
        location = {key: data.config[key] for key in ("data_path", "field_separator")}
        state = self.model(data, config := overlaid(config or to_config(self.options), location))
        # `run_recbole` does this too, and it moves the random generator of a model that scores with noise.
        get_flops(state.model, data.dataset, self.options.device, logger, construct_transform(config))
        return ResumableTrainer.for_model(config)(
            self.options, config, state, Loaders(*data.loaders), data.splits
        )

    def test(self, data: Data, checkpoint: State) -> Tested:
        trainer = self.trainer(data)
        trainer.state.load(checkpoint, self.options.device)
        trainer.random.load(checkpoint["random"])  # RecBole's evaluation draws its negatives anew
        return trainer.test(), trainer.collected

    def _load_by_recbole(self, name: str, stamps: dict[str, list[int]], config: Config) -> Data:
        init_seed(self.options.seed, self.options.reproducibility)
        with explaining_errors(f"dataset {config['dataset']}"):
            return self._data(name, stamps, create_dataset(config), config)

    def _read(self, source: Source, scratch: Path, reader: int) -> tuple[Dataset, Config]:
        return stock_dataset(self.options, source, scratch)

    def _split(self, dataset: Dataset, config: Config) -> tuple[list[Dataset], tuple[Any, ...]]:
        loaders = data_preparation(config, dataset)
        return [loader._dataset for loader in loaders], loaders
