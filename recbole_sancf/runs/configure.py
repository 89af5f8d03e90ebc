"""From what the user has written to the checked options of a run. No data is read."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.evaluator import metric_types, metrics_dict
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import EvaluatorType, ModelType

from recbole_sancf.bridge.config import to_config
from recbole_sancf.bridge.own import is_users_own, own_defaults
from recbole_sancf.bridge.own_metrics import with_metric_names
from recbole_sancf.bridge.registry import find_model, stored_name
from recbole_sancf.errors import RunError, unknown
from recbole_sancf.files import StrPath, as_path
from recbole_sancf.folder import RunFolder
from recbole_sancf.models.base import Recommender
from recbole_sancf.options import properties, schema
from recbole_sancf.options.parse import looked_up, merge
from recbole_sancf.options.resolve import Resolver, Sources
from recbole_sancf.options.schema import Options, Values, keys_of
from recbole_sancf.protocols import PROTOCOLS, protocol_of
from recbole_sancf.runs.idle import GENERAL_OPTIONS, idle_options

# These name files outside a run's folder, which RecBole would unpickle. A checkpoint replaces what they hold.
SELF_CONTAINED = {
    **dict.fromkeys(["use_pretrain", "save_dataset", "save_dataloaders"], False),
    **dict.fromkeys([*keys_of(schema.WeightFiles), "dataset_save_path", "dataloaders_save_path"]),
    "train_method": "no_pretrain",
}


def configure(
    flags: Mapping[str, Any], config_files: Iterable[StrPath | Values] = (), stored: Values | None = None
) -> Options:
    return configure_from(Sources(flags, config_files, stored or {}))


def configure_from(sources: Sources, reads: Collection[str] | None = None) -> Options:
    """`reads` are the keys that a user's own class was seen to look up. Without them it gets any option."""
    named, dataset, name = map(sources.first, ("model", "dataset", "protocol"))
    model, protocol = named if isinstance(named, type) else find_model(named), PROTOCOLS[name]
    if not (protocol.runs_any_model or issubclass(model, GeneralRecommender)):
        raise RunError(f"{model.__name__} is not a general recommender, so it needs --protocol=recbole")
    if schema.names_a_file(dataset) or Path(dataset).is_file():
        dataset = str(as_path("dataset", dataset).absolute())
    if not is_users_own(model):
        reads = properties.UNLISTED_BY_RECBOLE.get(model.__name__, [])
    running = protocol.model_class(model)
    declared = running.options_class() if issubclass(running, Recommender) else schema.ModelOptions
    defaults_under = partial(_defaults, model, dataset, sources)
    resolver = Resolver(sources, running, is_users_own(model), declared, defaults_under, reads)
    values, origin = resolver.resolve(protocol.replaces_dicts)
    values |= {"model": stored_name(model), "dataset": dataset, "protocol": name} | _with_valid_metric(values)
    for key in keys_of(schema.DataFiles, schema.WeightFiles) - {"dataset"} | {"data_path"}:
        if values.get(key) and values[key] not in (sources.stored.get(key), schema.FRAME):
            values[key] = str(as_path(key, values[key]).absolute())

    options = Options(**values, model_class=model, provenance=origin)
    config = to_config(options)
    implied = running.parse_options(config).implied() if issubclass(running, Recommender) else {}
    implied = {key: value for key, value in implied.items() if key not in sources.written | sources.stored}
    options = options.replace(**implied, eval_args=config["eval_args"])  # RecBole fills in its missing keys
    _check(options, config)
    return _without_idle_flags(options, config, reads)


def _defaults(model: type, dataset: str, sources: Sources, protocol: str) -> Values:
    stock = properties.read_properties("run") | properties.recbole_defaults(model, Path(dataset).name)
    own = properties.model_defaults(PROTOCOLS[protocol].model_class(model))
    without_time = {"eval_args": {"order": "RO"}} if sources.first("layout") else {}
    from_files = [] if sources.stored else [_ncf_files(dataset), without_time, own_defaults(model)]
    return merge(stock, PROTOCOLS[protocol].defaults(protocol, dataset, model)[0], own, *from_files)


