"""Turns options as users write them, in flags, files or Python, into typed and nested values."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from recbole_sancf.errors import RunError
from recbole_sancf.files import StrPath

Options = dict[str, Any]

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOTHING = {"", "~", "null", "None"}
_TEXT_SUFFIXES = ("_path", "_dir", "_url", "_format", "_num_interval", "encoding")
# Lists whose default does not show it.
_LISTS = re.compile(
    r"columns|\w+_col\.\w+|alias_of_\w+|.*\.[RT]S|benchmark_filename|normalize_field|additional_feat_suffix"
)
# These hold one choice, so a later value replaces the earlier one.
_SINGLE_CHOICES = {"split", "threshold"}


class _UniqueKeys(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{twice[0]!r} is given twice, and only one would count")
        return super().construct_mapping(node, deep)


def _load(source: str | bytes, unique_keys: bool = False) -> Any:
    # BaseLoader builds only text, lists and dicts: no code runs, and 2024-10-12 or 007 is not converted.
    return yaml.load(source, _UniqueKeys if unique_keys else yaml.BaseLoader)


def config_paths(config_files: StrPath | Iterable[StrPath] | None) -> list[StrPath]:
    """RecBole separates the names with spaces, but one name may hold a space too."""
    if isinstance(config_files, str | os.PathLike):
        return [config_files] if Path(config_files).exists() else list(str(config_files).split())
    return [path for item in config_files or () for path in config_paths(item)]


def read_config_file(path: StrPath, unique_keys: bool = False) -> Options:
    try:
        options = _load(Path(path).read_bytes(), unique_keys) or {}
    except (OSError, yaml.YAMLError) as error:
        raise RunError(f"cannot read config file {path}: {error}") from error
    if not isinstance(options, dict):
        raise RunError(f"config file {path} must hold lines of the form 'option: value'")
    return options


def typed(key: str, value: Any, default: Any = "") -> Any:
    """The value of an option, read in the way that its default suggests."""
    if isinstance(default, str) or key.endswith(_TEXT_SUFFIXES) or key.startswith("val_interval."):
        return _text(value)
    holds_list = (isinstance(default, list) or _LISTS.fullmatch(key)) and not (
        isinstance(value, str) and value in {"*", *_NOTHING}
    )
    if holds_list and isinstance(value, str) and not value.startswith("["):
        value = f"[{value}]"
    try:
        if key == "val_interval":  # holds intervals and ids, which stay text
            return _load(value) if isinstance(value, str) and value.startswith("{") else _text(value)
        value = _literal(value)
    except yaml.YAMLError as error:
        raise RunError(f"{key}: {value!r} is not a well-formed list or dict") from error
    return [value] if holds_list and not isinstance(value, list | None) else value


def _text(value: Any) -> Any:
    if not isinstance(value, str):
        return str(value) if isinstance(value, os.PathLike) or type(value) is int else value
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":  # RecBole's users quote twice
        with suppress(yaml.YAMLError):
            return _load(value)
    return None if value in _NOTHING else value


def _literal(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str) and value.startswith(("[", "{")):
        value = _load(value)
    if isinstance(value, Mapping):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_literal(item) for item in value]
    if not isinstance(value, str):
        return value
    for number in (int, float):
        with suppress(ValueError):
            return number(value)
    return _WORDS.get(value.lower(), _text(value))


def nested(dotted_key: str, value: Any) -> Options:
    for key in reversed(dotted_key.split(".")):
        value = {key: value}
    return value


def dotted(options: Options) -> Options:
    """The reverse of `nested`."""
    flat: Options = {}
    for key, value in options.items():
        is_branch = isinstance(value, dict) and value and key not in _SINGLE_CHOICES
        flat |= (
            {f"{key}.{inner}": item for inner, item in dotted(value).items()} if is_branch else {key: value}
        )
    return flat


def merge(*layers: Options) -> Options:
    """Later layers win, key by key, in nested dicts too."""
    merged: Options = {}
    for layer in layers:
        for key, value in layer.items():
            earlier = merged.get(key)
            if key == "mode" and isinstance(earlier, str) and isinstance(value, dict):
                earlier = {"valid": earlier, "test": earlier}
            if isinstance(value, dict):
                value = merge(
                    earlier if isinstance(earlier, dict) and key not in _SINGLE_CHOICES else {}, value
                )
            merged[key] = value
    return merged
