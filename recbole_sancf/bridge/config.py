"""RecBole's `Config`, built from checked options and from nothing else."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data import get_dataloader
from recbole.data.dataloader import TrainDataLoader
from recbole.evaluator import metric_types, metrics_dict
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.trainer import Trainer
from recbole.utils import EvaluatorType, InputType, ModelType, get_trainer

from recbole_sancf.bridge.idle import Idle, idle_options
from recbole_sancf.bridge.options import GivenOptions
from recbole_sancf.bridge.registry import find_model
from recbole_sancf.bridge.rules import check_metric
from recbole_sancf.bridge.values import Options, looked_up, merge
from recbole_sancf.errors import RunError
from recbole_sancf.files import StrPath
from recbole_sancf.models.base import PairScorer

FRAME = "DataFrame"  # the name of a dataset that is given as one


class RunConfig(Config):
    """Never reads `sys.argv`, calls `eval` or writes to the environment."""

    def __init__(
        self,
        options: Mapping[str, Any],
        config_files: Iterable[StrPath | Options] = (),
        stored: Options | None = None,
    ) -> None:
        self.given = GivenOptions(options, config_files, stored or {})
        model = self.given.run["model"]
        if not isinstance(model, type):
            model = find_model(str(model))
        if not issubclass(model, GeneralRecommender):
            self._require_stock_protocol(f"{model.__name__} is not a general recommender")
        try:
            file = self.given.data_file
            super().__init__(model, file.absolute().name if file else self.given.run["dataset"])
        except (ValueError, NotImplementedError, RuntimeError) as error:
            raise RunError(str(error)) from error
        self.options["eval_args"] = self["eval_args"]
        self._check_training()
        self._check_evaluation()
        self._check_team()
        self._prefer_own_ml_100k()
        self.ignored = self._ignored()

    def remarks(self) -> list[str]:
        """For the log: what the user has set in vain."""
        by_reason = defaultdict(list)
        for key, idle in self.ignored.items():
            by_reason[idle.reason].append(key)
        remarks = [f"no effect from {', '.join(keys)}: {reason}" for reason, keys in by_reason.items()]
        if unused := ", ".join(dict.fromkeys(self.given.unused)):
            remarks.append(f"{self['model']} does not use {unused}, which other models or protocols take")
        return remarks

    @property
    def world_size(self) -> int:
        return self["world_size"] if (self["world_size"] or 0) > 0 else self["nproc"] or 1

    @property
    def shows_progress(self) -> bool:
        return bool(self["show_progress"]) and sys.stderr.isatty()

    @property
    def splits_by_time(self) -> bool:
        return self["eval_args"]["order"] == "TO" and not self.has_given_split

    @property
    def splits_globally(self) -> bool:
        return "RS" in self["eval_args"]["split"] and self["eval_args"]["group_by"] != "user"

    @property
    def has_given_split(self) -> bool:
        return bool(self["benchmark_filename"] or self["test_path"])

    @property
    def holds_out_validation(self) -> bool:
        """Whether a given split lacks the validation rows that the run needs."""
        has_own = self["valid_path"] or len(self["benchmark_filename"] or []) == 3
        return self.has_given_split and not has_own and self["eval_step"] > 0

    @property
    def reads_frame(self) -> bool:
        return self["dataset"] == FRAME

    def reads(self, field: str) -> bool:
        return self._loads(field) or field in [*(self["val_interval"] or {}), *(self["threshold"] or {})]

    def _load_cmd_line(self) -> Options:
        return {}

    def _get_final_config_dict(self) -> Options:
        stock = dict(self.internal_config_dict)
        derived = {"MODEL_TYPE": stock.pop("MODEL_TYPE"), "output_dir": self.given.run["output_dir"]}
        self.options = self.given.resolve(self.model_class, stock)
        if issubclass(self.model_class, PairScorer):
            given = {
                key: value
                for key, value in self.options.items()
                if key in self.given.written | self.given.stored
            }
            self.options |= self.model_class.implied_options(self.options, given)
            self.external_config_dict = self.options  # the model has nothing left to imply
        for field, allowed in (self.options["val_interval"] or {}).items():
            if isinstance(allowed, list):  # of ids, which are text
                self.options["val_interval"][field] = list(map(str, allowed))
        _include_valid_metric(self.options)
        return merge(self.options, derived)

    def _init_device(self) -> None:
        # Numbers count the GPUs that CUDA_VISIBLE_DEVICES leaves visible.
        index = int((self["gpu_id"] or "-1").split(",")[0])
        self["use_gpu"] = bool(self["use_gpu"]) and index >= 0 and torch.cuda.is_available()
        if self["use_gpu"] and index >= (visible := torch.cuda.device_count()):
            raise RunError(f"gpu_id must be below {visible}, the number of visible GPUs, not {index}")
        self["device"] = torch.device("cuda", index) if self["use_gpu"] else torch.device("cpu")
        self["single_spec"], self["local_rank"] = True, 0

    def _prefer_own_ml_100k(self) -> None:
        """RecBole takes the copy in its package, whatever `data_path` holds."""
        own = Path(self.options["data_path"], "ml-100k")
        if self["dataset"] == own.name and any(
            chain(*(f.glob("ml-100k*.inter*") for f in (own, own.parent)))
        ):
            self["data_path"] = str(own)

    def _ignored(self) -> dict[str, Idle]:
        """The idle options that the user has changed. As a flag, such an option is refused."""
        given, ignored = self.given, {}
        for key, idle in idle_options(self).items():
            default = looked_up(given.baseline, key)
            if looked_up(given.typed_flags, key, default) != default and not idle.is_tolerated:
                raise RunError(f"{key} would have no effect: {idle.reason}")
            if looked_up(merge(given.typed_files, given.typed_flags), key, default) != default:
                ignored[key] = idle
        return ignored

    def _check_training(self) -> None:
        negatives = self["train_neg_sample_args"]
        if negatives["dynamic"] and not negatives["candidate_num"]:
            raise RunError("train_neg_sample_args.dynamic needs a candidate_num of at least 1")
        trains_on_pairs = (
            self["MODEL_TYPE"] == ModelType.GENERAL and get_dataloader(self, "train") is TrainDataLoader
        )
        # Under our protocols a dislike is dropped, unless a stored run's own copy of the data has it.
        keeps_dislikes = self["protocol"] == "recbole" or self.given.stored
        has_labels = keeps_dislikes and (self["threshold"] or self._loads(self["LABEL_FIELD"]))
        needs_negatives = trains_on_pairs and (
            self["MODEL_INPUT_TYPE"] == InputType.PAIRWISE or not has_labels
        )
        if needs_negatives and negatives["distribution"] == "none":
            raise RunError(f"{self.model} trains on negatives, so train_neg_sample_args cannot be None")
        if str(self["transform"]).endswith("_itemseq") and self["MODEL_TYPE"] != ModelType.SEQUENTIAL:
            raise RunError(f"transform {self['transform']} needs a sequential model")
        if self["clip_grad_norm"] and "max_norm" not in self["clip_grad_norm"]:
            raise RunError("clip_grad_norm needs a max_norm")
        if self["learner"].lower() == "sparse_adam":
            if self["protocol"] == "recbole":
                raise RunError(
                    "RecBole's own sparse_adam fails on dense weights: use --protocol=paper or full"
                )
            if self["clip_grad_norm"]:
                raise RunError("clip_grad_norm needs dense gradients, so it does not go with sparse_adam")
        if issubclass(self.model_class, PairScorer):
            self.model_class.check_options(self)

    def _check_evaluation(self) -> None:
        if self["eval_type"] != EvaluatorType.RANKING or "labeled" in self["eval_args"]["mode"].values():
            self._require_stock_protocol("value metrics and mode 'labeled' rank nothing")
        if self["repeatable"]:
            self._require_stock_protocol("repeatable=True ranks items that a user already has")
        if (self["valid_path"] or self["negatives_path"]) and not self.has_given_split:
            raise RunError("valid_path and negatives_path belong to a given split, so they need test_path")
        if self["benchmark_filename"] and (self["test_path"] or self["valid_path"]):
            raise RunError(
                "benchmark_filename already names the split, so it takes no test_path or valid_path"
            )
        if self["protocol"] == "recbole" and (self["test_path"] or self["negatives_path"]):
            raise RunError(
                "RecBole has no test_path or negatives_path, so they need --protocol=paper or full"
            )
        if self["protocol"] == "recbole" and self.splits_by_time and not self._loads(self["TIME_FIELD"]):
            raise RunError(f"ordering by time needs {self['TIME_FIELD']!r} in load_col.inter")

    def _check_team(self) -> None:
        if (needed := (self["group_offset"] or 0) + (self["nproc"] or 1)) > self.world_size:
            raise RunError(f"world_size must be at least group_offset + nproc, which is {needed}")
        if self.world_size == 1:
            return
        if self["protocol"] == "recbole":
            raise RunError("training in several processes needs --protocol=paper or full")
        is_plain = get_trainer(self["MODEL_TYPE"], self["model"]) is Trainer
        if not is_plain or get_dataloader(self, "train") is not TrainDataLoader:
            raise RunError(f"{self.model} does not train on plain batches of pairs, so it needs nproc=1")
        if self["train_neg_sample_args"]["dynamic"]:
            raise RunError("train_neg_sample_args.dynamic needs nproc=1")

    def _loads(self, field: str) -> bool:
        columns = (self["load_col"] or {}).get("inter", "*")
        return columns == "*" or field in columns

    def _require_stock_protocol(self, reason: str) -> None:
        if self.given.run["protocol"] != "recbole":
            raise RunError(f"{reason}, so it needs --protocol=recbole")


def _include_valid_metric(options: Options) -> None:
    """Report the metric that chooses the epoch, where RecBole would fail for want of it after training."""
    valid_metric, metrics = options["valid_metric"], options["metrics"]
    name, _, k = valid_metric.partition("@")
    for metric in (*metrics, name):
        check_metric(metric)
    kind = metric_types[name.lower()]
    if kind != metric_types[metrics[0].lower()]:
        raise RunError(f"valid_metric {valid_metric} does not go with {metrics[0]}: only one of them ranks")
    if bool(k) != (
        kind == EvaluatorType.RANKING and "rec.meanrank" not in metrics_dict[name.lower()].metric_need
    ):
        raise RunError(f"valid_metric must be {name if k else name + '@10'}, not {valid_metric!r}")
    if name.lower() not in map(str.lower, metrics):
        options["metrics"] = [*metrics, name]
    if k and int(k) not in options["topk"]:
        options["topk"] = [*options["topk"], int(k)]
