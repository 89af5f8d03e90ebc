"""Search spaces, from our YAML files and from RecBole's `.hyper` files."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from recbole.utils.argument_list import evaluation_arguments

from recbole_sancf.bridge.values import Options, dotted, read_config_file, typed
from recbole_sancf.defaults import PROPERTIES
from recbole_sancf.errors import RunError
from recbole_sancf.reporting.footing import data_option_names
from recbole_sancf.runs.reopening import CIRCUMSTANCES
from recbole_sancf.study.rows import Row
from recbole_sancf.tables.opening import explaining_faults

Space = dict[str, BaseDistribution]
_LARGEST_GRID = 100_000
_FORMS = "a list of choices, {uniform: [low, high]} with an optional step, or {log: [low, high]}"


def space_of(row: Row) -> Space:
    """Without the options that the row fixes, or that its model does not use."""
    config, space = row.config, {}
    for key, form in _flat(_forms(row)).items():
        name = key.partition(".")[0]
        if name in {*data_option_names(), *evaluation_arguments, *CIRCUMSTANCES, "seed", "model"}:
            raise RunError(
                f"{key} cannot be searched: trials must differ in the model and its training alone"
            )
        space[key] = _distribution(key, form, dotted(config.options).get(key))
    extremes = {key: _extremes(distribution) for key, distribution in space.items() if not row.fixes(key)}
    used = [key for key in extremes if row.uses(key, extremes)]
    for key in used:
        for value in extremes[key]:
            row.configured({key: value})
    return {key: space[key] for key in used}


def grid_of(space: Space) -> dict[str, list[Any]] | None:
    """The choices of each option, if all are choices."""
    lists = {
        key: list(form.choices) for key, form in space.items() if isinstance(form, CategoricalDistribution)
    }
    return (
        lists if len(lists) == len(space) and math.prod(map(len, lists.values())) <= _LARGEST_GRID else None
    )


def starting_point(space: Space, options: Options) -> Options:
    """The row's own values, where the space holds them."""
    values = {key: _choice(value) for key, value in dotted(options).items() if key in space}
    return {key: value for key, value in values.items() if _holds(space[key], value)}


def _holds(distribution: Any, value: Any) -> bool:
    if isinstance(distribution, CategoricalDistribution):
        return value in distribution.choices
    if not isinstance(value, int | float) or not distribution.low <= value <= distribution.high:
        return False
    return not distribution.step or round((value - distribution.low) / distribution.step, 8).is_integer()


def _flat(forms: Options) -> Options:
    flat: Options = {}
    for key, form in forms.items():
        is_nested = (
            isinstance(form, dict) and form and not {"log", "uniform", "step"} & set(form) and "." not in key
        )
        flat |= {f"{key}.{inner}": own for inner, own in form.items()} if is_nested else {key: form}
    return flat


def _forms(row: Row) -> Options:
    if isinstance(row.space, Mapping):
        return dict(row.space)
    shipped = {path.stem: path for path in (PROPERTIES / "search").glob("*.yaml")}
    if row.space is None:
        names = [cls.__name__ for cls in row.config.model_class.__mro__]
        return read_config_file(
            next(shipped[name] for name in [row.config["preset"], *names, "general"] if name in shipped)
        )
    path = Path(str(row.space)).expanduser()
    if path.is_file():
        return read_config_file(path) if path.suffix.lower() in (".yaml", ".yml") else _read_hyper(path)
    if str(row.space) not in shipped:
        raise RunError(f"space must be a file, or one of {', '.join(sorted(shipped))}, not {row.space!r}")
    return read_config_file(shipped[row.space])


def _read_hyper(path: Path) -> Options:
    """RecBole's lines of `name kind values`. As in hyperopt, `loguniform` gives the bounds' logarithms."""
    with explaining_faults(str(path)):
        lines = [line.partition("#")[0].strip() for line in path.read_text("utf-8-sig").splitlines()]
    forms: Options = {}
    for line in filter(None, lines):
        try:
            key, kind, text = line.split(maxsplit=2)
            match kind, typed(key, text, []) if kind == "choice" else typed("bounds", text, []):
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
        match typed("space", form, {}):
            case [_, *_] as choices:
                return CategoricalDistribution(list(dict.fromkeys(map(_choice, choices))))
            case {"log": [low, high], **rest} if not rest:
                log, step = True, None
            case {"uniform": [low, high], **rest} if set(rest) <= {"step"}:
                log, step = False, rest.get("step")
            case _:
                raise ValueError(f"it is {form!r}")
        if not isinstance(current, float) and all(type(n) is int for n in (low, high, step or 1)):
            return IntDistribution(low, high, log=log, step=step or 1)
        return FloatDistribution(low, high, log=log, step=step)
    except (ValueError, TypeError) as error:
        raise RunError(f"the space of {key} must be {_FORMS}: {error}") from error


def _choice(value: Any) -> Any:
    """Optuna stores plain values only. An option reads a list back from its text."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _extremes(distribution: Any) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    low, high = distribution.low, distribution.high
    return [low, high] if distribution.step else [math.nextafter(low, high), math.nextafter(high, low)]
