"""The protocols `paper` and `full`: one split and one set of candidates for all models and seeds."""

from pathlib import Path
from typing import Any

import pandas as pd
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.trainer import Trainer
from recbole.utils import EvaluatorType, ModelType, get_trainer

from recbole_sancf.bridge.config import to_config
from recbole_sancf.data.dataset import CorrectedDataset
from recbole_sancf.data.presplit import PresplitDataset
from recbole_sancf.data.snapshot import READER, Data
from recbole_sancf.data.sources import Source
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.evaluator import Evaluator
from recbole_sancf.evaluation.metrics import averages
from recbole_sancf.models.recbole_fixes import FIXED
from recbole_sancf.options.parse import merge
from recbole_sancf.options.properties import dataset_properties, read_properties
from recbole_sancf.options.schema import FRAME, Values
from recbole_sancf.protocols.base import Protocol, Rules, Tested
from recbole_sancf.training.batches import require_negatives, training_batches, trains_on_pairs
from recbole_sancf.training.checkpoint import State
from recbole_sancf.training.trainer import CorrectedTrainer, Loaders, ResumableTrainer


class Corrected(Protocol):
    replaces_dicts, negatives, runs_any_model = False, "fixed", False

    @staticmethod
    def defaults(protocol: str, dataset: str) -> tuple[Values, Values]:
        values, about = dataset_properties(dataset)
        return merge(
            read_properties("protocol", "paper"), read_properties("protocol", protocol), values
        ), about

    @staticmethod
    def model_class(model: type) -> type:
        return FIXED.get(model, model)

    def check(self, config: Config) -> None:
        model, modes = config["model"], self.options.eval_args["mode"].values()
        for applies, reason in [
            (config["eval_type"] != EvaluatorType.RANKING, "value metrics rank nothing"),
            ("labeled" in modes, "mode 'labeled' ranks nothing"),
            (config["repeatable"], "repeatable=True ranks items that a user already has"),
        ]:
            if applies:
                raise RunError(f"{reason}, so it needs --protocol=recbole")
        if not self.options.origin.sources.stored:  # only a stored run's data can still hold dislikes
            require_negatives(config)
        if self.options.n_processes > 1:
            if not trains_on_pairs(config) or get_trainer(config["MODEL_TYPE"], model) is not Trainer:
                raise RunError(f"{model} does not train on plain batches of pairs, so it needs nproc=1")
            if config["train_neg_sample_args"]["dynamic"]:
                raise RunError("train_neg_sample_args.dynamic needs nproc=1")

    def idle_options(self, config: Config) -> Rules:
        model, is_fitted_once = config["model"], config["MODEL_TYPE"] == ModelType.TRADITIONAL
        leak = "a repeated pair could be in training and in the test, so only protocol recbole keeps it"
        yield not self.options.rm_dup_inter, "rm_dup_inter", leak
        caches = "save_dataset dataset_save_path save_dataloaders dataloaders_save_path"
        yield True, caches, "each run reads the data afresh, so that no cache can go stale"
        yield self.options.dataset == FRAME, "encoding field_separator", "the dataset is a DataFrame"
        is_uniform = config["train_neg_sample_args"]["distribution"] != "popularity"
        yield is_uniform, "train_neg_sample_args.alpha", "it weighs only training negatives by popularity"
        yield trains_on_pairs(config), "worker", "batches are cut in this process"
        seed = "" if model in ("Random", "SLIMElastic") else "seed"
        batching = "train_batch_size train_neg_sample_args shuffle"
        yield is_fitted_once, f"{batching} {seed}", f"{model} is not trained by epochs"

    def load(
        self, frame: pd.DataFrame | None = None, keep_in: Path | None = None, reader: int = READER
    ) -> Data:
        return super().load(frame, None, reader)  # a run needs to keep only its snapshot

    def trainer(self, data: Data, config: Config | None = None) -> ResumableTrainer:
        config, splits = config or to_config(self.options), data.splits
        evaluators = (Evaluator(self.options, splits, phase) for phase in ("valid", "test"))
        loaders = Loaders(training_batches(config, splits.train), *evaluators)
        return CorrectedTrainer.for_model(config)(
            self.options, config, self.model(data, config), loaders, splits
        )

    def test(self, data: Data, checkpoint: State) -> Tested:
        state, evaluator = self.model(data), Evaluator(self.options, data.splits, "test")
        state.load(checkpoint, self.options.device)
        collected = evaluator.collect(state.model, self.options.shows_progress)
        return averages(evaluator.config, collected), collected

    def _read(self, source: Source, scratch: Path, reader: int) -> tuple[Dataset, Config]:
        kind = PresplitDataset if self.options.is_presplit else CorrectedDataset
        dataset = kind(self.options, source, keeps_all=reader == 1)
        return dataset, dataset.config

    def _split(self, dataset: Dataset, config: Config) -> tuple[list[Dataset], tuple[Any, ...]]:
        return dataset.build(), ()
