"""Turns options as users write them, in flags, YAML or Python, into checked and nested values."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from recbole_sancf.errors import RunError, brief, cannot, nearest, unknown
from recbole_sancf.files import StrPath
from recbole_sancf.options import types as t
from recbole_sancf.options.schema import Values
from recbole_sancf.yaml_files import MAX_BYTES, MAX_DEPTH, load_written

_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOTHING = {"", "~", "null", "None"}
_SINGLE_CHOICES = {"split", "threshold"}  # a later value replaces these dicts whole
_AMOUNT_OR_LIST = {"seeds", "val_interval"}  # one number means something else than a list of one
_AMOUNT = re.compile(r"-?(0|[1-9]\d*)(\.\d*)?")
# RecBole's models declare no types. These names mean the same in all of them.
_COMMON_TYPES = {
    "embedding_size": t.Size,
    "n_layers": Annotated[int, t.whole(0, 1000)],
    **dict.fromkeys(["dataset_save_path", "dataloaders_save_path"], str | None),
    "teacher": Literal["CrossNet", "CIN"],  # KD_DAGFM runs this as code
    **dict.fromkeys(["dropout_prob", "dropout", "node_dropout", "message_dropout"], t.Probability),
}
_COUNTS = [Annotated[int, t.whole(least, 10**7)] for least in (0, 1)]
_NAMES_A_COUNT = re.compile(r"(^|_)(k|n|num|size|dim|dimension|epochs|layers|steps?)(_|$)")


def config_paths(config_files: StrPath | Iterable[StrPath] | None) -> list[StrPath]:
    """RecBole separates the names with spaces, but one name may hold a space too."""
    if isinstance(config_files, str | os.PathLike):
        return [config_files] if Path(config_files).exists() else list(str(config_files).split())
    if not isinstance(config_files, Iterable | None):
        raise RunError(f"config_files must be paths, not {brief(config_files)}")
    return [path for item in config_files or () for path in config_paths(item)]


def read_config_file(path: StrPath) -> Values:
    try:
        with Path(path).open("rb") as file:
            options = load_written(file.read(MAX_BYTES + 1)) or {}
    except OSError as error:
        raise cannot("read config file", path, error) from error
    except yaml.YAMLError as error:
        raise RunError(f"cannot read config file {path}: {error}") from error
    if not isinstance(options, dict):
        raise RunError(f"config file {path} must hold lines of the form 'option: value'")
    if "accept_terms" in options:  # files are passed on, and would accept for someone else
        raise RunError(f"{path}: accept_terms is each user's own choice, so it can only be a flag")
    return options


def type_of(key: str, declarations: Iterable[type[t.Frozen]], default: Any = None) -> Any:
    """As the first of these classes declares it. Otherwise the type of its default, where that is known."""
    for declaration in declarations:
        if field := declaration.model_fields.get(key):
            return field.rebuild_annotation()
    if key in _COMMON_TYPES:
        return _COMMON_TYPES[key]
    if type(default) not in (int, float):
        return {bool: t.Switch, str: str | None, list: list, dict: dict | None}.get(type(default), Any)
    if type(default) is int and default >= 0 and _NAMES_A_COUNT.search(key):
        is_size = default and key.endswith(("size", "dim", "dimension", "m_step"))
        return _COUNTS[bool(is_size)]
    return t.Number if default < 0 else t.NotNegative


def parse(key: str, written: Any, kind: Any) -> Any:
    """The first reading of a value that its type accepts. For `a.b=1` it is the value of `a`: {"b": 1}."""
    name, failures = key.partition(".")[0], []
    if isinstance(written, str) and "\0" in written:
        raise RunError(f"{key} holds the character NUL, which no name or path can")
    if key.count(".") > MAX_DEPTH:
        raise RunError(f"{name} is nested more than {MAX_DEPTH} levels deep")
    for reading in _readings(written, not (name in _AMOUNT_OR_LIST and _AMOUNT.fullmatch(str(written)))):
        value = nested(key, reading)[name]
        try:
            _adapter(kind).validate_python(value)
            return value
        except ValidationError as error:
            failures.append(error)
    # A reading of the right type has the more telling complaint.
    raise explained(min(failures, key=lambda error: error.errors()[0]["type"].endswith("_type")), name)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind, config=None if hasattr(kind, "__total__") else ConfigDict(strict=True))


def explained(error: ValidationError, *outer: str) -> RunError:
    """pydantic's first complaint, as one line."""
    first = error.errors()[0]
    # pydantic also lists places in a list, and branches of a union such as list[str].
    key = ".".join(part for part in (*outer, *first["loc"]) if isinstance(part, str) and "[" not in part)
    if first["type"] == "extra_forbidden":
        return unknown("option", key, (f"{key.rpartition('.')[0]}.{name}" for name in t.NESTED_KEYS))
    expected = re.sub(r"^Value error, |^Input should be ", "", first["msg"])
    expected = "a dict with names as its keys" if first["type"] == "invalid_key" else expected
    if not key:  # the options do not go together
        return RunError(expected)
    is_choice = expected.startswith(("one of", "'"))
    choices = re.findall(r"\w+", expected.removeprefix("one of ")) if is_choice else []
    hint = f"; {nearest(first['input'], set(choices) - {'or'})}" if choices else ""
    expected = re.sub(r"^List should have", "a list of", expected).partition(" after validation")[0]
    return RunError(f"{key} must be {expected}, not {brief(first['input'])}{hint}")


