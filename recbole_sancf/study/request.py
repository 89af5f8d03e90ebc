"""What the user asks of a study, from a study file and from flags, which have the same keys."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_sancf.bridge.config import FRAME
from recbole_sancf.bridge.rules import check
from recbole_sancf.bridge.values import Options, config_paths, read_config_file, typed
from recbole_sancf.errors import RunError
from recbole_sancf.files import StrPath


@dataclass(frozen=True)
class Settings:
    """The options of the study itself."""

    output_dir: str | None = None
    seeds: int | list[int] = 3
    reference: str | None = None
    both_rankings: bool = False
    trials: int | None = None
    minutes: float | None = None
    prune: bool = True
    workers: int | None = None
    threads: int | None = None
    scheduler: str | None = None

    @property
    def of_the_table(self) -> Options:
        return {"reference": self.reference, "both_rankings": self.both_rankings}

    @classmethod
    def take(cls, options: Options) -> "Settings":
        """Removes them from the options."""
        own = {}
        for key in [field.name for field in fields(cls) if field.name in options]:
            value = options.pop(key)
            if key in ("output_dir", "reference", "scheduler"):
                own[key] = typed(key, value)
            else:
                own[key] = typed(key, value, [] if isinstance(value, str) and "," in value else None)
            check(key, own[key], getattr(cls, key))
        return cls(**own)


class Request:
    def __init__(self, study_file: StrPath | None, flags: Mapping[str, Any]) -> None:
        layers = [read_config_file(study_file) if study_file else {}, dict(flags)]
        self.config_files = [
            path for layer in layers for path in config_paths(layer.pop("config_files", None))
        ]
        self.models, self.datasets = (_entries(kind, layers) for kind in ("model", "dataset"))
        own = {field.name for field in fields(Settings)}
        self.settings = Settings.take({k: layer.pop(k) for layer in layers for k in list(layer) if k in own})
        self.shared = layers


def _entries(kind: str, layers: list[Options]) -> dict[str, Options]:
    """The models or datasets by name, each with its own options. Removes them from the layers.

    The last layer that lists any chooses, and an earlier one may have defined what it names.
    """
    defined: dict[str, Options] = {}
    chosen: list[str] = []
    for layer in layers:
        for key in [key for key in layer if key in (kind, f"{kind}s")]:
            value = layer.pop(key)
            listed = _named(kind, [value] if key == kind else value)
            defined |= {name: defined.get(name, {}) | own for name, own in listed.items()}
            chosen = list(listed)
        for key in [key for key in layer if key.startswith(f"{kind}s.")]:
            names = [name for name in defined if key.startswith(f"{kind}s.{name}.")]
            if not names:
                raise RunError(f"{key} names none of the {kind}s: write it as {kind}s.NAME.OPTION")
            name = max(names, key=len)
            defined[name][key.removeprefix(f"{kind}s.{name}.")] = layer.pop(key)
    return {name: {kind: name} | defined[name] for name in chosen}


def _named(kind: str, given: Any) -> dict[str, Options]:
    if isinstance(given, str):
        is_list = given.startswith("[")
        given = typed("names", given, []) if is_list else [name for name in given.split(",") if name.strip()]
    if isinstance(given, Mapping):
        pairs = [(str(name), _own_options(kind, own)) for name, own in given.items()]
    else:
        items = given if isinstance(given, Iterable) and not isinstance(given, pd.DataFrame) else [given]
        pairs = [_name_and_options(kind, item) for item in items]
    named = {name.strip(): own for name, own in pairs}
    if not named or "" in named or len(named) < len(pairs):
        raise RunError(f"{kind}s needs one or more different names, not {[name for name, _ in pairs]}")
    return named


def _own_options(kind: str, own: Any) -> Options:
    if isinstance(own, Mapping):
        return dict(own)
    return {} if own is None or (isinstance(own, str) and typed(kind, own) is None) else {kind: own}


def _name_and_options(kind: str, item: Any) -> tuple[str, Options]:
    if isinstance(item, str | os.PathLike) or type(item) is int:
        return str(Path(item) if isinstance(item, os.PathLike) else item), {}
    if isinstance(item, type | pd.DataFrame):
        return item.__name__ if isinstance(item, type) else FRAME, {kind: item}
    raise RunError(
        f"{kind}s must be a list of names, or a dict such as {{NAME: {{{kind}: ..., OPTION: ...}}}}: "
        f"{item!r} is no name"
    )
