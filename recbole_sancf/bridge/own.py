"""A model of the user's own, and what RecBole's conventions put beside it: its trainer and its defaults."""

import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from recbole.model.abstract_recommender import AbstractRecommender
from recbole.trainer import Trainer
from recbole.utils import get_trainer

from recbole_sancf.errors import RunError
from recbole_sancf.files import as_path
from recbole_sancf.options.parse import parse, read_config_file, type_of
from recbole_sancf.options.schema import Options, Values

MARKER = ".py:"


def is_users_own(cls: type) -> bool:
    return cls.__module__.partition(".")[0] not in ("recbole", "recbole_sancf", "torch", "builtins")


def imported(name: Any, base: type = AbstractRecommender) -> Any:
    """The class, for FILE.py:Class, and else the name itself. This runs the file."""
    if not isinstance(name, str) or MARKER not in name:
        return name
    stem, _, attribute = name.rpartition(MARKER)
    file = as_path("model", f"{stem}.py").resolve()
    if not file.is_file():
        raise RunError(f"there is no file {file}")
    sys.path.insert(0, str(file.parent))
    module = import_module(file.stem)
    if Path(module.__file__ or "").resolve() != file:
        raise RunError(f"{file.name} has the name of another Python module: rename it")
    model = getattr(module, attribute, None)
    if not isinstance(model, type) or not issubclass(model, base):
        raise RunError(
            f"{file} has no RecBole {'model' if base is AbstractRecommender else 'metric'} {attribute!r}"
        )
    return model


def own_defaults(model: type) -> Values:
    """From NAME.yaml."""
    if not (file := _file_of(model)):
        return {}
    places = [
        file.parent / folder / f"{model.__name__}.yaml" for folder in ("", "properties", "properties/model")
    ]
    written = next((read_config_file(place) for place in places if place.is_file()), {})
    keys = [key for key in written if key not in ("model", "dataset", "protocol")]
    return {key: parse(key, written[key], type_of(key, [Options])) for key in keys}


def trainer_of(model: Any) -> type[Trainer]:
    """NAMETrainer, from the model's module or one beside it, and else RecBole's for a model of that name."""
    name = f"{model.__name__}Trainer"
    if is_users_own(model):
        for home in [sys.modules.get(model.__module__), *_modules_defining(name, model), model]:
            if isinstance(found := getattr(home, name, None), type) and issubclass(found, Trainer):
                setattr(model, name, found)  # a notebook's trainer then travels to a worker with its model
                return found
    return get_trainer(model.type, model.__name__)


def _modules_defining(name: str, model: type) -> list[Any]:
    if not (own := _file_of(model)) or hasattr(sys.modules[model.__module__], name):
        return []
    package = model.__module__.rpartition(".")[0]
    definition = re.compile(rb"^class %b\b" % name.encode(), re.MULTILINE)
    files = [file for file in sorted(own.parent.glob("*.py")) if definition.search(file.read_bytes())]
    if len(files) > 1:
        raise RunError(f"{files[0]} and {files[1]} both define {name}: import the right one in {own.name}")
    is_script = Path(sys.argv[0]).resolve() in files  # importing that would run it again
    return [import_module("__main__" if is_script else f"{package}.{f.stem}".lstrip(".")) for f in files]


def _file_of(model: type) -> Path | None:
    file = getattr(sys.modules.get(model.__module__), "__file__", None)
    return Path(file).resolve() if file and is_users_own(model) else None
