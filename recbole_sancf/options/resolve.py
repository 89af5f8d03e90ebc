"""Lays a user's config files and flags over the defaults."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Any

from recbole_sancf.errors import RunError, nearest, prefixed, unknown
from recbole_sancf.files import StrPath
from recbole_sancf.migrations import implied_by_folder
from recbole_sancf.options.parse import merge, parse, read_config_file, rebased, type_of
from recbole_sancf.options.properties import REPLACED_BY, keys_of_any_run, model_defaults, read_properties
from recbole_sancf.options.schema import ModelOptions, Options, Values

_OTHER_NAMES = {"lr": "learning_rate", "batch_size": "train_batch_size", "reg_weight": "weight_decay"}


class Sources:
    """What the user has written, unchecked.

    A dict among the config files holds flags that several models share. Like a file, it may hold options
    of other models. `stored` holds the options of an earlier run, which take the place of the defaults.
    """

    def __init__(
        self, flags: Mapping[str, Any], config_files: Iterable[StrPath | Values], stored: Values
    ) -> None:
        self.flags, self.stored = dict(flags), stored
        self.files: list[tuple[str, Values]] = []  # each with its name, which a dict lacks
        self.has_migrated_file = False
        for file in config_files:
            values = file if isinstance(file, dict) else read_config_file(file)
            implied = {} if isinstance(file, dict) else implied_by_folder(Path(file), values)
            self.files.append(("" if isinstance(file, dict) else str(file), implied | values))
            self.has_migrated_file |= bool(implied)
        self.written = merge(*(values for _, values in self.files), self.flags)
        for name, values in self.files if not stored and "protocol" not in self.written else ():
            if name and any(key.partition(".")[0] == "eval_args" for key in values):
                raise RunError(
                    f"{name}: it has eval_args and names no protocol. Add --protocol=recbole to lay it over "
                    "RecBole's defaults, as stock RecBole does, or --protocol=paper for the paper's"
                )

    def first(self, key: str) -> Any:
        """The model, the dataset or the protocol, on which all other defaults depend."""
        value = (read_properties("run") | self.stored | self.written)[key]
        return value if isinstance(value, type) else parse(key, value, type_of(key, [Options]))


@dataclass(frozen=True)
class Origin:
    """Where a run's options came from."""

    sources: Sources
    model: str
    defaults: Values  # with those of an earlier run in their place
    shipped: Values  # without
    flags: Values  # checked, as are those of the files
    changed: Values  # by files or flags
    unused: list[str]  # options of other models, which a shared file holds
    undeclared: list[str]  # that a user's own class has yet to show that it reads
    ignored: dict[str, str] = field(default_factory=dict)  # idle options that the user has set, and why

    def remarks(self) -> list[str]:
        """For the log: what the user has set in vain."""
        keys = {
            reason: [k for k in self.ignored if self.ignored[k] == reason] for reason in self.ignored.values()
        }
        remarks = [f"no effect from {', '.join(own)}: {reason}" for reason, own in keys.items()]
        remarks += [f"no effect from {key}: {_replaced(key)}" for key in self.unused if key in REPLACED_BY]
        if others := ", ".join(key for key in self.unused if key not in REPLACED_BY):
            remarks.append(f"{self.model} does not use {others}, which other models or protocols take")
        return remarks


def _replaced(key: str) -> str:
    return f"RecBole has replaced it by {REPLACED_BY[key]}"


@dataclass(frozen=True)
class Resolver:
    sources: Sources
    model: type
    is_users_own: bool
    declared: type[ModelOptions]
    defaults_under: Callable[[str], Values]  # a protocol
    reads: Collection[str] | None  # further keys that the model reads. None lets any key through

    def resolve(self, replaces_dicts: bool) -> tuple[Values, Origin]:
        """With `replaces_dicts`, a whole dict replaces its default, as in a stock run."""
        sources, protocol = self.sources, self.sources.first("protocol")
        defaults = self.defaults_under(protocol)
        known = sources.stored | defaults | dict.fromkeys(set(self.reads or ()) - set(defaults))
        for key, value in sources.stored.items():
            parse(key, value, self._type(key, known))
        layers = [self._file_layers(file, values, known) for file, values in sources.files]
        layers.append(self._layers(sources.flags, known, is_shared=False))
        names = dict.fromkeys(key.partition(".")[0] for key in sources.written)
        strange = [name for name in names if name not in known]
        unused, undeclared = ([], strange) if self.reads is None else (strange, [])
        flags, changed, name = merge(*layers[-1]), merge(*chain(*layers)), self.model.__name__
        origin = Origin(
            sources, name, defaults | sources.stored, defaults, flags, changed, unused, undeclared
        )
        replaced = [key for key in sources.written if replaces_dicts and key in defaults]
        base = defaults | dict.fromkeys(replaced) | sources.stored
        return merge(base, *chain(*self._with_preset(layers))), origin

    def _type(self, key: str, known: Values) -> Any:
        return type_of(key, [self.declared, Options], known.get(key))

    def _layers(self, values: Values, known: Values, is_shared: bool) -> list[Values]:
        layers = []
        for key, written in values.items():
            name = key.partition(".")[0]
            # A file may hold an option that a user's class reads only under others, or late in training.
            is_kept = name in known or (is_shared and self.is_users_own and name not in keys_of_any_run())
            if not is_kept and (self.reads is not None or name == "preset"):
                self._refuse(name, known, is_shared)
            elif key != "model":
                layers.append({name: parse(key, written, self._type(name, known))})
        return layers

    def _refuse(self, name: str, known: Values, is_shared: bool) -> None:
        """A shared file may hold options of other models."""
        spellings = [_OTHER_NAMES[name]] if name in _OTHER_NAMES else [*known, "config_files"]
        if name == "config_files":
            raise RunError(
                "config_files is only for the commands train, compare and tune, and not for a file"
            )
        if name not in keys_of_any_run():
            raise unknown("option", name, spellings)
        if not is_shared and name in REPLACED_BY:
            raise RunError(f"{name} would have no effect: {_replaced(name)}")
        if not is_shared:
            # A real option is seldom a misspelling, so only a close name is worth a hint.
            has_hint = name in _OTHER_NAMES or get_close_matches(name, spellings, cutoff=0.65)
            run = f"{self.model.__name__} under protocol {self.sources.first('protocol')}"
            hint = f"; {nearest(name, spellings)}" if has_hint else ""
            raise RunError(f"{run} does not use option {name!r}{hint}")

    def _file_layers(self, name: str, values: Values, known: Values) -> list[Values]:
        """A later protocol overrides the file's, and also replaces the values that came from that one."""
        with prefixed(name):
            layers = self._layers(values, known, is_shared=True)
        own, protocol = merge(*layers), self.sources.first("protocol")
        if own.get("protocol", protocol) == protocol:
            return layers
        preset = model_defaults(self.model, own["preset"]) if own.get("preset") else {}
        old, new = (merge(self.defaults_under(each), preset) for each in (own["protocol"], protocol))
        return [rebased(layer, old, new) for layer in layers]

    def _with_preset(self, layers: list[list[Values]]) -> list[list[Values]]:
        """A preset wins over the files before the one that names it, and never over a flag."""
        naming = [n for n, own in enumerate(layers) if "preset" in merge(*own)]
        if not naming or not (name := merge(*layers[naming[-1]])["preset"]):
            return layers
        place = min(naming[-1], sum(bool(file) for file, _ in self.sources.files))
        preset = model_defaults(self.model, name)
        as_stored = {key: self.sources.stored.get(key, value) for key, value in preset.items()}
        return [*layers[:place], [as_stored], *layers[place:]]
