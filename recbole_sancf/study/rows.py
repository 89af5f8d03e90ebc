"""The rows of a study: each model, at each of its settings, on each dataset."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from typing import Any

import pandas as pd
from recbole.utils import ModelType
from recbole.utils.argument_list import training_arguments

from recbole_sancf.bridge.config import FRAME, RunConfig
from recbole_sancf.bridge.idle import idle_options
from recbole_sancf.bridge.values import Options, config_paths, dotted, typed
from recbole_sancf.errors import RunError
from recbole_sancf.files import StrPath
from recbole_sancf.reporting.entries import label
from recbole_sancf.study.request import Request


@dataclass(frozen=True, eq=False)
class Row:
    series: str  # the name of the model in the table
    dataset: str
    own: Options  # the model must use each of these
    shared: list[StrPath | Options]  # config files and flags, which may be meant for other models
    frame: pd.DataFrame | None
    space: Any
    varied: Options = field(default_factory=dict)

    @property
    def name(self) -> str:
        return label(self.series, self.varied)

    @cached_property
    def config(self) -> RunConfig:
        return self.configured({})

    def configured(self, point: Options) -> RunConfig:
        """With a point of a search, some of whose options may be idle under the others."""
        try:
            return RunConfig(self.own | self.varied, [*self.shared, point])
        except RunError as error:
            raise RunError(f"{self.name}: {error}" if self.name else str(error)) from error

    def uses(self, key: str, choices: dict[str, list[Any]]) -> bool:
        """Whether an option has an effect, as the row stands or with another of the choices."""
        others = [{other: value} for other, values in choices.items() if other != key for value in values]
        configs = (self.configured(other | {key: choices[key][0]}) for other in [{}, *others])
        is_untrained = self.config["MODEL_TYPE"] == ModelType.TRADITIONAL
        name, first = key.partition(".")[0], next(configs)
        if name in first.given.unused or (is_untrained and name in training_arguments):
            return False
        return any(not {key, name} & idle_options(config).keys() for config in chain([first], configs))

    def fixes(self, key: str) -> bool:
        """Whether the study sets an option. A config file only gives a value to start from."""
        layers = [self.own, self.varied, *(layer for layer in self.shared if isinstance(layer, dict))]
        return any(f"{key}.".startswith(f"{given}.") for layer in layers for given in dotted(layer))


def rows_of(request: Request) -> list[Row]:
    """Checks every option of every row, so that a mistake costs no training."""
    shared = [dict(layer) for layer in request.shared]
    to_vary = {key: values for layer in shared for key, values in _take_vary(layer).items()}
    space = [None, *(layer.pop("space") for layer in shared if "space" in layer)][-1]
    rows: list[Row] = []
    for (dataset, of_dataset), (model, of_model) in product(
        _short_names(request.datasets).items() or [("", {})], request.models.items() or [("", {})]
    ):
        of_dataset, own = dict(of_dataset), dict(of_model)
        frame = of_dataset["dataset"] if isinstance(of_dataset.get("dataset"), pd.DataFrame) else None
        of_dataset |= {} if frame is None else {"dataset": FRAME}
        files = [config_paths(options.pop("config_files", None)) for options in (of_dataset, own)]
        layers = [*request.config_files, *files[0], *files[1], *shared, of_dataset]
        own_vary, own_space = _take_vary(own), own.pop("space", space)
        row = Row(model, dataset, own, layers, frame, own_space)
        row = replace(row, series=model or row.config["model"], dataset=dataset or row.config["dataset"])
        usable = {k: values for k, values in to_vary.items() if k not in dotted(own) and row.uses(k, to_vary)}
        rows += _variants(row, usable | own_vary)

    for key in to_vary:
        if not any(key in row.varied for row in rows):
            raise RunError(f"no model of this study can vary {key!r}")
    # A study file's time_ties falls away where a flag changes the protocol.
    for name in {key.partition(".")[0] for key in [*(shared[0].keys() - {"time_ties"}), *shared[1]]}:
        if all(name in row.config.given.unused for row in rows):
            raise RunError(f"no model of this study uses option {name!r}")
    for key, idle in rows[0].config.ignored.items():
        is_flag = any(f"{given}.".startswith(f"{key}.") for layer in shared for given in dotted(layer))
        if (
            is_flag
            and not idle.is_tolerated
            and all(key in row.config.ignored and not row.space for row in rows)
        ):
            raise RunError(f"{key} would have no effect: {idle.reason}")
    if any(row.config.world_size > 1 for row in rows):
        raise RunError(
            "a study shares the cores out between its runs: use --workers and --threads, not nproc"
        )
    if len({(row.dataset, row.name) for row in rows}) < len(rows):
        raise RunError("two rows of the table would have the same name")
    return rows


def _short_names(datasets: dict[str, Options]) -> dict[str, Options]:
    """A file is called by its name, where that is enough."""
    short = {Path(name).name if str(own["dataset"]) == name else name: own for name, own in datasets.items()}
    return short if len(short) == len(datasets) and "" not in short else datasets


def _take_vary(options: Options) -> dict[str, list[Any]]:
    given = {key: options.pop(key) for key in list(options) if key.partition(".")[0] == "vary"}
    if "vary" in given:
        given["vary"] = typed("vary", given["vary"], {})
    to_vary = {key.partition(".")[2]: typed("vary", values, []) for key, values in dotted(given).items()}
    if not all(key and values for key, values in to_vary.items()):
        raise RunError("vary needs an option and its values, as in --vary.n_layers=3,12")
    return to_vary


def _variants(row: Row, to_vary: dict[str, list[Any]]) -> Iterator[Row]:
    for values in product(*to_vary.values()):
        yield replace(row, varied=dict(zip(to_vary, values, strict=True)))
