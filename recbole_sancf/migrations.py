"""What release 0.1.0 stored. It had no `time_ties`, and always kept ties in the order of the file."""

import sys
from collections.abc import Collection
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import yaml
from recbole.config import Config

from recbole_sancf.errors import RunError
from recbole_sancf.yaml_files import load_stored

FILE_ORDER = {"time_ties": "file"}


def alias_pickled_classes() -> None:
    """Its `recbole.pth` holds the config as a subclass of ours, with one more object inside."""
    for name, classes in {
        "config": {"RunConfig": Config},
        "options": {"GivenOptions": SimpleNamespace},
    }.items():
        module = f"recbole_sancf.bridge.{name}"
        vars(sys.modules.setdefault(module, ModuleType(module))).update(classes)


def predates_time_ties(options: dict[str, Any]) -> bool:
    return "time_ties" not in options and options.get("protocol") != "recbole"


def implied_by_folder(file: Path, options: dict[str, Any]) -> dict[str, Any]:
    """What a `config.yaml` or `best.yaml` meant without saying. Its neighbours show that we wrote it."""
    if not predates_time_ties(options):
        return {}
    if file.name == "config.yaml" and "protocol" in options and file.with_name("train.log").exists():
        return FILE_ORDER
    if file.name == "best.yaml" and file.with_name("trials.csv").exists():
        trials = [*file.parent.glob("[0-9]*/config.yaml"), *file.parent.glob("searches/*/*/*/config.yaml")]
        searched = {"dataset": _options(max(trials, key=_mtime))["dataset"]} if trials else {}
        return {"protocol": "paper", **searched, **FILE_ORDER}
    return {}


def holds_early_runs(study: Path) -> bool:
    files = [*study.glob("runs/*/*/config.yaml"), *study.glob("searches/*/*/*/config.yaml")]
    # Parsing YAML is slow, and a study can have thousands of these.
    return any(
        b"time_ties:" not in file.read_bytes() and predates_time_ties(_options(file)) for file in files
    )


def is_unedited_since(folder: Path, modules: Collection[Path]) -> bool:
    """0.1.0 named the folder of a user's model after its class alone. It serves until a module is edited."""
    starts = list(map(_mtime, folder.rglob("config.yaml")))
    return bool(starts) and all(_mtime(module) <= min(starts) for module in modules)


def _options(file: Path) -> dict[str, Any]:
    try:
        options = load_stored(file.read_bytes())
    except yaml.YAMLError:
        options = None
    if not isinstance(options, dict) or "dataset" not in options:
        raise RunError(f"{file} is damaged: restore it, or remove its folder to train that run again")
    return options


def _mtime(file: Path) -> float:
    return file.stat().st_mtime
