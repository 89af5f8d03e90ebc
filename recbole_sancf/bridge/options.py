"""Lays a user's config files and flags over the defaults, and refuses what no model would read."""

import inspect
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from recbole.model.abstract_recommender import AbstractRecommender

from recbole_sancf.bridge.corrections import corrected
from recbole_sancf.bridge.registry import RECBOLE_PROPERTIES, find_model, is_users_own, stored_name
from recbole_sancf.bridge.rules import check
from recbole_sancf.bridge.values import Options, merge, nested, read_config_file, rebased, typed
from recbole_sancf.defaults import PROPERTIES, dataset_preset, model_defaults, read_properties
from recbole_sancf.errors import RunError, nearest, unknown
from recbole_sancf.files import StrPath
from recbole_sancf.migrations import implied_by_folder
from recbole_sancf.models.base import PairScorer

_RUN_DEFAULTS = {
    "model": "SANCF",
    "dataset": "ml-100k",
    "protocol": "paper",
    "output_dir": None,
    "accept_terms": False,
}
_PROTOCOL_FILES = {"paper": ["paper"], "full": ["paper", "full"], "recbole": []}
SPLIT_PATHS = ("valid_path", "test_path", "negatives_path")
WEIGHT_PATHS = ("mf_pretrain_path", "mlp_pretrain_path", "pretrain_path", "pre_model_path")
TEAM_OPTIONS = ("nproc", "world_size", "ip", "port", "group_offset")
# No property file lists these: ours, then RecBole's.
_UNLISTED = dict.fromkeys(
    [
        "backend",
        "columns",
        "download_url",
        "time_format",
        *SPLIT_PATHS,
        "encoding",
        "eta",
        "tail_ratio",
        *TEAM_OPTIONS,
    ]
)
_NAMES_A_FILE = re.compile(
    r"[/\\]|\.(csv|tsv|txt|dat|inter|jsonl?|ndjson|parquet|gz|zip|xlsx?|rating)$", re.IGNORECASE
)
# Common in config files, though RecBole ignores them.
_IGNORED_BY_RECBOLE = {"device", "neg_sampling", "training_neg_sample_num"}
_OTHER_NAMES = {"lr": "learning_rate", "batch_size": "train_batch_size", "reg_weight": "weight_decay"}


