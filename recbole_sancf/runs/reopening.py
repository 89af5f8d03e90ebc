"""The configuration of a run that already has a folder."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import torch

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.options import TEAM_OPTIONS
from recbole_sancf.errors import RunError
from recbole_sancf.files import StrPath
from recbole_sancf.folder import RunFolder

# These say where and how visibly a run works, and change nothing about it.
CIRCUMSTANCES = (
    *(
        "backend",
        "use_gpu",
        "gpu_id",
        "show_progress",
        "state",
        "data_path",
        "download_url",
        "checkpoint_dir",
    ),
    *TEAM_OPTIONS,
)
# These name files outside the folder, which RecBole would unpickle. A checkpoint replaces what they hold.
SELF_CONTAINED = {
    "use_pretrain": False,
    "pretrain_path": None,
    "mf_pretrain_path": None,
    "mlp_pretrain_path": None,
    "train_method": "no_pretrain",
    "dataset_save_path": None,
    "dataloaders_save_path": None,
    "save_dataset": False,
    "save_dataloaders": False,
}


def reopened_config(
    folder: RunFolder,
    options: Mapping[str, Any],
    config_files: Iterable[StrPath] = (),
    *,
    may_change: Collection[str] = CIRCUMSTANCES,
) -> RunConfig:
    stored = folder.read_options()
    if str(stored.get("gpu_id", "")).isdigit() and int(stored["gpu_id"]) >= torch.cuda.device_count():
        stored["gpu_id"] = "0"  # the folder has moved to a machine with fewer GPUs
    stored = {key: value for key, value in stored.items() if key not in TEAM_OPTIONS}
    config = RunConfig(options, config_files, stored)
    for key, value in config.options.items():
        if (
            key not in may_change
            and (key in stored or key in config.given.written)
            and value != stored.get(key)
        ):
            raise RunError(
                f"the run in {folder.path} has {key}={stored.get(key)}, which cannot change to {value}"
            )
    if {**config["eval_args"], "mode": None} != {**stored["eval_args"], "mode": None}:
        raise RunError(f"the run in {folder.path} has its split, so of eval_args only the mode can change")
    if folder.checkpoint_file.exists():
        config.final_config_dict |= {key: value for key, value in SELF_CONTAINED.items() if key in config}
        if config["pre_model_path"]:
            config["pre_model_path"] = str(folder.checkpoint_file)
    return config
