"""Folder names that follow from settings, so that the same work is found again, and other work never is."""

import hashlib
import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.options import SPLIT_PATHS, WEIGHT_PATHS
from recbole_sancf.bridge.registry import is_users_own
from recbole_sancf.bridge.values import Options
from recbole_sancf.folder import RunFolder
from recbole_sancf.runs.reopening import CIRCUMSTANCES

# The data counts by its contents, wherever it lies.
_PLACES = (*CIRCUMSTANCES, "dataset", *SPLIT_PATHS)


def short_hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


def essentials(config: RunConfig) -> Options:
    """All that decides a result, but for the data. An option that is off is left out.

    So a later release can add one, and still find the finished runs.
    """
    options = {key: value for key, value in config.options.items() if value and key not in _PLACES}
    for key in options.keys() & WEIGHT_PATHS:
        path = Path(options[key])
        with (
            suppress(OSError),
            (RunFolder(path).checkpoint_file if path.is_dir() else path).open("rb") as file,
        ):
            options[key] = hashlib.file_digest(file, "sha256").hexdigest()
    own_classes = list(filter(is_users_own, config.model_class.__mro__))
    return options | ({"code": list(map(_code, own_classes))} if own_classes else {})


def _code(cls: type) -> list[Any]:
    """Of a user's own model. A class from a notebook has no file, but its methods have their code."""
    code = [_compiled(value.__code__) for value in vars(cls).values() if inspect.isfunction(value)]
    with suppress(OSError, TypeError):
        code.append(inspect.getsource(cls))
    return code


def _compiled(code: Any) -> Any:
    if not inspect.iscode(code):
        return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)
    return [code.co_code.hex(), code.co_names, list(map(_compiled, code.co_consts))]
