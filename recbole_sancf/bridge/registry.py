"""Makes our models and metrics known to stock RecBole, and finds models by name."""

import logging
import sys
from collections.abc import Iterable
from functools import wraps
from typing import Any

import torch
from recbole.config import Config
from recbole.model import general_recommender
from recbole.trainer import Trainer
from recbole.utils import get_model
from thop.profile import register_hooks as flop_counters
from torch import Tensor

from recbole_sancf.bridge.config import overlaid
from recbole_sancf.bridge.own import MARKER, is_users_own
from recbole_sancf.bridge.own_metrics import register_metric
from recbole_sancf.errors import RunError, unknown
from recbole_sancf.nn.stack import LayerStack
from recbole_sancf.nn.tower import Dense
from recbole_sancf.options.properties import RECBOLE_PROPERTIES, model_defaults, read_properties

_OWN = " (own class)"
_TREE_MODELS = {"lightgbm", "xgboost"}


def register(base: type, models: Iterable[type], metrics: Iterable[Any]) -> None:
    for model in models:
        # `get_model` imports this name, and `sys.modules` answers before any file is looked for.
        module = f"{general_recommender.__name__}.{model.__name__.lower()}"
        sys.modules[module] = sys.modules[model.__module__]
        setattr(general_recommender, model.__name__, model)
    for metric in metrics:
        register_metric(metric)
    # `run_recbole` logs the multiplications per pair, and its counter knows only torch's own modules.
    flop_counters.update({LayerStack: _count_flops, Dense: flop_counters[torch.nn.Linear]})
    _connect_trainers_to(base)
    stock_defaults = Config._load_internal_config_dict

    def with_our_property_files(self: Config, name: str, model: type, dataset: str) -> None:
        stock_defaults(self, name, model, dataset)
        self.internal_config_dict.update(model_defaults(model))

    Config._load_internal_config_dict = with_our_property_files


def _connect_trainers_to(base: Any) -> None:
    """Has RecBole's trainers honour the `trainer_options` and `after_step` of our models."""
    stock_init = Trainer.__init__

    @wraps(stock_init)
    def init(self: Trainer, config: Config, model: Any) -> None:
        is_ours = isinstance(model, base)
        stock_init(self, overlaid(config, model.trainer_options) if is_ours else config, model)
        self.config = config  # which a checkpoint stores, to build the model from again
        if is_ours and type(model).after_step is not base.after_step:
            self.optimizer.register_step_post_hook(lambda *_: model.after_step())
        keys = read_properties("model", "BPR") if type(model) is general_recommender.BPR else {}
        if idle := ", ".join(key for key in keys if config[key]):  # only our subclass has a preset
            logging.getLogger().warning(f"no effect from {idle}: this BPR is stock RecBole's")

    Trainer.__init__ = init


def _count_flops(stack: Any, inputs: tuple[Tensor], output: Tensor) -> None:
    depth, width = len(stack.layers), stack.layers[0].out_features
    attention = (depth * (depth + 1) + 1) * width if output.ndim == 1 else 0
    stack.total_ops += len(output) * (sum(layer.weight.numel() for layer in stack.layers) + attention)


def stored_name(model: type) -> str:
    """A user's edited copy of BPR must never be taken for RecBole's."""
    return model.__name__ + (_OWN if is_users_own(model) else "")


def find_model(name: str) -> type:
    if name.endswith((_OWN, ".py")) or MARKER in name:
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
