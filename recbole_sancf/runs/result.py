"""What a finished run reports."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from recbole.data.dataset import Dataset
from recbole.evaluator import DataStruct
from recbole.utils import ModelType

from recbole_sancf.bridge.config import to_config
from recbole_sancf.data.split import Splits
from recbole_sancf.evaluation.metrics import per_user
from recbole_sancf.evaluation.pair_ranks import PAIRS
from recbole_sancf.folder import FORMAT_VERSION, RunFolder
from recbole_sancf.models.base import FittedModel, Recommender
from recbole_sancf.ops import Backend, choose_backend
from recbole_sancf.options.parse import dotted
from recbole_sancf.options.properties import model_defaults
from recbole_sancf.options.schema import MachineOptions, Options, Values, keys_of
from recbole_sancf.pairs import fingerprint, ids_of, pairs_of
from recbole_sancf.protocols import protocol_of
from recbole_sancf.training.trainer import ResumableTrainer
from recbole_sancf.version import __version__
from recbole_sancf.writing import write_table


def describe_preset(options: Options) -> str | None:
    if not (name := options.get("preset")):
        return None
    preset = model_defaults(protocol_of(options).model_class(options.model_class), name)
    own = dotted(options.values())
    changed = [key for key, value in dotted(preset).items() if own.get(key) != value]
    return name + (f", except {', '.join(changed)}" if changed else "")


def heading(options: Options, splits: Splits) -> dict[str, Any]:
    named: dict[str, Any] = {"model": options.model_class.__name__, "dataset": options.dataset_name}
    named |= {"protocol": options.protocol, "seed": options.seed}
    return named | {"evaluation": protocol_of(options).describe(splits)}


def values_in_force(folder: RunFolder, model: torch.nn.Module) -> Values:
    """The stored options, with those that the model has derived from the data in their place."""
    values = folder.read_options() | getattr(model, "trainer_options", {})
    return {key: value for key, value in values.items() if key not in keys_of(MachineOptions)}


def count_parameters(model: torch.nn.Module) -> int:
    fitted = model.solution.values() if isinstance(model, FittedModel) else ()
    return sum(tensor.numel() for tensor in fitted or model.parameters() if tensor.is_floating_point())


def _backend(trainer: ResumableTrainer) -> Backend:
    if isinstance(trainer.model, Recommender):
        return trainer.model.backend
    return choose_backend(trainer.options.backend, trainer.options.device)


def summary(trainer: ResumableTrainer, test_result: dict[str, float], test_seconds: float) -> dict[str, Any]:
    options = trainer.options
    return {
        "format_version": FORMAT_VERSION,
        **heading(options, trainer.splits),
        "preset": describe_preset(options),
        "best_epoch": trainer.best_epoch,
        "best_valid_score": trainer.best_valid_score if trainer.best_valid_result else None,
        "valid_score_bigger": options.maximizes,
        "best_valid_result": trainer.best_valid_result,
        "test_result": test_result,
        **trainer.notes,
        **trainer.splits.summary(),
        "train_fingerprint": fingerprint(trainer.splits.refitted(options.refit).train),
        "parameters": count_parameters(trainer.model),
        "is_fitted": options.is_fitted,
        "device": str(options.device),
        "backend": _backend(trainer).name,
        "threads": torch.get_num_threads(),
        "seconds": {
            "epochs": [epoch["seconds"] for epoch in trainer.history],
            "build": trainer.state.build_seconds,
            "test": test_seconds,
        },
        "peak_bytes": trainer.peak_memory(),
        "versions": {
            "recbole-sancf": __version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("recbole", "torch", "numpy", "scipy", "pandas")},
        },
        "config": values_in_force(trainer.folder, trainer.model),
        "history": [{key: epoch[key] for key in epoch if key != "seconds"} for epoch in trainer.history],
    }


def write_details(
    options: Options, splits: Splits, collected: DataStruct, per_user_file: Path, per_pair_file: Path | None
) -> None:
    table = _per_user_table(options, splits, collected)
    if per_pair_file and PAIRS in collected:
        write_table([_per_pair_table(splits.train, collected[PAIRS], table["user_id"])], per_pair_file)
    write_table([table], per_user_file)


def _per_pair_table(train: Dataset, pairs: pd.DataFrame, user_of_list: pa.ChunkedArray) -> pa.Table:
    lists, items = pairs["list"].to_numpy(), pairs["item"].to_numpy()
    users = train.token2id(train.uid_field, user_of_list.to_pylist())[lists]
    activity, popularity = (
        np.bincount(train.inter_feat[field], minlength=train.num(field))
        for field in (train.uid_field, train.iid_field)
    )
    ids = {"user_id": user_of_list.take(lists), "item_id": pa.array(ids_of(train)["items"]).take(items)}
    counts = {"user_activity": activity[users], "item_popularity": popularity[items]}
    return pa.table(ids | {"rank": pairs["rank"].to_numpy(float)} | counts | {"list": lists})


def _per_user_table(options: Options, splits: Splits, collected: DataStruct) -> pa.Table:
    """A row for each ranked list, with the user's own ids. Several held-out items share one cell."""
    config, test = to_config(options), splits.test
    users, items = pairs_of(test).numpy()
    ids = {"user_id": test.id2token(test.uid_field, users), "item_id": test.id2token(test.iid_field, items)}
    table = pd.DataFrame(ids, index=users)
    # Lists are ranked in the order of users, except that a sequential model ranks all items once per row.
    if not (config["MODEL_TYPE"] == ModelType.SEQUENTIAL and config["eval_args"]["mode"]["test"] == "full"):
        table = table.sort_index(kind="stable")
        if not table.index.is_unique and not (options.samples_test and splits.ranks_each_row()):
            table["item_id"] = _quoted(table["item_id"], options.seq_separator)
            table = table.groupby(level=0).agg({"user_id": "first", "item_id": options.seq_separator.join})
    return pa.Table.from_pandas(table.assign(**per_user(config, collected)), preserve_index=False)


def _quoted(ids: pd.Series, separator: str) -> pd.Series:
    """As in CSV, where an id holds the separator."""
    is_plain = ~(ids.str.contains(separator, regex=False) | ids.str.startswith('"'))
    return ids.where(is_plain, '"' + ids.str.replace('"', '""') + '"')
