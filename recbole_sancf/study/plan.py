"""The rows of a study: each model, at each of its settings, on each dataset."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from recbole_sancf.bridge.config import to_config
from recbole_sancf.bridge.own import is_users_own
from recbole_sancf.data.frames import Frames, take_frames
from recbole_sancf.errors import RunError, prefixed
from recbole_sancf.files import StrPath
from recbole_sancf.options.parse import config_paths, dotted, parse
from recbole_sancf.options.resolve import Sources
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.reporting.records import label
from recbole_sancf.runs.configure import configure_from
from recbole_sancf.runs.idle import GENERAL_OPTIONS, idle_options
from recbole_sancf.runs.own_options import keys_read
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.request import Request


@dataclass(frozen=True, eq=False)
class Row:
    series: str  # the name of the model in the table
    dataset: str
    own: Values  # the model must use each of these
    shared: list[StrPath | Values]  # config files and flags, which may be meant for other models
    frames: Frames | None
    space: Any
    varied: Values = field(default_factory=dict)
    reads: set[str] | None = None  # the keys that a user's own class looks up, once that is known
    seeds: list[int] | None = None  # in place of the study's

    @property
    def name(self) -> str:
        return label(self.series, self.varied)

    @cached_property
    def options(self) -> Options:
        return self.at({})

    def at(self, point: Values) -> Options:
        """At a point of a search. That and the varied options may be idle under the others."""
        flags = {key: value for key, value in self.own.items() if key not in self.varied}
        with prefixed(self.name):
            return configure_from(Sources(flags, [*self.shared, self.varied, point], {}), self.reads)

    def tried(self, choices: dict[str, list[Any]], datasets: Datasets) -> "Row":
        """With the keys that a user's class reads under any of the choices, if one is in doubt."""
        if not is_users_own(self.options.model_class):
            return self
        first = {key: values[0] for key, values in choices.items()}
        points = [first, *(first | {key: value} for key, values in choices.items() for value in values[1:])]
        if not (doubtful := [own for own in map(self.at, points) if own.provenance.undeclared]):
            return self
        reads = [keys_read(own, datasets.load(self.dataset, own, self.frames)) for own in doubtful]
        return replace(self, reads=set().union(*reads))

    def usable(self, choices: dict[str, list[Any]], datasets: Datasets) -> list[str]:
        """The options that have an effect, as the row stands or with another of the choices."""
        row = self.tried(choices, datasets) if choices else self

        def has_effect(key: str, others: Values) -> bool:
            options, name = row.at(others | {key: choices[key][0]}), key.partition(".")[0]
            idle = idle_options(options, to_config(options)).keys() - (row.reads or set()) - {"enable_scaler"}
            return not {key, name} & {*options.provenance.unused, *idle}

        points = [{}, *({key: value} for key, values in choices.items() for value in values)]
        return [key for key in choices if any(has_effect(key, point) for point in points if key not in point)]

    def fixes(self, key: str) -> bool:
        """Whether the study sets an option. A config file only gives a value to start from."""
        layers = [self.own, self.varied, *(layer for layer in self.shared if isinstance(layer, dict))]
        return any(f"{key}.".startswith(f"{given}.") for layer in layers for given in dotted(layer))


def plan_rows(request: Request, datasets: Datasets) -> list[Row]:
    """Checks every option of every row, so that a mistake costs no training."""
    shared = [dict(layer) for layer in request.shared]
    shared_frames = take_frames(shared[-1])[0]
    to_vary = {key: values for layer in shared for key, values in _take_vary(layer).items()}
    space = [None, *(layer.pop("space") for layer in shared if "space" in layer)][-1]
    rows: list[Row] = []
    for (dataset, of_dataset), (model, of_model) in product(
        _short_names(request.datasets).items() or [("", {})], request.models.items() or [("", {})]
    ):
        of_dataset, own = dict(of_dataset), dict(of_model)
        frames, implied = take_frames(of_dataset)
        files = [config_paths(values.pop("config_files", None)) for values in (of_dataset, own)]
        layers = [*request.config_files, *files[0], *files[1], *filter(None, [implied]), *shared, of_dataset]
        own_vary, own_space = _take_vary(own), own.pop("space", space)
        row = Row(model, dataset, own, layers, shared_frames | frames, own_space)
        series = model or row.options.model_class.__name__
        row = replace(row, series=series, dataset=dataset or row.options.dataset_name)
        choices = {key: values for key, values in to_vary.items() if key not in dotted(own)} | own_vary
        usable = row.usable(choices, datasets)
        for key in own_vary.keys() - usable:
            raise RunError(f"{row.name} does not use option {key!r}, so it cannot vary it")
        choices = {key: choices[key] for key in usable}
        row = row if own_space else row.tried(choices, datasets)  # a search may change what a class reads
        rows += [
            replace(row, varied=dict(zip(choices, at, strict=True))) for at in product(*choices.values())
        ]
    _refuse_idle_flags(rows, shared, to_vary)
    if any(row.options.n_processes > 1 for row in rows):
        raise RunError(
            "a study shares the cores out between its runs: use --workers and --threads, not nproc"
        )
    if any(row.options.refit == "all" for row in rows):
        raise RunError("refit=all leaves nothing to compare on, so it is an option of train")
    if len({(row.dataset, row.name) for row in rows}) < len(rows):
        raise RunError("two rows of the table would have the same name")
    return rows


def _refuse_idle_flags(rows: list[Row], shared: list[Values], to_vary: Values) -> None:
    """`shared` are the study file and the flags."""
    for key in to_vary:
        if not any(key in row.varied for row in rows):
            raise RunError(f"no model of this study can vary {key!r}")
    # A study file's time_ties falls away where a flag changes the protocol.
    for name in {key.partition(".")[0] for key in [*(shared[0].keys() - {"time_ties"}), *shared[1]]}:
        if all(name in row.options.provenance.unused for row in rows):
            raise RunError(f"no model of this study uses option {name!r}")
    for key, reason in rows[0].options.provenance.ignored.items():
        is_flag = any(f"{given}.".startswith(f"{key}.") for layer in shared for given in dotted(layer))
        is_idle = all(key in row.options.provenance.ignored and not row.space for row in rows)
        if is_flag and is_idle and key not in GENERAL_OPTIONS:
            raise RunError(f"{key} would have no effect: {reason}")


def _short_names(datasets: dict[str, Values]) -> dict[str, Values]:
    """A file is called by its name, where that is enough."""
    short = {Path(name).name if str(own["dataset"]) == name else name: own for name, own in datasets.items()}
    return short if len(short) == len(datasets) and "" not in short else datasets


def _take_vary(options: Values) -> dict[str, list[Any]]:
    given = {key: options.pop(key) for key in list(options) if key.partition(".")[0] == "vary"}
    if "vary" in given:
        given["vary"] = parse("vary", given["vary"], Any)
    to_vary = {k.partition(".")[2]: parse("vary", v, list | None) for k, v in dotted(given).items()}
    if not all(key and values for key, values in to_vary.items()):
        raise RunError("vary needs an option and its values, as in --vary.n_layers=3,12")
    return to_vary