class GivenOptions:
    """`stored` holds the resolved options of an earlier run, which take the place of the defaults.

    A dict among the config files holds options that are shared with other models, as a file may.
    """

    def __init__(
        self, flags: Mapping[str, Any], config_files: Iterable[StrPath | Options], stored: Options
    ) -> None:
        self.stored = stored
        self.files: list[tuple[str, Options]] = []
        self.has_early_file = False
        for file in config_files:
            options = file if isinstance(file, dict) else read_config_file(file)
            implied = {} if isinstance(file, dict) else implied_by_folder(Path(file), options)
            self.files.append(("" if isinstance(file, dict) else f"{file}: ", implied | options))
            self.has_early_file |= bool(implied)
        self.flags = dict(flags)
        self.written = merge(*(options for _, options in self.files), self.flags)
        self.run: Options = {
            key: typed(key, self.written[key], default) if key in self.written else stored.get(key, default)
            for key, default in _RUN_DEFAULTS.items()
        }
        for key in _RUN_DEFAULTS.keys() - {"model"}:  # which may be a class
            check(key, self.run[key], _RUN_DEFAULTS[key])
        self._refuse_unclear_protocol()
        dataset = self.run["dataset"]
        is_file = _NAMES_A_FILE.search(dataset) or Path(dataset).is_file()
        self.data_file = Path(dataset).expanduser() if is_file else None
        self.presets, self.about_dataset = self._presets(self.run["protocol"])
        self.unused: list[str] = []

    def _refuse_unclear_protocol(self) -> None:
        if self.stored or "protocol" in self.written:
            return
        for origin, options in self.files:
            if origin and any(key.partition(".")[0] == "eval_args" for key in options):
                raise RunError(
                    f"{origin}it has eval_args and names no protocol. Add --protocol=recbole to lay it over "
                    "RecBole's defaults, as stock RecBole does, or --protocol=paper for the paper's"
                )

    def _presets(self, protocol: str) -> tuple[Options, Options]:
        """The defaults of a protocol and of the dataset, and what else is known about that."""
        files, own = _PROTOCOL_FILES[protocol], self.data_file
        preset, about = dataset_preset(self.run["dataset"]) if files and not own else ({}, {})
        beside = _beside_ncf_file(own) if own and not self.stored else {}
        return merge(*(read_properties("protocol", name) for name in files), preset, beside), about

    def _defaults(self, model: type, stock: Options, protocol: str, preset: str | None = None) -> Options:
        as_run = corrected(model, protocol)
        tuned = model_defaults(as_run, preset) if preset else {}
        return merge(stock, self._presets(protocol)[0], model_defaults(as_run), tuned)

    def resolve(self, model: type, stock: Options) -> Options:
        """All options of the run, given RecBole's own defaults for its model and dataset."""
        protocol, as_run = self.run["protocol"], corrected(model, self.run["protocol"])
        self.read_by_model = self._read_by(model.__mro__)
        self.read_by_own_class = self._read_by(filter(is_users_own, model.__mro__))
        self.baseline = self._defaults(model, stock, protocol) | self.stored
        known = {**_UNLISTED, **dict.fromkeys(self.read_by_model), **self._defaults(model, stock, protocol)}
        for key, value in self.stored.items():
            check(key, value, known.setdefault(key, value))
        sources = []
        for origin, options in self.files:
            try:
                sources.append(self._read_shared(options, known, model, stock))
            except RunError as error:
                raise RunError(f"{origin}{error}") from error
        sources.append(self._read(self.flags, known, model, shared=False))
        self.typed_files, self.typed_flags = merge(*chain(*sources[:-1])), merge(*sources[-1])
        if protocol == "recbole":  # as in a stock run, a whole dict replaces its default
            stock = {key: None if key in self.written else value for key, value in stock.items()}
        layers = [
            self._defaults(model, stock, protocol) | self.stored,
            *chain(*self._with_preset(sources, as_run)),
        ]
        dataset = str(self.data_file.absolute()) if self.data_file else self.run["dataset"]
        run = {"model": stored_name(model), "dataset": dataset, "protocol": protocol}
        options = merge(run, *layers, run)
        paths = {
            key: options[key]
            for key in ("data_path", *SPLIT_PATHS, *WEIGHT_PATHS)
            if options.get(key) and options[key] != self.stored.get(key)
        }
        return options | {key: str(Path(path).expanduser().absolute()) for key, path in paths.items()}

    def _read_shared(self, options: Options, known: Options, model: type, stock: Options) -> list[Options]:
        """Where a later protocol overrides the file's own, it replaces the values that came from that."""
        layers = self._read(options, known, model, shared=True)
        protocols: list[Any] = [options.get("protocol", self.run["protocol"]), self.run["protocol"]]
        if protocols[0] == protocols[1]:
            return layers
        check("protocol", protocols[0])
        old, new = (self._defaults(model, stock, name, merge(*layers).get("preset")) for name in protocols)
        return [rebased(layer, old, new) for layer in layers]

    def _with_preset(self, sources: list[list[Options]], model: type) -> list[list[Options]]:
        """A preset wins over the files before the one that names it, and never over a flag."""
        naming = [n for n, layers in enumerate(sources) if "preset" in merge(*layers)]
        if not naming or not (name := merge(*sources[naming[-1]])["preset"]):
            return sources
        place = min(naming[-1], sum(bool(origin) for origin, _ in self.files))
        values = {key: self.stored.get(key, value) for key, value in model_defaults(model, name).items()}
        return [*sources[:place], [values], *sources[place:]]

    def _read(self, options: Options, known: Options, model: type, shared: bool) -> list[Options]:
        """Typed and checked options. A shared file may also hold options of other models."""
        layers = []
        for key, written in options.items():
            name = key.partition(".")[0]
            if key in _RUN_DEFAULTS:
                continue
            if name in known:
                layers.append(nested(key, typed(key, written, known.get(key))))
                check(name, layers[-1][name], known[name])
                continue
            spellings = (
                [_OTHER_NAMES[name]] if name in _OTHER_NAMES else [*known, *_RUN_DEFAULTS, "config_files"]
            )
            if name not in _options_of_other_runs():
                raise unknown("option", name, spellings)
            if not shared:
                run = f"{model.__name__} under protocol {self.run['protocol']}"
                # A real option is seldom a misspelling, so only a close name is worth a hint.
                has_hint = name in _OTHER_NAMES or get_close_matches(name, spellings, cutoff=0.65)
                hint = f"; {nearest(name, spellings)}" if has_hint else ""
                raise RunError(f"{run} does not use option {name!r}{hint}")
            self.unused.append(name)
        return layers

    def _read_by(self, bases: Iterable[type]) -> list[str]:
        """A model may read options that its property file lacks, and a user's own class has no such file."""
        classes = [cls for cls in bases if issubclass(cls, AbstractRecommender) and cls is not PairScorer]
        try:
            source = "".join(map(inspect.getsource, classes))
        except (OSError, TypeError):  # a class typed at a prompt may read anything
            return [key for key in self.written if key != "preset"]
        return [key for key in re.findall(r"""config\[["']([a-z][\w-]*)["']\]""", source) if key != "device"]


def _beside_ncf_file(train: Path) -> Options:
    """The NCF paper's files belong together by their names."""
    stem, marker, packing = train.name.rpartition(".train.rating")
    if not marker:
        return {}
    test, negatives = (train.with_name(f"{stem}.test.{kind}{packing}") for kind in ("rating", "negative"))
    return {"test_path": str(test), "negatives_path": str(negatives) if negatives.exists() else None}


def preset(model: str | type) -> Options:
    """The options of `--preset=tuned`, as a `config_dict` for stock RecBole."""
    model = model if isinstance(model, type) else find_model(model)
    if not (options := model_defaults(model, "tuned")):
        raise RunError(f"{model.__name__} has no preset that stock RecBole can run: SANCF and MLP have")
    return options


@cache
def _options_of_other_runs() -> set[str]:
    files = [
        *RECBOLE_PROPERTIES.glob("model/*.yaml"),
        *PROPERTIES.glob("model/*.yaml"),
        *PROPERTIES.glob("protocol/*.yaml"),
    ]
    return {key for path in files for key in yaml.safe_load(path.read_bytes()) or {}} | _IGNORED_BY_RECBOLE
