"""RecBole's `Config`, built from checked options and from nothing else."""

import inspect
import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import torch
import yaml
from recbole.config import Config
from recbole.evaluator import metric_types, metrics_dict
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import EvaluatorType

from recbole_sancf.bridge.registry import RECBOLE_PROPERTIES, find_model
from recbole_sancf.bridge.rules import check, check_metric
from recbole_sancf.bridge.values import Options, merge, nested, read_config_file, typed
from recbole_sancf.defaults import PROPERTIES, model_defaults, read_properties
from recbole_sancf.errors import RunError, unknown
from recbole_sancf.models.base import PairScorer

_RUN_DEFAULTS = {"model": "SANCF", "dataset": "ml-100k", "protocol": "paper", "output_dir": None}
_PROTOCOL_FILES = {"paper": ["paper"], "full": ["paper", "full"], "recbole": []}
# RecBole reads these, but no property file lists them.
_UNLISTED = dict.fromkeys(["encoding", "tail_ratio", "eta"])


class RunConfig(Config):
    """Never reads `sys.argv`, calls `eval` or writes to the environment."""

    def __init__(
        self, options: Mapping[str, Any], config_files: Iterable[str | os.PathLike[str]] = ()
    ) -> None:
        self._files = {str(path): read_config_file(path) for path in config_files}
        self._flags = dict(options)
        given = merge(_RUN_DEFAULTS, *self._files.values(), self._flags)
        self._run = {key: typed(key, given[key]) for key in _RUN_DEFAULTS}
        for key, value in self._run.items():
            check(key, value)
        self.unused_options: list[str] = []
        model = (
            self._run["model"]
            if isinstance(self._run["model"], type)
            else find_model(str(self._run["model"]))
        )
        self._require_stock_protocol(
            f"{model.__name__} is not a general recommender", not issubclass(model, GeneralRecommender)
        )
        try:
            super().__init__(model, self._run["dataset"])
        except (ValueError, NotImplementedError, RuntimeError) as error:
            raise RunError(str(error)) from error
        self.options["eval_args"] = self["eval_args"]
        self._check_combinations()

    def _load_cmd_line(self) -> Options:
        return {}

    def _get_final_config_dict(self) -> Options:
        stock = {key: value for key, value in self.internal_config_dict.items() if key != "MODEL_TYPE"}
        protocol = merge(
            *(read_properties("protocol", name) for name in _PROTOCOL_FILES[self._run["protocol"]])
        )
        ours = merge(protocol, model_defaults(self.model_class))
        known = {**_UNLISTED, **_options_read_by(self.model_class), **stock, **ours}
        layers = [ours]
        for path, options in self._files.items():
            try:
                layers += self._read_layer(options, known, shared=True)
            except RunError as error:
                raise RunError(f"{path}: {error}") from error
        layers += self._read_layer(self._flags, known, shared=False)

        # RecBole's own nested defaults are left for RecBole to fill in, as it does in a stock run.
        run = {"model": self.model, "dataset": self.dataset, "protocol": self._run["protocol"]}
        self.options = {**run, **stock, **merge(*layers)}
        _include_valid_metric(self.options)
        return merge(self.internal_config_dict | self.options, {"output_dir": self._run["output_dir"]})

    def _read_layer(self, options: Options, known: Options, shared: bool) -> list[Options]:
        """Typed and checked options. A shared file may also hold options of other models."""
        layer = []
        for key, written in options.items():
            name = key.partition(".")[0]
            if key in _RUN_DEFAULTS:
                continue
            if name in known:
                option = nested(key, typed(key, written, known.get(key)))
                check(name, option[name], known[name])
                layer.append(option)
            elif name not in _options_of_any_model():
                raise unknown("option", name, [*known, *_RUN_DEFAULTS, "config_files"])
            elif shared:
                self.unused_options.append(name)
            else:
                raise unknown(f"{self.model} option", name, known)
        return layer

    def _init_device(self) -> None:
        # Numbers count the GPUs that CUDA_VISIBLE_DEVICES leaves visible.
        index = int((self["gpu_id"] or "-1").split(",")[0])
        self["use_gpu"] = bool(self["use_gpu"]) and index >= 0 and torch.cuda.is_available()
        if self["use_gpu"] and index >= (visible := torch.cuda.device_count()):
            raise RunError(f"gpu_id must be below {visible}, the number of visible GPUs, not {index}")
        self["device"] = torch.device("cuda", index) if self["use_gpu"] else torch.device("cpu")
        self["single_spec"], self["local_rank"] = True, 0

    def _check_combinations(self) -> None:
        negatives = self["train_neg_sample_args"]
        if negatives["dynamic"] and not negatives["candidate_num"]:
            raise RunError("train_neg_sample_args.dynamic needs a candidate_num of at least 1")
        if issubclass(self.model_class, PairScorer):
            self.model_class.check_options(self)
        modes = self["eval_args"]["mode"].values()
        self._require_stock_protocol("value metrics rank nothing", self["eval_type"] != EvaluatorType.RANKING)
        self._require_stock_protocol("mode 'labeled' ranks nothing", "labeled" in modes)
        self._require_stock_protocol(
            "repeatable=True ranks items that a user already has", self["repeatable"]
        )

    def _require_stock_protocol(self, reason: str, applies: bool) -> None:
        if applies and self._run["protocol"] != "recbole":
            raise RunError(f"{reason}, so it needs --protocol=recbole")


def _include_valid_metric(options: Options) -> None:
    """Report the metric that chooses the epoch, where RecBole would fail for want of it after training."""
    name, _, k = options["valid_metric"].partition("@")
    for metric in (*options["metrics"], name):
        check_metric(metric)
    ranks = metric_types[name.lower()] == EvaluatorType.RANKING
    if bool(k) != (ranks and "rec.meanrank" not in metrics_dict[name.lower()].metric_need):
        raise RunError(f"valid_metric must be {name if k else name + '@10'}, not {options['valid_metric']!r}")
    if name.lower() not in map(str.lower, options["metrics"]):
        options["metrics"] = [*options["metrics"], name]
    if k and int(k) not in options["topk"]:
        options["topk"] = [*options["topk"], int(k)]


def _options_read_by(model: type) -> Options:
    """A model may read options that its property file lacks, and a user's own class has no such file."""
    try:
        source = inspect.getsource(model)
    except (OSError, TypeError):  # a class typed at a prompt
        return {}
    return {
        key: None for key in re.findall(r"""config\[["']([a-z][\w-]*)["']\]""", source) if key != "device"
    }


@cache
def _options_of_any_model() -> set[str]:
    files = [*RECBOLE_PROPERTIES.glob("model/*.yaml"), *PROPERTIES.glob("*/*.yaml")]
    return {key for path in files for key in yaml.safe_load(path.read_bytes()) or {}}
