"""Makes a run of protocol `recbole` out of a checkpoint of stock RecBole, which is only read."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import torch

from recbole_sancf.bridge.own import is_users_own
from recbole_sancf.bridge.pickles import StockCheckpoint, read_checkpoint
from recbole_sancf.bridge.registry import find_model
from recbole_sancf.errors import RunError, prefixed
from recbole_sancf.files import as_path
from recbole_sancf.folder import RunFolder
from recbole_sancf.options import properties
from recbole_sancf.options.schema import MachineOptions, Options, Values, keys_of
from recbole_sancf.runs.configure import SELF_CONTAINED, configure
from recbole_sancf.training.trainer import ResumableTrainer

REDRAWN = (
    "stock RecBole cannot repeat its sampled negatives, so the test uses fixed ones, and may score otherwise"
)
_OF_THE_OLD_RUN = {*keys_of(MachineOptions), "single_spec", "local_rank", "offset", "verbose", "log_wandb"}
_OF_THE_OLD_RUN |= {"worker", "valid_neg_sample_args", "test_neg_sample_args", "eval_neg_sample_args"}


def is_checkpoint(path: Path) -> bool:
    return path.suffix == ".pth" and path.is_file()


def run_at(name: str, written: object) -> Path:
    """The weights in a run folder stand for that folder, which knows their data."""
    folder = RunFolder((path := as_path(name, written)).parent)
    is_weights = path in (folder.checkpoint_file, folder.stock_checkpoint_file)
    return folder.path if is_weights and folder.data_file.exists() else path


def options_of(path: Path, old: StockCheckpoint, classes: Iterable[Any], flags: Mapping[str, Any]) -> Options:
    """`classes` are those of the user's own that are at hand."""
    model, dataset = _model_class(path, old, classes), old.config["dataset"]
    known = {*properties.recbole_defaults(model, dataset), *properties.model_defaults(model)}
    known |= {*properties.UNLISTED_BY_RECBOLE.get(old.model, []), "eta", "tail_ratio"}
    keys = [key for key in old.config if (key in known or is_users_own(model)) and key not in _OF_THE_OLD_RUN]
    values: Values = {key: SELF_CONTAINED.get(key, old.config[key]) for key in keys}
    if (values.get("train_neg_sample_args") or {}).get("sample_num", "none") == "none":
        values["train_neg_sample_args"] = None
    values |= {"dataset": dataset, "protocol": "recbole", "data_path": str(_data_path(path, old.config))}
    with prefixed(path):
        options = configure({**flags, "model": model}, stored=values)
    return options.replace(fixed_negatives=options.samples_test)


def _model_class(path: Path, old: StockCheckpoint, classes: Iterable[Any]) -> type:
    if given := [kind for kind in classes if isinstance(kind, type) and kind.__name__ == old.model]:
        return given[0]
    advice = f"{path} holds a model of your own: give it as --model=FILE.py:{old.model}"
    if old.module.partition(".")[0] not in ("recbole", "recbole_sancf"):
        raise RunError(advice)
    try:
        return find_model(old.model)
    except RunError as error:  # it was added to a copy of RecBole
        raise RunError(advice) from error


def _data_path(path: Path, config: Values) -> Path:
    """RecBole stores the dataset's own folder, often relative to where it ran: a folder above the file."""
    if config["dataset"] == "ml-100k":  # which it always takes from its package
        return properties.RECBOLE_PROPERTIES.parent / "dataset_example"
    stored = Path(PureWindowsPath(config["data_path"]).as_posix())
    places = [folder / stored for folder in (*path.absolute().parents, Path.cwd())]
    return next(filter(Path.is_dir, places), places[-1]).parent


def adopt(trainer: ResumableTrainer, path: Path) -> None:
    """Gives the trainer the old weights as its best, once they are shown to fit its data."""
    old, options = read_checkpoint(path), trainer.options
    advice = f"its data has changed, or is not that in {options.data_path}: see --data_path"
    arrays = {name: value for name, value in old.attributes.items() if isinstance(value, np.ndarray)}
    attributes = {name: value for name, value in old.attributes.items() if name not in arrays}
    # A fitted model has just computed its matrices again.
    kept = {} if options.is_fitted else arrays
    state = {"state_dict": old.state_dict, "attributes": attributes}
    try:
        trainer.state.load(state | {"arrays": {k: torch.tensor(v) for k, v in kept.items()}}, options.device)
    except RunError as error:
        raise RunError(f"the weights in {path} have other sizes than the model: {advice}") from error
    valid = trainer.take_as_trained(str(path.absolute()), old.epoch, validates=math.isfinite(old.valid_score))
    # Ids and splits follow the order of the rows, so equal sizes prove little. The stored score proves more.
    if valid and abs(trainer.best_valid_score - old.valid_score) > _slack(trainer, old):
        scores = f"{old.valid_score}, and now has {trainer.best_valid_score}"
        raise RunError(f"{path} had a validation {options.valid_metric} of {scores}: {advice}")
    trainer.save_progress()


def _slack(trainer: ResumableTrainer, old: StockCheckpoint) -> float:
    """For ties that another machine orders otherwise, and for negatives that are drawn anew."""
    valid = trainer.splits.valid
    n_users = len(valid.inter_feat[valid.uid_field].unique())
    is_sampled = trainer.options.eval_args["mode"]["valid"] != "full"
    return 0.05 * abs(old.valid_score) + 1 / (n_users**0.5 if is_sampled else n_users)
