"""Metric classes beyond RecBole's, ours or a user's own."""

from typing import Any

from recbole.evaluator import register as tables
from recbole.evaluator.base_metric import AbstractMetric

from recbole_sancf.bridge.own import MARKER, imported, is_users_own
from recbole_sancf.errors import RunError
from recbole_sancf.options.parse import parse
from recbole_sancf.options.schema import Values


def register_metric(metric: Any) -> str:
    """Returns its name."""
    name = metric.__name__.lower()
    if not (issubclass(metric, AbstractMetric) and {"metric_type", "metric_need"} <= set(dir(metric))):
        raise RunError(f"{metric.__name__} is no RecBole metric with a metric_type and a metric_need")
    if name in tables.metrics_dict and not is_users_own(tables.metrics_dict[name]):
        raise RunError(f"there is already a metric {metric.__name__}: give yours another name")
    tables.metrics_dict[name] = metric
    tables.metric_types[name], tables.metric_information[name] = metric.metric_type, metric.metric_need
    others = [other for other in tables.smaller_metrics if other != name]
    tables.smaller_metrics[:] = [*others, name] if metric.smaller else others
    return metric.__name__


def with_metric_names(flags: Values) -> Values:
    """Registers the metrics that are given as classes, or as FILE.py:Class."""
    given = flags.get("metrics")
    if isinstance(given, str) and MARKER in given:
        given = parse("metrics", given, list[str])
    if not isinstance(given := [given] if isinstance(given, type) else given, list | tuple):
        return flags
    found = [imported(metric, AbstractMetric) for metric in given]
    return flags | {"metrics": [register_metric(own) if isinstance(own, type) else own for own in found]}


def own_metrics(names: list[str]) -> list[type]:
    """The user's classes among these."""
    classes = (tables.metrics_dict.get(name.lower()) for name in names)
    return [metric for metric in classes if metric and is_users_own(metric)]
