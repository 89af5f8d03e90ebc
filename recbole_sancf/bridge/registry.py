"""Makes our models and metrics known to stock RecBole, and finds models by name."""

import logging
import sys
from collections.abc import Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import recbole
import torch
from recbole.config import Config
from recbole.evaluator import register as metric_tables
from recbole.model import general_recommender
from recbole.utils import get_model
from thop.profile import register_hooks as flop_counters
from torch import Tensor

from recbole_sancf.defaults import read_properties
from recbole_sancf.errors import RunError, unknown
from recbole_sancf.nn.stack import LayerStack
from recbole_sancf.nn.tower import Dense

RECBOLE_PROPERTIES = Path(recbole.__file__).parent / "properties"
_OWN = " (own class)"
_TREE_MODELS = {"lightgbm", "xgboost"}


def register(models: Iterable[type], metrics: Iterable[Any]) -> None:
    for model in models:
        # `get_model` imports this name, and `sys.modules` answers before any file is looked for.
        sys.modules[f"{general_recommender.__name__}.{model.__name__.lower()}"] = sys.modules[
            model.__module__
        ]
        setattr(general_recommender, model.__name__, model)
    for metric in metrics:
        name = metric.__name__.lower()
        metric_tables.metrics_dict[name] = metric
        metric_tables.metric_types[name] = metric.metric_type
        metric_tables.metric_information[name] = metric.metric_need
    _warn_of_idle_options(general_recommender.BPR, ["preset", *read_properties("model", "BPR")])
    flop_counters.update({LayerStack: _count_stack, Dense: flop_counters[torch.nn.Linear]})


def _warn_of_idle_options(model: Any, keys: list[str]) -> None:
    """Our command runs a subclass that reads these options. Stock RecBole would pass over them in silence."""
    stock_init = model.__init__

    @wraps(stock_init)
    def init(self: Any, config: Config, dataset: Any) -> None:
        if type(self) is model and (idle := ", ".join(key for key in dict.fromkeys(keys) if config[key])):
            logging.getLogger().warning(f"no effect from {idle}: this {model.__name__} is stock RecBole's")
        stock_init(self, config, dataset)

    model.__init__ = init


def is_users_own(cls: type) -> bool:
    return cls.__module__.partition(".")[0] not in ("recbole", "recbole_sancf", "torch", "builtins")


def stored_name(model: type) -> str:
    """A user's edited copy of BPR must never be taken for RecBole's."""
    return model.__name__ + (_OWN if is_users_own(model) else "")


def find_model(name: str) -> type:
    if name.endswith((_OWN, ".py")) or ".py:" in name:
        flag = f"--model=FILE.py:{name.removesuffix(_OWN) if name.endswith(_OWN) else 'Class'}"
        raise RunError(
            f"the model is a class of your own: give it as the flag {flag}, or as model= in Python"
        )
    general = {key for key, value in vars(general_recommender).items() if isinstance(value, type)}
    known = general | {path.stem for path in (RECBOLE_PROPERTIES / "model").glob("*.yaml")}
    if name.lower() in _TREE_MODELS:
        raise RunError(f"{name} does not use RecBole's Trainer, so only stock RecBole runs it")
    if name not in known:
        raise unknown("model", name, sorted(known - _TREE_MODELS))
    # Importing RecBole's sequential models switches on a slow debugging mode for the whole process.
    with torch.autograd.set_detect_anomaly(torch.is_anomaly_enabled()):
        return get_model(name)


# `run_recbole` logs the multiplications per pair, and its counter knows only torch's own modules.
def _count_stack(module: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    depth, width = len(module.layers), module.layers[0].out_features
    attention = (depth * (depth + 1) + 1) * width if output.ndim == 1 else 0
    module.total_ops += len(output) * (sum(layer.weight.numel() for layer in module.layers) + attention)