def reopen(
    folder: RunFolder,
    flags: Mapping[str, Any],
    config_files: Iterable[StrPath] = (),
    may_change: Collection[str] = (),
) -> Options:
    """The options of a run that has a folder. Only those of the machine can change, and `may_change`."""
    stored = folder.read_options()
    if str(stored.get("gpu_id", "")).isdigit() and int(stored["gpu_id"]) >= torch.cuda.device_count():
        stored["gpu_id"] = "0"  # the folder has moved to a machine with fewer GPUs
    if stored.get("backend") == "cuda":
        stored["backend"] = "auto"  # or the folder would open only on a GPU
    for key in ("nproc", "world_size", "group_offset"):
        stored.pop(key, None)
    if folder.result_file.exists():
        _without_absent_metrics(stored)
    options = configure(flags, config_files, stored)
    for key, value in options.values().items():
        is_fixed = key not in {*keys_of(schema.MachineOptions), *may_change}
        if is_fixed and key in stored | options.provenance.sources.written and value != stored.get(key):
            raise RunError(
                f"the run in {folder.path} has {key}={stored.get(key)}, which cannot change to {value}"
            )
    if {**options.eval_args, "mode": None} != {**stored["eval_args"], "mode": None}:
        raise RunError(f"the run in {folder.path} has its split, so of eval_args only the mode can change")
    return self_contained(options, folder) if folder.checkpoint_file.exists() else options


def for_evaluation(folder: RunFolder, flags: Mapping[str, Any], evaluation: Values) -> Options:
    """A run's options, with these changes to its evaluation. Another protocol brings only its candidates."""
    stored = folder.read_options()["protocol"]
    if (protocol := str(evaluation.get("protocol", stored))) != stored and protocol in PROTOCOLS:
        if PROTOCOLS[protocol] is not PROTOCOLS[stored]:
            raise RunError(
                f"this run was split under protocol {stored}, so it cannot be tested under {protocol}: "
                "--eval_args.mode=full ranks all items under its own"
            )
        mode = properties.read_properties("protocol", protocol)["eval_args"]["mode"]
        evaluation = {"eval_args.mode": mode, **evaluation}
    may_change = keys_of(schema.EvaluationOptions) if evaluation else ["eval_batch_size"]
    return reopen(folder, {**flags, **with_metric_names(evaluation)}, may_change=may_change)


def _without_absent_metrics(stored: Values) -> None:
    """A finished run opens without the user's own metric classes."""
    stored["metrics"] = [name for name in stored["metrics"] if name.lower() in metrics_dict] or ["NDCG"]
    if stored["valid_metric"].partition("@")[0].lower() not in metrics_dict:
        stored["valid_metric"] = f"NDCG@{stored['topk'][0]}"


def self_contained(options: Options, folder: RunFolder) -> Options:
    changes = {key: value for key, value in SELF_CONTAINED.items() if options.get(key)}
    weights = {"pre_model_path": str(folder.checkpoint_file)} if options.pre_model_path else {}
    return options.replace(**changes | weights)


def preset(model: str | type) -> Values:
    """The options of `--preset=tuned`, as a `config_dict` for stock RecBole."""
    model = model if isinstance(model, type) else find_model(str(model))
    if not (values := properties.model_defaults(model, "tuned")):
        raise RunError(f"{model.__name__} has no preset that stock RecBole can run: SANCF and MLP have")
    return values


def _ncf_files(train: str) -> Values:
    """The NCF paper's files belong together by their names."""
    stem, marker, packing = train.rpartition(".train.rating")
    test, negatives = (f"{stem}.test.{kind}{packing}" for kind in ("rating", "negative"))
    if not marker:
        return {}
    return {"test_path": test, "negatives_path": negatives if Path(negatives).exists() else None}