def _readings(written: Any, may_be_list: bool) -> Iterator[Any]:
    """As a literal, as text, and as a list whose brackets were left out."""
    as_list = [(literal, f"[{written}]" if isinstance(written, str) else [written]), (_as_names, written)]
    for read, value in [(literal, written), (_as_text, written), (_text, written), *as_list * may_be_list]:
        with suppress(yaml.YAMLError):
            yield read(value)


def _as_names(value: Any) -> Any:
    """A list of names such as `no` or `007`, with or without its brackets, or a dict of such lists."""
    if isinstance(value := _as_text(value) if str(value).startswith("{") else value, Mapping):
        return {key: own if _is_range(str(own)) else _as_names(own) for key, own in value.items()}
    if not isinstance(value, str) or value in _NOTHING:
        return _text(value)
    return load_written(value if value.startswith("[") else f"[{value}]")


def _is_range(text: str) -> bool:
    """An interval, or a number that may be meant as a bound."""
    return text.startswith(("[", "(")) or bool(_AMOUNT.fullmatch(text))


def _text(value: Any) -> Any:
    if not isinstance(value, str):
        return str(value) if isinstance(value, os.PathLike) or type(value) is int else value
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":  # RecBole's users quote twice
        with suppress(yaml.YAMLError):
            return load_written(value)
    return None if value in _NOTHING else value


def _as_text(value: Any) -> Any:
    """A dict or a list whose leaves stay text, as ids such as 007 must."""
    if isinstance(value, str) and value.startswith(("{", "['", '["')):
        value = load_written(value)
    if isinstance(value, Mapping):
        return {key: _as_text(item) for key, item in value.items()}
    return list(map(_text, value)) if isinstance(value, list | tuple) else _text(value)


def literal(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, str) and value.startswith(("[", "{")):
        value = load_written(value)
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [literal(item) for item in value]
    if not isinstance(value, str):
        return value
    for number in (int, float):
        with suppress(ValueError):
            return number(value)
    return _WORDS.get(value.lower(), _text(value))


def nested(dotted_key: str, value: Any) -> Values:
    for key in reversed(dotted_key.split(".")):
        value = {key: value}
    return value


def dotted(options: Values) -> Values:
    """The reverse of `nested`."""
    flat: Values = {}
    for key, value in options.items():
        is_branch = isinstance(value, dict) and value and key not in _SINGLE_CHOICES
        flat |= (
            {f"{key}.{inner}": item for inner, item in dotted(value).items()} if is_branch else {key: value}
        )
    return flat


def looked_up(options: Values, dotted_key: str, default: Any = None) -> Any:
    value: Any = options
    for key in dotted_key.split("."):
        if not isinstance(value, dict) or key not in value:
            return default
        value = value[key]
    return value


def rebased(options: Values, old: Values, new: Values) -> Values:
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


def merge(*layers: Values) -> Values:
    """Later layers win, key by key, in nested dicts too."""
    merged: Values = {}
    for layer in layers:
        for key, value in layer.items():
            earlier = _by_phase(key, merged.get(key))
            if isinstance(value, dict):
                extends = isinstance(earlier, dict) and key not in _SINGLE_CHOICES
                value = merge(earlier if extends else {}, value)
            merged[key] = value
    return merged
