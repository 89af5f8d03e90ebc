"""The figures of a comparison."""

from itertools import cycle, product

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from recbole_sancf.reporting.comparison import Column, Comparison, metric_title
from recbole_sancf.reporting.records import RunRecord, label
from recbole_sancf.reporting.slices import SLICES
from recbole_sancf.reporting.style import COLOURS, GREY, panels, wrapped

_VERDICTS = {"better": (COLOURS[0], "^"), "worse": (COLOURS[1], "v"), "": (GREY, "o")}


def intervals(comparison: Comparison, *, paired: bool) -> Figure:
    """Each row's mean, or its difference from the reference, with the 95% interval."""
    names = list(comparison.rows)
    figure, axes = _panels_by_row(names, len(comparison.columns), _across(comparison))
    keys = ["difference", "difference_low", "difference_high"] if paired else ["mean", "low", "high"]
    for axis, column in zip(axes, comparison.columns, strict=True):
        for name, row in comparison.column(column).iterrows():
            (value, low, high), place = row[keys], names.index(name)
            colour, marker = _VERDICTS[row["verdict"]]
            axis.plot([low, high], [place, place], color=colour)
            axis.plot(value, place, marker, color=colour, markersize=5)
        if paired:
            axis.axvline(0, color="black", linewidth=0.8)
        axis.set(title=comparison.heading(column))
    return figure


def _panels_by_row(names: list[str], count: int, across: int, **shared: str) -> tuple[Figure, list[Axes]]:
    """Rows are told apart by their place, so any number of them reads in grey."""
    labels = [wrapped(name, 40) for name in names]
    height = 0.8 + len(names) * (0.06 + 0.14 * max(text.count("\n") + 1 for text in labels))
    figure, axes = panels(count, across, (9.2 / across, height), sharey=True, **shared)
    for axis in axes:
        axis.set_yticks(range(len(names)), labels)
        axis.set_ylim(len(names) - 0.5, -0.5)
        axis.xaxis.set_major_locator(MaxNLocator(4))
        axis.grid()
    return figure, axes


def slice_data(comparison: Comparison, slices: pd.DataFrame) -> dict[str, pd.DataFrame]:
    own = slices[slices["dataset"] == comparison.dataset]
    return {str(kind): data for kind, data in own.groupby("slice", sort=False)}


def sliced(comparison: Comparison, data: pd.DataFrame, columns: list[Column]) -> Figure:
    """A line of panels for each metric, and a panel for each group."""
    names, groups, kind = list(comparison.rows), data.drop_duplicates("group"), data["slice"].iloc[0]
    by_column = dict(iter(data.groupby(["ranking", "metric"])))
    columns = [column for column in columns if column in by_column] or list(by_column)[:1]
    figure, axes = _panels_by_row(names, len(columns) * len(groups), len(groups), sharex="row")
    for axis, (column, group) in zip(axes, product(columns, groups.itertuples()), strict=True):
        shown = by_column[column][by_column[column]["group"] == group.group]
        places = shown["name"].map(names.index)
        axis.hlines(places, shown["low"].astype(float), shown["high"].astype(float), color=COLOURS[0])
        axis.plot(shown["mean"], places, "o", color=COLOURS[0], markersize=4)
        size = f"{group.users:,} users" if kind == "user_activity" else f"{group.pairs:,} pairs"
        axis.set(title=f"{group.group} ({size})", xlabel=comparison.heading(column))
    figure.suptitle(f"{wrapped(comparison.dataset, 50)}, by {SLICES[kind].lower()}", fontsize=10)
    return figure


def _across(comparison: Comparison) -> int:
    return 2 if len(comparison.columns) % 3 else 3


def learning_curves(comparison: Comparison) -> Figure:
    """A panel for each row, with a line for each seed. Rows that are not validated show their loss."""
    rows = {
        name: [run for run in runs if run.result.get("history")] for name, runs in comparison.rows.items()
    }
    rows = {name: runs for name, runs in rows.items() if runs}
    validates = any(_curve(run, True) for runs in rows.values() for run in runs)
    figure, axes = panels(len(rows), 4, (2.3, 2.0), sharey=validates)
    for axis, (name, runs) in zip(axes, rows.items(), strict=True):
        for run in runs:
            curve, best = _curve(run, validates), run.result["best_epoch"]
            axis.plot(list(curve), list(curve.values()), color=COLOURS[0], linewidth=1, alpha=0.8)
            if best in curve:
                axis.plot(best, curve[best], "o", color=COLOURS[1], markersize=3.5)
        axis.set(title=wrapped(name, 26), xlabel="Epoch", xlim=(0, 1 + axis.get_xlim()[1]))
        axis.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axis.grid()
    metrics = dict.fromkeys(metric_title(run.valid_metric) for run in comparison.finished)
    figure.supylabel(f"Validation {' or '.join(metrics)}" if validates else "Training loss", fontsize=9)
    return figure


def _curve(run: RunRecord, validates: bool) -> dict[int, float]:
    history, metric = run.result["history"], run.valid_metric.lower()
    if not validates:
        return {epoch["epoch"]: epoch["loss"] for epoch in history}
    return {epoch["epoch"]: epoch["valid_result"][metric] for epoch in history if "valid_result" in epoch}


def trend_data(comparison: Comparison) -> dict[str, pd.DataFrame]:
    """For each number that the rows vary, such as `n_layers`: the summary, with `series` and that number."""
    points: dict[str, list[dict[str, object]]] = {}
    for name, [first, *_] in comparison.rows.items():
        for key, value in first.varied.items():
            if type(value) in (int, float):
                others = {other: setting for other, setting in first.varied.items() if other != key}
                points.setdefault(key, []).append(
                    {"name": name, "series": label(first.series, others), key: value}
                )
    summary = pd.concat(map(comparison.column, comparison.columns), ignore_index=True)
    kept = ["dataset", "name", "ranking", "metric", "runs", "mean", "sd", "low", "high"]
    trends = {key: summary[kept].merge(pd.DataFrame(rows), on="name") for key, rows in points.items()}
    return {key: data for key, data in trends.items() if (data.groupby("series")[key].nunique() > 1).any()}


def trend(comparison: Comparison, key: str, data: pd.DataFrame) -> Figure:
    figure, axes = panels(len(comparison.columns), _across(comparison), (3.4, 2.9))
    values, series = sorted(set(data[key])), list(dict.fromkeys(data["series"]))
    bands = {}
    for axis, column in zip(axes, comparison.columns, strict=True):
        shown = data[(data["ranking"] == column[0]) & (data["metric"] == column[1])].sort_values(key)
        for name, colour, marker in zip(series, cycle(COLOURS), cycle("osD^v"), strict=False):
            own = shown[shown["series"] == name]
            axis.fill_between(own[key], own["low"], own["high"], color=colour, alpha=0.15, linewidth=0)
            [bands[name]] = axis.plot(own[key], own["mean"], color=colour, marker=marker, markersize=4)
        if values[0] > 0 and values[-1] > 50 * values[0]:
            axis.set_xscale("log")
            axis.xaxis.set_minor_locator(NullLocator())
        axis.set_xticks(values, [f"{value:g}" for value in values])
        axis.set(xlabel=key, ylabel=comparison.heading(column))
        axis.grid()
    figure.suptitle(wrapped(f"{comparison.dataset}: test mean and 95% interval", 60), fontsize=10)
    figure.legend(
        list(bands.values()), list(map(wrapped, bands)), loc="outside lower center", ncols=min(4, len(bands))
    )
    return figure