def _with_valid_metric(values: Values) -> Values:
    """Reports the metric that chooses the epoch, where RecBole would fail for want of it after training."""
    valid_metric, metrics, topk = values["valid_metric"], values["metrics"], values["topk"]
    name, _, k = valid_metric.partition("@")
    for metric in (*metrics, name):
        if metric.lower() not in metrics_dict:
            problem = unknown("metric", metric, (known.__name__ for known in metrics_dict.values()))
            raise RunError(f"{problem}. Give one of your own as --metrics=FILE.py:Class")
    kind = metric_types[name.lower()]
    if kind != metric_types[metrics[0].lower()]:
        raise RunError(f"valid_metric {valid_metric} does not go with {metrics[0]}: only one of them ranks")
    takes_k = kind == EvaluatorType.RANKING and "rec.meanrank" not in metrics_dict[name.lower()].metric_need
    if bool(k) != takes_k:
        raise RunError(f"valid_metric must be {name if k else name + '@10'}, not {valid_metric!r}")
    return {
        "metrics": metrics if name.lower() in map(str.lower, metrics) else [*metrics, name],
        "topk": [*topk, int(k)] if k and int(k) not in topk else topk,
    }


def _check(options: Options, config: Config) -> None:
    """Refuses options that do not go together."""
    negatives, clipping, device = config["train_neg_sample_args"], options.clip_grad_norm, options.device
    intervals = options.val_interval or {}
    if device.type == "cuda" and device.index >= (visible := torch.cuda.device_count()):
        raise RunError(f"gpu_id must be below {visible}, the number of visible GPUs, not {device.index}")
    if any(isinstance(intervals.get(field), list) for field in ("rating", "timestamp")):
        raise RunError(
            'val_interval.rating and val_interval.timestamp must be a quoted interval such as "[5,inf)"'
        )
    if options.splits_by_time and not options.TIME_FIELD:
        raise RunError("ordering by time needs a TIME_FIELD: name one, or give --eval_args.order=RO")
    if negatives["dynamic"] and not negatives["candidate_num"]:
        raise RunError("train_neg_sample_args.dynamic needs a candidate_num of at least 1")
    if str(options.transform).endswith("_itemseq") and config["MODEL_TYPE"] != ModelType.SEQUENTIAL:
        raise RunError(f"transform {options.transform} needs a sequential model")
    if clipping and "max_norm" not in clipping:
        raise RunError("clip_grad_norm needs a max_norm")
    if clipping and options.learner.lower() == "sparse_adam":
        raise RunError("clip_grad_norm needs dense gradients, so it does not go with sparse_adam")
    if (options.valid_path or options.negatives_path) and not options.is_presplit:
        raise RunError("valid_path and negatives_path belong to a given split, so they need test_path")
    if options.benchmark_filename and (options.test_path or options.valid_path):
        raise RunError("benchmark_filename already names the split, so it takes no test_path or valid_path")
    if options.refit and (options.n_processes > 1 or options.model == "Lists"):
        raise RunError("refit does not go with nproc, or with another tool's lists")
    if config["log_wandb"] and not find_spec("wandb"):
        raise RunError("log_wandb needs a package that is not installed: pip install wandb")
    if (needed := options.group_offset + options.nproc) > options.n_processes:
        raise RunError(f"world_size must be at least group_offset + nproc, which is {needed}")
    protocol_of(options).check(config)


def _without_idle_flags(options: Options, config: Config, reads: Collection[str] | None) -> Options:
    """Notes the idle options that the user has changed. As a flag, such an option is refused."""
    origin, ignored, doubtful = options.provenance, {}, []
    for key, reason in sorted(idle_options(options, config).items()):
        default = looked_up(origin.defaults, key)
        if looked_up(origin.changed, key, default) == default:
            continue
        is_general = key in GENERAL_OPTIONS
        if not is_general and "." not in key and (reads is None or key in reads):
            if reads is None:  # a user's own class may give it a meaning
                doubtful.append(key)
        elif not is_general and looked_up(origin.flags, key, default) != default:
            raise RunError(f"{key} would have no effect: {reason}")
        else:
            ignored[key] = reason
    return options.replace(
        provenance=replace(origin, ignored=ignored, undeclared=origin.undeclared + doubtful)
    )
