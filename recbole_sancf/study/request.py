"""What the user asks of a study, from a study file and from flags, which have the same keys."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from recbole_sancf.bridge.own import MARKER, imported
from recbole_sancf.bridge.own_metrics import with_metric_names
from recbole_sancf.data.frames import is_data
from recbole_sancf.errors import RunError
from recbole_sancf.files import StrPath
from recbole_sancf.options import types as t
from recbole_sancf.options.parse import config_paths, parse, read_config_file, type_of
from recbole_sancf.options.schema import FRAME, Values

_Seeds = Annotated[
    Annotated[int, t.whole(1, 10_000)] | Annotated[list[t.Seed], Field(min_length=1)],
    t.expecting(
        "a count such as 3, or a list of different seeds", lambda n: type(n) is int or len({*n}) == len(n)
    ),
]


class Settings(t.Frozen):
    """The options of the study itself."""

    output_dir: str | None = None
    seeds: _Seeds = 3
    reference: str | None = None
    both_rankings: t.Switch = False
    fast_first: t.Switch = False
    trials: t.Count | None = None
    minutes: t.Positive | None = None
    prune: t.Switch = True
    workers: t.Count | None = None
    threads: t.Count | None = None
    scheduler: str | None = None

    @classmethod
    def take(cls, *layers: Values) -> "Settings":
        """Removes them from the layers."""
        own = {key: layer.pop(key) for layer in layers for key in list(layer) if key in cls.model_fields}
        return cls(**{key: parse(key, value, type_of(key, [cls])) for key, value in own.items()})


class Request:
    def __init__(self, study_file: StrPath | None, flags: Mapping[str, Any]) -> None:
        layers = [read_config_file(study_file) if study_file else {}, dict(flags)]
        layers = list(map(with_metric_names, layers))
        self.config_files: list[StrPath | Values] = [
            path for layer in layers for path in config_paths(layer.pop("config_files", None))
        ]
        self.models, self.datasets = (_entries(kind, layers) for kind in ("model", "dataset"))
        for own in self.models.values():  # like a flag, a study file may name code. A config file may not
            own["model"] = imported(own["model"])
        self.settings = Settings.take(*layers)
        self.shared = layers


def _entries(kind: str, layers: list[Values]) -> dict[str, Values]:
    """The models or datasets by name, each with its own options. Removes them from the layers.

    The last layer that lists any chooses, and an earlier one may have defined what it names.
    """
    defined: dict[str, Values] = {}
    chosen: list[str] = []
    for layer in layers:
        if {kind, f"{kind}s"} <= layer.keys():
            raise RunError(f"give {kind} or {kind}s, but not both")
        for key in {kind, f"{kind}s"} & layer.keys():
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


def _named(kind: str, given: Any) -> dict[str, Values]:
    if isinstance(given, str) and given.startswith("{"):
        given = parse(f"{kind}s", given, dict)
    if isinstance(given, str):
        is_list = given.startswith("[")
        given = (
            parse(f"{kind}s", given, list) if is_list else [name for name in given.split(",") if name.strip()]
        )
    if isinstance(given, Mapping) and not is_data(given):
        pairs = [(str(name), _own_options(kind, own)) for name, own in given.items()]
    else:
        items = given if isinstance(given, Iterable) and not is_data(given) else [given]
        pairs = [_name_and_options(kind, item) for item in items]
    named = {name.strip(): own for name, own in pairs}
    if not named or "" in named or len(named) < len(pairs):
        raise RunError(f"{kind}s needs one or more different names, not {[name for name, _ in pairs]}")
    return named


def _own_options(kind: str, own: Any) -> Values:
    if isinstance(own, Mapping) and not is_data(own):
        return dict(own)
    is_empty = own is None or (isinstance(own, str) and parse(kind, own, str | None) is None)
    return {} if is_empty else {kind: own}


def _name_and_options(kind: str, item: Any) -> tuple[str, Values]:
    if kind == "model" and isinstance(item, str) and MARKER in item:
        return item.rpartition(MARKER)[2], {kind: item.strip()}
    if isinstance(item, str | os.PathLike) or type(item) is int:
        return str(Path(item) if isinstance(item, os.PathLike) else item), {}
    if isinstance(item, type) or is_data(item):
        return item.__name__ if isinstance(item, type) else FRAME, {kind: item}
    raise RunError(
        f"{kind}s must be a list of names, or a dict such as {{NAME: {{{kind}: ..., OPTION: ...}}}}: "
        f"{item!r} is no name"
    )
