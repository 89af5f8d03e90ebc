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
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise yaml.YAMLError(
                    f"{name!r} is given twice, on lines {lines[name]} and {line}: join the two"
                )
            lines[name] = line
        return super().construct_mapping(node, deep)


def _load(source: str | bytes) -> Any:
    # BaseLoader builds only text, lists and dicts: no code runs, and 2024-10-12 or 007 is not converted.
    return yaml.load(source, _UniqueKeys)


def config_paths(config_files: StrPath | Iterable[StrPath] | None) -> list[StrPath]:
    """RecBole separates the names with spaces, but one name may hold a space too."""
    if isinstance(config_files, str | os.PathLike):
        return [config_files] if Path(config_files).exists() else list(str(config_files).split())
    return [path for item in config_files or () for path in config_paths(item)]


def read_config_file(path: StrPath) -> Options:
    try:
        options = _load(Path(path).read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise RunError(f"cannot read config file {path}: {error}") from error
    if not isinstance(options, dict):
        raise RunError(f"config file {path} must hold lines of the form 'option: value'")
    if "accept_terms" in options:  # files are passed on, and would accept for someone else
        raise RunError(f"{path}: accept_terms is each user's own choice, so it can only be a flag")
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


def looked_up(options: Options, dotted_key: str, default: Any = None) -> Any:
    value: Any = options
    for key in dotted_key.split("."):
        if not isinstance(value, dict) or key not in value:
            return default
        value = value[key]
    return value


def rebased(options: Options, old: Options, new: Options) -> Options:
    """The options, with each value that is only the old default replaced by the new default."""
    result = {}
    for key, value in options.items():
        own, before, after = (_by_phase(key, layer.get(key)) for layer in (options, old, new))
        if isinstance(own, dict) and isinstance(before, dict) and key not in _SINGLE_CHOICES:
            result[key] = rebased(own, before, after or {})
        elif key not in old or own != before:
            result[key] = value
        elif key in new:
            result[key] = after
    return result


def _by_phase(key: str, value: Any) -> Any:
    return {"valid": value, "test": value} if key == "mode" and isinstance(value, str) else value


def merge(*layers: Options) -> Options:
    """Later layers win, key by key, in nested dicts too."""
    merged: Options = {}
    for layer in layers:
        for key, value in layer.items():
            earlier = _by_phase(key, merged.get(key))
            if isinstance(value, dict):
                value = merge(
                    earlier if isinstance(earlier, dict) and key not in _SINGLE_CHOICES else {}, value
                )
            merged[key] = value
    return merged
