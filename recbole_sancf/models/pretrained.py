"""Weights from the folder of an earlier run."""

from pathlib import Path

from recbole.data.dataset import Dataset
from torch import Tensor

from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.pairs import fingerprint


def pretrained_weights(path: str, model: str, sizes: dict[str, int], train: Dataset) -> dict[str, Tensor]:
    folder = RunFolder(Path(path))
    options = folder.read_options()
    if options["model"] != model:
        raise RunError(f"{path} holds a run of {options['model']}, where one of {model} is needed")
    for option, size in sizes.items():
        if options[option] != size:
            raise RunError(f"{path} has {option}={options[option]}, where this model needs {size}")
    # Weights from another split have seen this run's test items.
    if folder.read_result()["train_fingerprint"] != fingerprint(train):
        raise RunError(f"{path} was trained on other data, or on another split of it ({options['dataset']})")
    return read_tensors(folder.checkpoint_file)["state_dict"]
