"""The values that each option may take."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from recbole.evaluator import metrics_dict

from recbole_sancf.errors import RunError, nearest, unknown


class Rule(NamedTuple):
    expected: str
    holds: Callable[[Any], object]
    choices: tuple[str, ...] = ()


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _is_encoding(name: str) -> bool:
    try:
        return bool("a".encode(name))
    except LookupError:
        return False


def _whole(low: int, high: float = math.inf) -> Rule:
    bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Rule(f"a whole number {bounds}", lambda value: type(value) is int and low <= value <= high)


def _number(bounds: str, within: Callable[[float], bool]) -> Rule:
    return Rule(f"a number {bounds}", lambda value: _is_number(value) and within(value))


def _one_of(*choices: str, fold: Callable[[str], str] = str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda value: fold(str(value)) in choices, choices)


def _matching(pattern: str, expected: str) -> Rule:
    return Rule(expected, lambda value: isinstance(value, str) and re.fullmatch(pattern, value))


def _list_of(rule: Rule, length: int | None = None) -> Rule:
    def holds(value: Any) -> bool:
        return (
            isinstance(value, list)
            and len(value) == (length or len(value) or 1)
            and all(map(rule.holds, value))
        )

    return Rule(f"a list of {length or 'one or more'}, each {rule.expected}", holds)


def _or_none(rule: Rule) -> Rule:
    return rule._replace(holds=lambda value: value is None or rule.holds(value))


def _kind(kind: type, expected: str) -> Rule:
    return Rule(expected, lambda value: isinstance(value, kind))


_DICT = _kind(dict, "a dict such as {key: value}")
_TEXT = _kind(str, "text")
_NOT_NEGATIVE = _number("of at least 0", lambda value: value >= 0)
_PROBABILITY = _number("from 0 up to, but not including, 1", lambda value: 0 <= value < 1)
_SEED = _whole(0, 2**32 - 1)
_MODE = _matching(r"full|labeled|(uni|pop)[1-9]\d*", "full, labeled, uniN or popN, such as uni100")
_BOUND = r"\s*[-+]?(?i:inf|(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)\s*"
_ONE_INTERVAL = rf"\s*[\[(]{_BOUND},{_BOUND}[\])]\s*"
_INTERVALS = _matching(f"{_ONE_INTERVAL}(;{_ONE_INTERVAL})*", 'a quoted interval such as "[5,inf)"')
_COLUMNS = Rule("a list of columns, or *", lambda value: value == "*" or isinstance(value, list))
_RATIOS = Rule(
    "three shares such as [8, 1, 1]",
    lambda value: _list_of(_NOT_NEGATIVE, length=3).holds(value) and value[0] and value[2],
)
_NAMES_A_COUNT = re.compile(r"(^|_)(k|n|num|size|dim|dimension|epochs|layers|steps?)(_|$)")

# Options without a rule of their own must have the type of their default.
_BY_TYPE = {
    bool: Rule("True or False", lambda value: value in (True, False, None)),
    int: _NOT_NEGATIVE,
    float: _NOT_NEGATIVE,
    str: _or_none(_TEXT),
    list: _kind(list, "a list"),
    dict: _or_none(_DICT),
}
_BY_NAME = {
    "protocol": _one_of("paper", "full", "recbole"),
    "dataset": _TEXT,
    "data_path": _TEXT,
    "checkpoint_dir": _TEXT,
    "output_dir": _or_none(_TEXT),
    "columns": _or_none(Rule("a list of names", lambda value: all(isinstance(name, str) for name in value))),
    "download_url": _or_none(_matching(r"https?://\S+", "an address that starts with http:// or https://")),
    "encoding": _or_none(Rule("the name of an encoding, such as cp1252", _is_encoding)),
    "field_separator": _matching(r'[^\r\n"]+', "what stands between two cells"),
    "teacher": _one_of("CrossNet", "CIN"),  # KD_DAGFM runs this as code
    "seed": _SEED,
    "eval_seed": _SEED,
    "gpu_id": _or_none(_matching(r"-1|(\d+(, ?\d+)*)?", "a GPU number such as 0")),
    "worker": _whole(0),
    "state": _or_none(_one_of("debug", "info", "warning", "error", "critical", fold=str.lower)),
    "epochs": _whole(1),
    "eval_step": _whole(0),
    "stopping_step": _whole(0),
    "stopping_batches": _whole(0),
    "train_batch_size": _whole(1),
    "eval_batch_size": _whole(1),
    "learner": _one_of("adam", "adamw", "sparse_adam", "sgd", "adagrad", "rmsprop", fold=str.lower),
    "learning_rate": _number("above 0", lambda value: value > 0),
    "clip_grad_norm": _or_none(_kind(dict, "a dict such as {max_norm: 5}")),
    "clip_grad_norm.max_norm": _NOT_NEGATIVE,
    "clip_grad_norm.norm_type": Rule(
        "a number above 0, or inf", lambda value: type(value) in (int, float) and value > 0
    ),
    "loss_decimal_place": _whole(0),
    "metric_decimal_place": _whole(0),
    "topk": _list_of(_whole(1, 100_000)),
    "metrics": _list_of(_TEXT),
    "valid_metric": _matching(r"[A-Za-z]+(@[1-9]\d*)?", "a metric such as NDCG@10"),
    "rm_dup_inter": _or_none(_one_of("first", "last")),
    "user_inter_num_interval": _or_none(_INTERVALS),
    "item_inter_num_interval": _or_none(_INTERVALS),
    "val_interval": _or_none(_DICT),
    "val_interval.*": Rule(
        f"{_INTERVALS.expected}, or a list of ids",
        lambda value: isinstance(value, list) or _INTERVALS.holds(value),
    ),
    "val_interval.rating": _INTERVALS,
    "val_interval.timestamp": _INTERVALS,
    "load_col.*": _COLUMNS,
    "benchmark_filename": _or_none(
        Rule(
            "a list such as [train, valid, test] or [train, test]",
            lambda value: _list_of(_TEXT).holds(value) and len(value) in (2, 3),
        )
    ),
    **dict.fromkeys(
        ["valid_path", "test_path", "negatives_path", "mf_pretrain_path", "mlp_pretrain_path"],
        _or_none(_TEXT),
    ),
    "tail_ratio": _or_none(_NOT_NEGATIVE),
    "nproc": _whole(1, 1024),
    "world_size": _whole(-1),
    "ip": _TEXT,
    "port": _whole(1, 65535),
    "group_offset": _whole(0),
    "seeds": Rule(
        "a count such as 3, or a list of different seeds",
        lambda value: (
            _whole(1, 10_000).holds(value) or (_list_of(_SEED).holds(value) and len(set(value)) == len(value))
        ),
    ),
    **dict.fromkeys(["trials", "workers", "threads"], _or_none(_whole(1))),
    "minutes": _or_none(_number("above 0", lambda value: value > 0)),
    **dict.fromkeys(["reference", "scheduler"], _or_none(_TEXT)),
    "transform": _or_none(
        _one_of("mask_itemseq", "inverse_itemseq", "crop_itemseq", "reorder_itemseq", "user_defined")
    ),
    "threshold": _or_none(
        Rule(
            "one field and its lowest value, such as {rating: 4}",
            lambda value: isinstance(value, dict) and len(value) == 1,
        )
    ),
    "threshold.*": Rule("a number", _is_number),
    "time_ties": _one_of("random", "file"),
    "embedding_size": _whole(1, 4096),
    "mf_embedding_size": _or_none(_whole(1, 4096)),
    "n_channels": _whole(1, 1024),
    "n_factors": _whole(1, 4096),
    "n_layers": _whole(0, 1000),
    "layer_freedom": _or_none(_number("above 0", lambda value: value > 0)),
    "preset": _or_none(_one_of("tuned")),
    "dropout_prob": _PROBABILITY,
    "dropout": _PROBABILITY,
    "node_dropout": _PROBABILITY,
    "message_dropout": _PROBABILITY,
    "eval_args": _DICT,
    "eval_args.order": _one_of("RO", "TO"),
    "eval_args.group_by": _or_none(_one_of("user", "none")),
    "eval_args.mode": Rule(_MODE.expected, lambda value: isinstance(value, dict) or _MODE.holds(value)),
    "eval_args.mode.valid": _MODE,
    "eval_args.mode.test": _MODE,
    "eval_args.split": Rule(
        "one split, such as {RS: [8, 1, 1]}", lambda value: isinstance(value, dict) and len(value) == 1
    ),
    "eval_args.split.LS": _one_of("valid_and_test", "test_only"),
    "eval_args.split.RS": _RATIOS,
    "eval_args.split.TS": _RATIOS,
    "train_neg_sample_args": _or_none(_DICT),
    "train_neg_sample_args.distribution": _or_none(_one_of("uniform", "popularity")),
    "train_neg_sample_args.sample_num": _whole(1),
    "train_neg_sample_args.alpha": _NOT_NEGATIVE,
    "train_neg_sample_args.dynamic": _BY_TYPE[bool],
    "train_neg_sample_args.candidate_num": _whole(0),
}


def check(key: str, value: Any, default: Any = None) -> None:
    rule = _rule_for(key, default)
    if rule and not rule.holds(value):
        hint = f"; {nearest(value, rule.choices)}" if rule.choices else ""
        raise RunError(f"{key} must be {rule.expected}, not {value!r}{hint}")
    children = [name for name in _BY_NAME if name.startswith(f"{key}.")]
    if children and isinstance(value, dict):
        for child, item in value.items():
            if f"{key}.{child}" not in children and f"{key}.*" not in children:
                raise unknown("option", f"{key}.{child}", children)
            check(f"{key}.{child}", item)


def _rule_for(key: str, default: Any) -> Rule | None:
    if rule := _BY_NAME.get(key) or _BY_NAME.get(f"{key.rpartition('.')[0]}.*"):
        return rule
    if _is_number(default) and default < 0:
        return Rule("a number", _is_number)
    if type(default) is int and _NAMES_A_COUNT.search(key):
        return _whole(1 if default and key.endswith(("size", "dim", "dimension")) else 0)
    return _BY_TYPE.get(type(default))


def check_metric(name: str) -> None:
    if name.lower() not in metrics_dict:
        raise unknown("metric", name, (metric.__name__ for metric in metrics_dict.values()))
