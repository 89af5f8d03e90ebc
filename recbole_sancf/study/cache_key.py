"""Folder names that follow from settings, so that the same work is found again, and other work never is."""

import hashlib
import inspect
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from recbole_sancf.bridge.registry import is_users_own
from recbole_sancf.folder import RunFolder
from recbole_sancf.migrations import is_unedited_since
from recbole_sancf.options.schema import DataFiles, MachineOptions, Options, Values, WeightFiles, keys_of
from recbole_sancf.protocols import protocol_of
from recbole_sancf.study.own_code import OwnCode, compiled


def short_hash(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


def cache_key(options: Options) -> Values:
    """The options that decide a result, and the code of a user's own class. The data counts separately.

    An option that is off is left out, so a later release can add one and still find the finished runs.
    """
    ignored = keys_of(MachineOptions, DataFiles) | ({"time_ties"} if options.time_ties == "file" else set())
    values = {key: value for key, value in options.values().items() if value and key not in ignored}
    for key in values.keys() & keys_of(WeightFiles):
        path = Path(values[key])
        with (
            suppress(OSError),
            (RunFolder(path).checkpoint_file if path.is_dir() else path).open("rb") as file,
        ):
            values[key] = hashlib.file_digest(file, "sha256").hexdigest()
    own_classes = list(filter(is_users_own, options.model_class.__mro__))
    return values | ({"code": list(map(_code, own_classes))} if own_classes else {})


def keyed_folder(stem: Path, options: Options, *more: Any) -> Path:
    """`stem`, and a hash of the cache key, the model's revisions, the user's modules, and `more`."""
    classes = protocol_of(options).model_class(options.model_class).__mro__
    revisions = {cls.__name__: vars(cls)["revision"] for cls in classes if vars(cls).get("revision", 1) != 1}
    key, own_code = (
        cache_key(options) | ({"revisions": revisions} if revisions else {}),
        OwnCode(options.model_class),
    )
    plain = stem.with_name(f"{stem.name}-{short_hash(key, *more)}")
    if not own_code.parts or is_unedited_since(plain, own_code.files):
        return plain
    return stem.with_name(f"{stem.name}-{short_hash(key, *more, own_code.parts)}")


def _code(cls: type) -> list[Any]:
    """A class from a notebook has no file, but its methods have their code."""
    code = [compiled(value.__code__) for value in vars(cls).values() if inspect.isfunction(value)]
    with suppress(OSError, TypeError):
        code.append(inspect.getsource(cls))
    return code
