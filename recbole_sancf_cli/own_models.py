"""FILE.py:Class names a user's own model. Only a flag can, since this runs the file."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from recbole.model.abstract_recommender import AbstractRecommender

from recbole_sancf.bridge.values import typed
from recbole_sancf.errors import RunError

_MARKER = ".py:"


def with_own_models(options: dict[str, Any]) -> dict[str, Any]:
    if _MARKER in str(options.get("model")):
        options["model"] = _imported(options["model"])
    if _MARKER in str(options.get("models")):
        names = map(str, typed("models", options["models"], []))
        options["models"] = [_imported(name) if _MARKER in name else name for name in names]
    return options


def _imported(name: str) -> type:
    stem, _, attribute = name.rpartition(_MARKER)
    file = Path(f"{stem}.py").expanduser().resolve()
    if not file.is_file():
        raise RunError(f"there is no file {file}")
    sys.path.insert(0, str(file.parent))
    module = import_module(file.stem)
    if Path(module.__file__ or "").resolve() != file:
        raise RunError(f"{file.name} has the name of another Python module: rename it")
    model = getattr(module, attribute, None)
    if not isinstance(model, type) or not issubclass(model, AbstractRecommender):
        raise RunError(f"{file} has no RecBole model {attribute!r}")
    return model
