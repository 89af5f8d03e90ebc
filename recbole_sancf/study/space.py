"""Search spaces, from our YAML files and from RecBole's `.hyper` files."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from recbole_sancf.data.files import explaining_faults
from recbole_sancf.errors import RunError
from recbole_sancf.files import as_path
from recbole_sancf.options.parse import dotted, literal, parse, read_config_file
from recbole_sancf.options.properties import data_keys, shipped
from recbole_sancf.options.schema import EvaluationOptions, MachineOptions, Values, keys_of
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.plan import Row

Space = dict[str, BaseDistribution]
_LARGEST_GRID = 100_000
_FORMS = "a list of choices, {uniform: [low, high]} with an optional step, or {log: [low, high]} above 0"


def space_of(row: Row, datasets: Datasets) -> Space:
    """Without the options that the row fixes, or that its model does not use."""
    space, values = {}, dotted(row.options.values())
    fixed = {*data_keys(), *keys_of(EvaluationOptions, MachineOptions), "seed", "model"}
    for key, form in _flat(_forms(row)).items():
        if key.partition(".")[0] in fixed:
            raise RunError(
                f"{key} cannot be searched: trials must differ in the model and its training alone"
            )
        space[key] = _distribution(key, form, values.get(key))
    extremes = {key: _extremes(distribution) for key, distribution in space.items() if not row.fixes(key)}
    usable = row.usable(extremes, datasets)
    for key in usable:
        for value in extremes[key]:
            row.at({key: value})  # refuses a bound that the option does not allow
    return {key: space[key] for key in usable}


def grid_of(space: Space) -> dict[str, list[Any]] | None:
    """The choices of each option, if all are choices."""
    lists = {k: list(form.choices) for k, form in space.items() if isinstance(form, CategoricalDistribution)}
    is_grid = len(lists) == len(space) and math.prod(map(len, lists.values())) <= _LARGEST_GRID
    return lists if is_grid else None


def starting_point(space: Space, options: Values) -> Values:
    """The row's own values, where the space holds them."""
    values = {key: _choice(value) for key, value in dotted(options).items() if key in space}
    return {key: value for key, value in values.items() if _holds(space[key], value)}


def _holds(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    if not isinstance(value, int | float) or not distribution.low <= value <= distribution.high:
        return False
    return not distribution.step or round((value - distribution.low) / distribution.step, 8).is_integer()


def _flat(forms: Values) -> Values:
    flat: Values = {}
    for key, form in forms.items():
        is_nested = (
            isinstance(form, dict) and form and not {"log", "uniform", "step"} & set(form) and "." not in key
        )
        flat |= {f"{key}.{inner}": own for inner, own in form.items()} if is_nested else {key: form}
    return flat


def _forms(row: Row) -> Values:
    if isinstance(row.space, Mapping):
        return {str(key): form for key, form in row.space.items()}
    known = shipped("search")
    if row.space is None:
        classes = [cls.__name__ for cls in row.options.model_class.__mro__]
        names = [row.options.get("preset"), *classes, "general"]
        return read_config_file(next(known[name] for name in names if name in known))
    path = as_path("space", row.space)
    if path.is_file():
        return read_config_file(path) if path.suffix.lower() in (".yaml", ".yml") else _read_hyper(path)
    if str(row.space) not in known:
        raise RunError(f"space must be a file, or one of {', '.join(known)}, not {row.space!r}")
    return read_config_file(known[row.space])


def _read_hyper(path: Path) -> Values:
    """RecBole's lines of `name kind values`. As in hyperopt, `loguniform` gives the bounds' logarithms."""
    with explaining_faults(str(path)):
        lines = [line.partition("#")[0].strip() for line in path.read_text("utf-8-sig").splitlines()]
    forms: Values = {}
    for line in filter(None, lines):
        try:
            key, kind, text = line.split(maxsplit=2)
            match kind, parse(key.replace(".", "_"), text, list):
                case "choice", choices:
                    forms[key] = choices
                case "uniform", [low, high]:
                    forms[key] = {"uniform": [float(low), float(high)]}
                case "quniform", [low, high, step]:  # rounds to multiples of the step
                    forms[key] = {"uniform": [round(end / step) * step for end in (low, high)], "step": step}
                case "loguniform", [low, high]:
                    forms[key] = {"log": [math.exp(low), math.exp(high)]}
                case _:
                    raise ValueError
        except (ValueError, TypeError, ArithmeticError) as error:
            raise RunError(
                f"{path}: cannot read {line!r}. A line is an option, then choice [a, b], uniform low, high, "
                "quniform low, high, step, or loguniform log(low), log(high)"
            ) from error
    return forms


def _distribution(key: str, form: Any, current: Any) -> BaseDistribution:
    step: Any
    try:
        match literal(form):
            case [_, *_] as choices:
                return CategoricalDistribution(list(dict.fromkeys(map(_choice, choices))))
            case {"log": [low, high], **rest} if not rest:
                log, step = True, None
            case {"uniform": [low, high], **rest} if set(rest) <= {"step"}:
                log, step = False, rest.get("step")
            case _:
                raise ValueError
        if not math.isfinite(high - low):
            raise ValueError
        if not isinstance(current, float) and all(type(n) is int for n in (low, high, step or 1)):
            return IntDistribution(low, high, log=log, step=step or 1)
        return FloatDistribution(low, high, log=log, step=step)
    except (ValueError, TypeError) as error:
        raise RunError(f"the space of {key} must be {_FORMS}, not {form!r}") from error


def _choice(value: Any) -> Any:
    """Optuna stores plain values only. An option reads a list back from its text."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _extremes(distribution: Any) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    low, high = distribution.low, distribution.high
    return [low, high] if distribution.step else [math.nextafter(low, high), math.nextafter(high, low)]
