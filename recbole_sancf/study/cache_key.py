"""Folder names that follow from options and code, so that the same work is found again, and no other."""

import ast
import hashlib
import inspect
import json
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType
from typing import Any

from recbole_sancf.bridge.own import is_users_own, trainer_of
from recbole_sancf.bridge.own_metrics import own_metrics
from recbole_sancf.folder import RunFolder
from recbole_sancf.migrations import is_unedited_since
from recbole_sancf.options.schema import DataFiles, MachineOptions, Options, Values, WeightFiles, keys_of
from recbole_sancf.protocols import protocol_of

_LIBRARIES = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
_NOT_CODE = ("__doc__", "__module__", "__firstlineno__", "__static_attributes__", "__slotnames__")
_PLAIN = (bool, int, float, str, bytes, type(None))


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
    values |= {"metrics_code": code} if (code := metrics_code(options.metrics)) else {}
    own_classes = list(filter(is_users_own, options.model_class.__mro__))
    return values | ({"code": list(map(_code, own_classes))} if own_classes else {})


def metrics_code(names: list[str]) -> list[Any]:
    return list(map(_code, own_metrics(names)))


def keyed_folder(stem: Path, options: Options, *more: Any) -> Path:
    """`stem`, and a hash of the cache key, the model's revisions, the user's modules, and `more`."""
    classes = protocol_of(options).model_class(options.model_class).__mro__
    revisions = {cls.__name__: vars(cls)["revision"] for cls in classes if vars(cls).get("revision", 1) != 1}
    key = cache_key(options) | ({"revisions": revisions} if revisions else {})
    own_code = OwnCode(options.model_class)
    plain = stem.with_name(f"{stem.name}-{short_hash(key, *more)}")
    has_trainer = is_users_own(trainer_of(options.model_class))  # which 0.1.0 passed over
    if not own_code.parts or (is_unedited_since(plain, own_code.files) and not has_trainer):
        return plain
    return stem.with_name(f"{stem.name}-{short_hash(key, *more, own_code.parts)}")


def _code(cls: type) -> list[Any]:
    """A class from a notebook has no file, but its methods have their code."""
    code = [compiled(value.__code__) for value in vars(cls).values() if inspect.isfunction(value)]
    with suppress(OSError, TypeError):
        code.append(inspect.getsource(cls))
    return code


class OwnCode:
    """A module counts whole, with all that it imports.

    A script or a notebook also holds the call of the study, so there only what the model names counts.
    """

    def __init__(self, model: type) -> None:
        classes = list(filter(is_users_own, [*model.__mro__, trainer_of(model)]))
        self.packages = {cls.__module__.partition(".")[0] for cls in classes}  # though they may be installed
        self.files: set[Path] = set()
        self.parts: list[Any] = []  # of the code, without comments and layout
        self._seen: dict[int, object] = {}
        for cls in classes:
            self._add(cls)

    def _add(self, value: Any) -> None:
        if _is_plain(value):
            self.parts.append(sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value))
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            home = _home(value)
            self._add_module(home)
            is_local = "<locals>" in str(getattr(value, "__qualname__", ""))
            if home == "__main__" or (home in self.packages and (is_local or not _spec(home))):
                self._add_definition(value)

    def _add_definition(self, value: Any) -> None:
        if inspect.isclass(value):
            named = [*value.__bases__, *(own for key, own in vars(value).items() if key not in _NOT_CODE)]
        elif inspect.isfunction(value):
            self.parts.append(compiled(value.__code__))
            names = dict.fromkeys(_names(value.__code__))
            named = [value.__globals__[name] for name in names if name in value.__globals__]
            named += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            named += [cell.cell_contents for cell in value.__closure__ or ()]
            for name in names:  # an import within the function
                self._add_module(name)
        else:
            named = [type(value)]
        for item in named:
            for part in _unwrapped(item):
                self._add(part)

    def _add_module(self, name: str) -> None:
        spec = _spec(name)
        if not spec or (file := Path(str(spec.origin))) in self.files or not self._is_own(name, file):
            return
        self.files.add(file)
        with suppress(OSError, SyntaxError):
            tree = ast.parse(file.read_bytes())
            self.parts.append(ast.unparse(tree))
            for imported in [name.rpartition(".")[0], *_imports(tree, spec.parent or "")]:
                self._add_module(imported)
        for key, value in list(vars(sys.modules[name]).items()) if name in sys.modules else ():
            if not key.startswith("__") and not _home(value).startswith(f"{name}."):
                self._add_module(_home(value))  # what importlib has brought in

    def _is_own(self, name: str, file: Path) -> bool:
        package = name.partition(".")[0]
        is_library = package in ("recbole", "recbole_sancf") or any(map(file.is_relative_to, _LIBRARIES))
        return file.suffix == ".py" and (package in self.packages or not is_library)


def compiled(code: Any) -> Any:
    if not inspect.iscode(code):
        return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)
    return [code.co_code.hex(), code.co_names, list(map(compiled, code.co_consts))]


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple | set | frozenset):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return isinstance(value, _PLAIN)


def _unwrapped(value: Any) -> list[Any]:
    """With the functions inside a decorator, a property, a partial or a table of functions."""
    if isinstance(value, dict | list | tuple) and not _is_plain(value):
        return list(value.values() if isinstance(value, dict) else value)
    inner = (getattr(value, name, None) for name in ("__wrapped__", "fget", "func"))
    return [value, *filter(inspect.isfunction, inner)]


def _home(value: Any) -> str:
    return value.__name__ if inspect.ismodule(value) else str(getattr(value, "__module__", ""))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Also those within functions, which have not run yet."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _spec(name: str) -> ModuleSpec | None:
    """Finds a module without running any."""
    if name in ("", "__main__"):
        return None
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    if "." not in name:
        return PathFinder.find_spec(name)
    parent = _spec(name.rpartition(".")[0])
    places = parent and parent.submodule_search_locations
    with suppress(KeyError):  # a folder without __init__.py, in a package that is not imported
        return PathFinder.find_spec(name, list(places)) if places else None
    return None
