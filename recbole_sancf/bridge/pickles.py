"""Reads a checkpoint of stock RecBole, which is a pickle, without running anything that it names.

Only tensors and containers are built. Every other type on the allow-list becomes an inert `_Record`.
"""

import builtins
import collections
import pickle
import re
import zipfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

from recbole_sancf.errors import RunError
from recbole_sancf.ops import TENSOR_BUILDERS

_CONTAINERS = {
    **{f"builtins.{n}": getattr(builtins, n) for n in ("set", "frozenset", "list", "dict", "int", "float")},
    "collections.OrderedDict": collections.OrderedDict,
    "collections.defaultdict": collections.defaultdict,
    "torch.Size": torch.Size,
}
_RECORDED = re.compile(
    r"recbole\.(config\.configurator\.Config|utils\.enum_type\.\w+)"
    r"|recbole_sancf\.bridge\.(config\.RunConfig|options\.GivenOptions)"
    r"|numpy\.(dtype|ndarray|matrix|_?core\.multiarray\.(_reconstruct|scalar))"
    r"|scipy\.sparse\.\w+\.\w+_(matrix|array)"
    r"|torch\.(device|b?float\d+|int\d+)|yaml\.loader\.\w+Loader|collections\.Counter|pathlib\.(\w+\.)?\w+Path"
)


class StockCheckpoint(NamedTuple):
    model: str  # the name of its class
    module: str
    config: dict[str, Any]  # the values that YAML can hold
    epoch: int
    valid_score: float
    state_dict: dict[str, torch.Tensor]
    attributes: dict[str, Any]  # the tensors, arrays and numbers of `other_parameter`


class _Record:
    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """The entries of a `dok_matrix`."""


def read_checkpoint(path: Path) -> StockCheckpoint:
    strangers: set[str] = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (name := f"{module}.{name}") in TENSOR_BUILDERS:
                return partial(TENSOR_BUILDERS[name])  # a pickle can set attributes, so it gets a copy
            if name not in _CONTAINERS and not _RECORDED.fullmatch(name):
                strangers.add(name)
            return _CONTAINERS.get(name) or type("Record", (_Record,), {"name": name})

    checkpoint = failure = None
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            # torch would hand a file with constants.pkl to TorchScript, which runs code. It skips checksums.
            if any(name.endswith("constants.pkl") for name in archive.namelist()) or archive.testzip():
                raise zipfile.BadZipFile
            file.seek(0)
            reader = SimpleNamespace(__name__=__name__, Unpickler=Unpickler)
            contents = torch.load(file, "cpu", pickle_module=reader, weights_only=False)
            strangers.discard(contents["config"].state["model_class"].name)
            checkpoint = _checkpoint(contents)
        except Exception as error:  # a pickle can hold anything in any place
            failure = error
    if strangers:
        raise RunError(f"{path} holds {min(strangers)}, which is no plain data, so it is not loaded")
    if not checkpoint:
        raise RunError(f"{path} is damaged, or is no checkpoint of RecBole 1.x") from failure
    return checkpoint


def _checkpoint(contents: dict[str, Any]) -> StockCheckpoint:
    config = contents["config"].state
    module, _, model = config["model_class"].name.rpartition(".")
    values = _plain(config["final_config_dict"])
    if not {"eval_args", "dataset", "data_path", "seed"} <= values.keys():
        raise KeyError("eval_args")
    weights = {name: torch.as_tensor(tensor) for name, tensor in contents["state_dict"].items()}
    others = {name: _value(value) for name, value in (contents.get("other_parameter") or {}).items()}
    others = {name: value for name, value in others.items() if not isinstance(value, _Record)}
    score = float(_value(contents["best_valid_score"]))
    return StockCheckpoint(model, module, values, int(contents["epoch"]) + 1, score, weights, others)


def _value(value: Any) -> Any:
    """numpy's numbers and arrays of numbers, from their bytes, and paths."""
    if not isinstance(value, _Record):
        return value
    if value.name.startswith("pathlib."):
        return str(Path(*value.arguments))
    if value.name.endswith(".scalar"):
        (kind, data), shape, is_fortran = value.arguments, None, False
    elif value.name.endswith("._reconstruct"):
        _, shape, kind, is_fortran, data = value.state
    else:
        return value
    if (dtype := np.dtype(str(kind.arguments[0]))).kind not in "biuf":
        return value
    numbers = np.frombuffer(data, dtype.newbyteorder(kind.state[1]))
    return numbers.item() if shape is None else numbers.reshape(shape, order="F" if is_fortran else "C")


def _plain(value: Any) -> Any:
    """Without RecBole's enums and whatever else it derives from the options."""
    if isinstance(value, dict):
        items = {key: _plain(item) for key, item in value.items()}
        return {key: item for key, item in items.items() if not isinstance(item, _Record | type)}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value := _value(value), np.ndarray) else value
