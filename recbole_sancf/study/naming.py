"""Folder names that follow from settings, so that the same work is found again, and other work never is."""

import hashlib
import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.corrections import corrected
from recbole_sancf.bridge.options import SPLIT_PATHS, WEIGHT_PATHS
from recbole_sancf.bridge.registry import is_users_own
from recbole_sancf.bridge.values import Options
from recbole_sancf.folder import RunFolder
from recbole_sancf.migrations import is_unedited_since
from recbole_sancf.runs.reopening import CIRCUMSTANCES
from recbole_sancf.study.own_code import OwnCode, compiled

# The data counts by its contents, wherever it lies.
_PLACES = (*CIRCUMSTANCES, "dataset", *SPLIT_PATHS)


def short_hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


def essentials(config: RunConfig) -> Options:
    """The options that decide a result, and the code of a user's own class. One that is off is left out.

    So a later release can add one, and still find the finished runs.
    """
    options = {key: value for key, value in config.options.items() if value and key not in _PLACES}
    if options.get("time_ties") == "file":  # no draw: the option is off
        del options["time_ties"]
    for key in options.keys() & WEIGHT_PATHS:
        path = Path(options[key])
        with (
            suppress(OSError),
            (RunFolder(path).checkpoint_file if path.is_dir() else path).open("rb") as file,
        ):
            options[key] = hashlib.file_digest(file, "sha256").hexdigest()
    own_classes = list(filter(is_users_own, config.model_class.__mro__))
    return options | ({"code": list(map(_code, own_classes))} if own_classes else {})


class Identity:
    """All that decides the results of a model, but for the data."""

    def __init__(self, config: RunConfig) -> None:
        classes = corrected(config.model_class, config["protocol"]).__mro__
        revisions = {cls.__name__: vars(cls).get("revision", 1) for cls in classes}
        revised = {name: revision for name, revision in revisions.items() if revision != 1}
        self.options = essentials(config) | ({"revisions": revised} if revised else {})
        self.own_code = OwnCode(config.model_class)

    def folder(self, stem: Path, changes: Options, *more: Any) -> Path:
        """`stem`, and a hash that also covers `more`."""
        options = self.options | changes
        plain = stem.with_name(f"{stem.name}-{short_hash(options, *more)}")
        if not self.own_code.parts or is_unedited_since(plain, self.own_code.files):
            return plain
        return stem.with_name(f"{stem.name}-{short_hash(options, *more, self.own_code.parts)}")


def _code(cls: type) -> list[Any]:
    """A class from a notebook has no file, but its methods have their code."""
    code = [compiled(value.__code__) for value in vars(cls).values() if inspect.isfunction(value)]
    with suppress(OSError, TypeError):
        code.append(inspect.getsource(cls))
    return code
