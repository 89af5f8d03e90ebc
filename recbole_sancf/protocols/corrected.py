"""The protocols `paper` and `full`."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.evaluator import metric_information
from recbole.trainer import Trainer
from recbole.utils import EvaluatorType
from scipy.sparse import csr_array

from recbole_sancf.bridge.config import to_config
from recbole_sancf.bridge.own import trainer_of
from recbole_sancf.data.catalog import Source
from recbole_sancf.data.dataset import CorrectedDataset
from recbole_sancf.data.frames import Frames
from recbole_sancf.data.presplit import PresplitDataset
from recbole_sancf.data.snapshot import READER, Data
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.evaluator import Evaluator
from recbole_sancf.evaluation.metrics import averages
from recbole_sancf.evaluation.scorer import scores_each_pair
from recbole_sancf.models.base import FittedModel
from recbole_sancf.models.recbole_fixes import FIXED
from recbole_sancf.options.parse import merge
from recbole_sancf.options.properties import dataset_properties, read_properties
from recbole_sancf.options.schema import FRAME, DataFiles, Values, keys_of
from recbole_sancf.pairs import pair_matrix
from recbole_sancf.protocols.base import Protocol, Rules, Tested
from recbole_sancf.training.batches import (
    require_negatives,
    training_batches,
    trains_on_pairs,
)
from recbole_sancf.training.checkpoint import State
from recbole_sancf.training.corrected import CorrectedTrainer
from recbole_sancf.training.trainer import Loaders, ResumableTrainer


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
        model = config["model"]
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
        yield self.options.is_fitted, f"{batching} {seed}", f"{model} is not trained by epochs"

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
