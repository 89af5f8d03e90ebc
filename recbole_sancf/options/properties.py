"""Reads the property files, ours and RecBole's: the one source of defaults."""

from copy import deepcopy
from functools import cache
from pathlib import Path

import recbole
import yaml
from recbole.config import Config

from recbole_sancf.options.schema import DataOptions, Values, keys_of

# A wheel carries the files inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parents[1]
PROPERTIES = _PACKAGE / "properties" if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent / "properties"
RECBOLE_PROPERTIES = Path(recbole.__file__).parent / "properties"
# RecBole's models read these, though their property files lack them.
UNLISTED_BY_RECBOLE = {
    "AutoInt": ["has_residual"],
    "DiffRec": ["norm"],
    "FEARec": ["contrast", "sim", "tau", "use_filter"],
    "HRM": ["reg_weight"],
    "KD_DAGFM": ["cin", "feature_num"],
}
# RecBole 1.2 ignores these keys of its earlier releases, which are still common in config files.
REPLACED_BY = {
    old: new
    for new, olds in {
        "eval_args": "eval_setting split_ratio leave_one_num group_by_user real_time_process",
        "train_neg_sample_args": "neg_sampling training_neg_sample_num training_neg_sample_distribution",
        "val_interval": "lowest_val highest_val equal_val not_equal_val",
        "user_inter_num_interval": "min_user_inter_num max_user_inter_num",
        "item_inter_num_interval": "min_item_inter_num max_item_inter_num",
        "alias_of_user_id and alias_of_item_id": "fields_in_same_space",
        "unused_col": "drop_filter_field drop_preload_weight",
        "TensorBoard's curves": "draw_loss_pic",
    }.items()
    for old in olds.split()
}


@cache
def _read(path: Path) -> Values:
    return (yaml.safe_load(path.read_bytes()) or {}) if path.is_file() else {}


def read_properties(*names: str) -> Values:
    """Of `properties/NAMES.yaml`. Empty if there is no such file."""
    return deepcopy(_read(PROPERTIES / f"{'/'.join(names)}.yaml"))


def shipped(kind: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((PROPERTIES / kind).glob("*.yaml"))}


def dataset_properties(name: str) -> tuple[Values, Values]:
    """The defaults of one of the paper's datasets, and what else is known about it. Empty for others."""
    values = read_properties("dataset", name) if name in shipped("dataset") else {}
    return values, values.pop("about", {})


def model_defaults(model: type, preset: str | None = None) -> Values:
    """The defaults of one of our classes, with those that it inherits, or its preset."""
    kind = f"preset/{preset}" if preset else "model"
    names = [cls.__name__ for cls in reversed(model.__mro__) if cls.__module__.startswith("recbole_sancf.")]
    return {key: value for name in names for key, value in read_properties(kind, name).items()}


def recbole_defaults(model: type, dataset: str) -> Values:
    return deepcopy(_recbole_defaults(model, dataset))


@cache
def _recbole_defaults(model: type, dataset: str) -> Values:
    config = object.__new__(Config)  # its constructor reads sys.argv and writes to the environment
    config.parameters, config.yaml_loader = {"Dataset": []}, config._build_yaml_loader()
    config._load_internal_config_dict(model.__name__, model, dataset)
    return {key: value for key, value in config.internal_config_dict.items() if key != "MODEL_TYPE"}


def data_keys() -> list[str]:
    return sorted(keys_of(DataOptions) | set(_read(RECBOLE_PROPERTIES / "dataset" / "sample.yaml")))


def keys_of_any_run() -> set[str]:
    """So that an option of another model can be told from a misspelling."""
    ours = [*shipped("model").values(), *shipped("protocol").values()]
    files = [*RECBOLE_PROPERTIES.glob("model/*.yaml"), *ours]
    return {key for path in files for key in _read(path)} | {"device", *REPLACED_BY}
