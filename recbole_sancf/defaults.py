"""Reads the property files, the one source of defaults."""

from pathlib import Path
from typing import Any

import yaml

# A wheel carries the files inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).parent
PROPERTIES = _PACKAGE / "properties" if (_PACKAGE / "properties").is_dir() else _PACKAGE.parent / "properties"


def read_properties(kind: str, name: str) -> dict[str, Any]:
    return yaml.safe_load((PROPERTIES / kind / f"{name}.yaml").read_bytes())


def dataset_preset(name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of one of the paper's datasets, and what else is known about it. Empty for others."""
    known = name in {path.stem for path in (PROPERTIES / "dataset").glob("*.yaml")}
    options = read_properties("dataset", name) if known else {}
    return options, options.pop("about", {})


def model_defaults(model: type, preset: str | None = None) -> dict[str, Any]:
    """The defaults of a model class, with those that it inherits, or its preset. Empty for RecBole's."""
    kind = f"preset/{preset}" if preset else "model"
    ours = {path.stem for path in (PROPERTIES / kind).glob("*.yaml")}
    names = [
        cls.__name__
        for cls in reversed(model.__mro__)
        if cls.__name__ in ours and cls.__module__.startswith(__package__)
    ]
    return {key: value for name in names for key, value in read_properties(kind, name).items()}
