"""Our models on their own, without data."""

from types import SimpleNamespace

import pytest
import torch
from recbole.data.interaction import Interaction
from recbole.utils import get_model

import recbole_sancf
from recbole_sancf import MODELS
from recbole_sancf.options.properties import model_defaults
from tests.helpers import config_for

LOSSES = ["BPR", "log", "squared", "hinge", "softmax", "rank_hinge"]


NAMES = [model.__name__ for model in MODELS if issubclass(model, recbole_sancf.PairScorer)]
BASELINES = [model.__name__ for model in MODELS if model.__name__ not in NAMES]


# With more freedom than the preset gives, the layers' own weights show in a score.
TUNED = [
    pytest.param(name, recbole_sancf.preset(name) | {"layer_freedom": 0.3}, id=f"{name}-tuned")
    for name in ("SANCF", "MLP")
]


every_model = pytest.mark.parametrize(
    ("name", "own"), [*(pytest.param(name, {}, id=name) for name in NAMES), *TUNED]
)


def taken_by(name, **options):
    return {key: value for key, value in options.items() if key in model_defaults(get_model(name))}


def build(name, own=None, users=30, items=40, seed=0, **options):
    torch.manual_seed(seed)
    config = config_for({"model": name, "use_gpu": False, **(own or {}), **taken_by(name, **options)})
    return get_model(name)(
        config, SimpleNamespace(num={"user_id": users, "item_id": items}.get, inter_num=9999)
    )


def pairs(n):
    return Interaction({"user_id": torch.randint(30, (n,)), "item_id": torch.randint(40, (n,))})
