"""What a finished run reports."""

import platform
from importlib.metadata import version
from typing import Any

import pandas as pd
import pyarrow as pa
import torch
from recbole.data.dataset import Dataset
from recbole.evaluator import DataStruct
from recbole.utils import ModelType

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.corrections import corrected
from recbole_sancf.bridge.values import dotted
from recbole_sancf.defaults import model_defaults
from recbole_sancf.evaluation.metrics import per_user
from recbole_sancf.folder import FORMAT_VERSION
from recbole_sancf.pairs import fingerprint
from recbole_sancf.training.trainers import RecordingTrainer
from recbole_sancf.version import __version__


def describe_protocol(config: RunConfig) -> str:
    """The protocol's name, and the evaluation that is really in force after the user's options."""
    args = config["eval_args"]
    mode = args["mode"]["test"]
    negatives = f"{mode[3:]} {'redrawn' if config['protocol'] == 'recbole' else 'fixed'} negatives"
    candidates = {"full": "all items", "labeled": "labelled rows"}.get(mode, negatives)
    candidates += " by popularity" if mode.startswith("pop") else ""
    candidates = "given negatives" if config["negatives_path"] and mode != "full" else candidates
    changed = ", changed by your options" if config.given.presets.get("eval_args", args) != args else ""
    return f"{config['protocol']}{changed} ({_describe_split(config)}, {candidates})"


def _describe_split(config: RunConfig) -> str:
    if config.has_given_split:
        return "given split"
    [(method, parts)] = config["eval_args"]["split"].items()
    order = "by time" if config["eval_args"]["order"] == "TO" else "at random"
    if method == "LS":
        return f"leave one out {order}"
    shares = ":".join(map(str, parts))
    if method == "TS":
        return f"{shares} split with one test date for all users and each user's validation {order}"
    return f"{shares} split of {'all rows' if config.splits_globally else 'each user'} {order}"


def describe_preset(config: RunConfig) -> str | None:
    if not (name := config["preset"]):
        return None
    preset, own = (
        model_defaults(corrected(config.model_class, config["protocol"]), name),
        dotted(config.options),
    )
    changed = [key for key, value in dotted(preset).items() if own.get(key) != value]
    return name + (f", except {', '.join(changed)}" if changed else "")


def heading(config: RunConfig) -> dict[str, Any]:
    named = {key: config[key] for key in ("model", "dataset", "protocol", "seed")}
    return named | {"evaluation": describe_protocol(config)}


def count_parameters(model: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def summary(
    config: RunConfig, trainer: RecordingTrainer, test_result: dict[str, float], test_seconds: float
) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        **heading(config),
        "preset": describe_preset(config),
        "best_epoch": trainer.best_epoch,
        "best_valid_score": trainer.best_valid_score if trainer.best_valid_result else None,
        "valid_score_bigger": config["valid_metric_bigger"],
        "best_valid_result": trainer.best_valid_result,
        "test_result": test_result,
        "counts": trainer.splits.counts(),
        "fingerprint": trainer.splits.fingerprint(),
        "train_fingerprint": fingerprint(trainer.splits.train),
        "parameters": count_parameters(trainer.model),
        "device": str(config["device"]),
        "threads": torch.get_num_threads(),
        "seconds": {"epochs": [epoch["seconds"] for epoch in trainer.history], "test": test_seconds},
        "versions": {
            "recbole-sancf": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("recbole", "torch", "numpy", "scipy", "pandas")},
        },
        "history": [{key: epoch[key] for key in epoch if key != "seconds"} for epoch in trainer.history],
    }


def per_user_table(config: RunConfig, test: Dataset, collected: DataStruct) -> pa.Table:
    """A row for each ranked list, with the user's own ids. Several held-out items share one cell."""
    users, items = (test.inter_feat[field].numpy() for field in (test.uid_field, test.iid_field))
    table = pd.DataFrame(
        {"user_id": test.id2token(test.uid_field, users), "item_id": test.id2token(test.iid_field, items)},
        index=users,
    )
    # Lists are ranked in the order of users, except that a sequential model ranks all items once per row.
    if not (config["MODEL_TYPE"] == ModelType.SEQUENTIAL and config["eval_args"]["mode"]["test"] == "full"):
        table = table.sort_index(kind="stable")
        if not table.index.is_unique:
            table = table.groupby(level=0).agg({"user_id": "first", "item_id": config["seq_separator"].join})
    return pa.Table.from_pandas(table.assign(**per_user(config, collected)), preserve_index=False)
