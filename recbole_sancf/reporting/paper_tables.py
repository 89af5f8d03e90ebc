"""The tables that span all datasets of a study, as a paper prints them."""

from collections.abc import Callable
from statistics import mean

from recbole_sancf.reporting.comparison import Column, Comparison, is_smaller_better
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.reporting.tables import (
    Cell,
    Table,
    count,
    interval,
    notes_on_scores,
    number,
    p_value,
    scores,
)

_MOST_COLUMNS_WITH_SPREAD = 4


def results_table(comparisons: list[Comparison]) -> Table:
    names, reference = _names(comparisons), comparisons[0].reference
    shown = [(own, column) for own in comparisons for column in own.columns]
    has_spread = len(shown) <= _MOST_COLUMNS_WITH_SPREAD
    columns = [dict(zip(own.rows, scores(own, column), strict=True)) for own, column in shown]
    rows = [[Cell(name), *(column.get(name, Cell("-")) for column in columns)] for name in names]
    rows = rows if has_spread else [[cell._replace(spread="") for cell in row] for row in rows]
    notes = [
        *_protocols(comparisons),
        *notes_on_scores(comparisons, has_spread),
        *_notes_on_rows(comparisons),
    ]
    footer = [Cell("Improvement"), *(Cell(_improvement(own, column)) for own, column in shown)]
    if has_footer := any(cell.text != "-" for cell in footer[1:]):
        notes.append(f"Improvement is that of {reference} over the best other row.")
    headings = ["Model", *(own.heading(column) for own, column in shown)]
    groups = ("", *(own.dataset for own, _ in shown))
    return Table("Results", headings, rows, notes, groups=groups, footer=footer if has_footer else None)


def _names(comparisons: list[Comparison]) -> list[str]:
    return list(dict.fromkeys(name for own in comparisons for name in own.rows))


def _protocols(comparisons: list[Comparison]) -> list[str]:
    datasets: dict[str, list[str]] = {}
    for own in comparisons:
        if own.finished:
            datasets.setdefault(own.protocol, []).append(own.dataset)
    if len(datasets) == 1:
        return [f"Protocol {protocol}." for protocol in datasets]
    return [f"{', '.join(names)}: protocol {protocol}." for protocol, names in datasets.items()]


def _notes_on_rows(comparisons: list[Comparison]) -> list[str]:
    notes, tuned = [], set()
    presets: dict[str, dict[str, None]] = {}
    for own in comparisons:
        for name, runs in own.rows.items():
            if (done := sum(not run.problem for run in runs)) < len(runs):
                notes.append(f"{name} has {done} of {len(runs)} seeds on {own.dataset}.")
            if preset := runs[0].preset:
                presets.setdefault(preset, {})[name] = None
            tuned.add(runs[0].trials or 0)
    notes += [f"Preset {preset}: {', '.join(names)}." for preset, names in presets.items()]
    return notes + [f"Options were chosen on validation data, in up to {max(tuned)} trials."] * any(tuned)


def _improvement(comparison: Comparison, column: Column) -> str:
    means = comparison.column(column)["mean"].dropna()
    others = means.drop(comparison.reference, errors="ignore")
    sign = -1 if is_smaller_better(column[1]) else 1
    if comparison.reference not in means or others.empty or not (best := sign * (sign * others).max()):
        return "-"
    return f"{sign * (means[comparison.reference] - best) / abs(best):+z.1%}"


def datasets_table(comparisons: list[Comparison]) -> Table:
    rows = []
    for own in comparisons:
        if own.finished:
            counts = own.finished[0].result["counts"]
            sizes = [counts["users"], counts["items"], counts["train"] + counts["valid"] + counts["test"]]
            density = f"{100 * sizes[2] / (sizes[0] * sizes[1]):.3g}%"
            rows.append(list(map(Cell, [own.dataset, *(f"{size:,}" for size in sizes), density])))
    notes = ["After filtering. The rows are those of training, validation and test together."]
    return Table("Datasets", ["Dataset", "Users", "Items", "Rows", "Density"], rows, notes)


def _duration(seconds: float) -> str:
    return f"{seconds:,.{2 if seconds < 1 else 1 if seconds < 100 else 0}f}"


_COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "Parameters": ("parameters", count),
    "Training, s": ("seconds_to_best", _duration),
    "Ranking, s": ("seconds_to_rank", _duration),
    "Memory, GB": ("peak_gigabytes", "{:.1f}".format),
}


def _cost(runs: list[RunRecord], heading: str) -> Cell:
    key, shown = _COSTS[heading]
    known = [run.cost[key] for run in runs if key in run.cost]
    return Cell(shown(mean(known)) if known else "-")


def costs_table(comparisons: list[Comparison]) -> Table:
    shown = [(own, heading) for own in comparisons for heading in _COSTS]
    rows = [
        [Cell(name), *(_cost(own.rows.get(name, []), key) for own, key in shown)]
        for name in _names(comparisons)
    ]
    notes = [
        "Means over the seeds. Training runs up to the best epoch, without validation, or is the fit of a "
        "model without epochs. Ranking is the test. Memory is the peak of the process, or of the GPU."
    ]
    groups = ("", *(own.dataset for own, _ in shown))
    return Table("Costs", ["Model", *(heading for _, heading in shown)], rows, notes, groups=groups)


def winners_table(comparisons: list[Comparison]) -> Table:
    """For each dataset: which model won, by how much, and at what cost."""
    rows = []
    for own in filter(lambda own: own.columns, comparisons):
        means = own.column(own.headline)["mean"].sort_values(
            ascending=is_smaller_better(own.headline[1]), kind="stable"
        )
        best, second = [*means.index, ""][:2]
        texts = [own.dataset, own.heading(own.headline), best, second or "-", number(means[best])]
        if second and (lead := own.difference(best, second, own.headline)):
            share = f" ({lead[0] / abs(means[second]):+z.1%})" if means[second] else ""
            texts += [number(lead[0], "+") + share, interval(lead[1], lead[2], "+"), p_value(lead[3])]
        else:
            texts += ["-"] * 3
        times = (_cost(own.rows.get(name, []), "Training, s").text for name in (best, second) if name)
        rows.append(
            [Cell(text, place=int(at == 2)) for at, text in enumerate([*texts, " against ".join(times)])]
        )
    headings = ["Dataset", "Metric", "Best", "Second", "Score", "Lead", "95% interval", "p", "Training, s"]
    notes = [
        "Where the interval includes 0, the two cannot be told apart. p is not corrected for picking them."
    ]
    return Table("Which model won", headings, rows, notes, 4)
