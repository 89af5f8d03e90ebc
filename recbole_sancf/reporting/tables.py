"""What the tables say, whatever their format."""

from collections.abc import Iterable
from itertools import groupby
from statistics import mean
from typing import NamedTuple

import pandas as pd

from recbole_sancf.evaluation.faults import describe_faults
from recbole_sancf.reporting.comparison import Column, Comparison, is_smaller_better, metric_title
from recbole_sancf.reporting.records import rounded

_PLACES = 4


class Cell(NamedTuple):
    text: str
    spread: str = ""
    place: int = 0  # 1 for the best of a column, 2 for the second
    verdict: str = ""  # better or worse


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    text_columns: int = 1  # the others hold numbers
    groups: tuple[str, ...] = ()  # a heading above each heading, which neighbours may share
    footer: list[Cell] | None = None

    def spans(self, columns: Iterable[int] | None = None) -> list[tuple[str, int]]:
        groups = self.groups if columns is None else [self.groups[at] for at in columns if self.groups]
        return [(name, len(list(alike))) for name, alike in groupby(groups)]


def main_table(comparison: Comparison) -> Table:
    rows = comparison.rows
    columns = {"Model": [Cell(name) for name in rows]}
    columns |= {comparison.heading(column): scores(comparison, column) for column in comparison.columns}
    costs = [[record.cost for record in runs if "parameters" in record.cost] for runs in rows.values()]
    columns["s / epoch"] = [Cell(_seconds(runs)) for runs in costs]
    columns["Parameters"] = [Cell(count(runs[0]["parameters"]) if runs else "-") for runs in costs]
    if any(runs[0].trials is not None for runs in rows.values()):
        columns["Trials"] = [Cell(str(runs[0].trials or 0)) for runs in rows.values()]
    presets = [max(run.preset for run in runs) for runs in rows.values()]
    if any(presets):
        columns["Preset"] = [Cell(preset or "-") for preset in presets]
    counts = [(sum(not record.problem for record in runs), len(runs)) for runs in rows.values()]
    is_even = len(set(counts)) == 1 and counts[0][0] == counts[0][1]
    if not is_even:
        columns["Seeds"] = [
            Cell(f"{done} of {total}" if done < total else str(done)) for done, total in counts
        ]

    notes = notes_on_scores([comparison])
    return Table(
        _title(comparison), list(columns), [list(row) for row in zip(*columns.values(), strict=True)], notes
    )


def _title(comparison: Comparison) -> str:
    if not comparison.finished:
        return comparison.dataset
    return f"{comparison.dataset}; protocol {comparison.protocol}"


def scores(comparison: Comparison, column: Column) -> list[Cell]:
    summary = comparison.column(column)
    shown = summary["mean"].map(number)
    places = shown.astype(float).rank(method="dense", ascending=is_smaller_better(column[1]))
    cells = []
    for name, runs in comparison.rows.items():
        if name not in summary.index:
            cells.append(Cell("failed" if any(run.error for run in runs) else "not finished"))
            continue
        sd, place = summary.at[name, "sd"], int(places[name]) if len(summary) > 1 else 0
        spread = "" if pd.isna(sd) else number(sd)
        cells.append(Cell(shown[name], spread, place if place <= 2 else 0, summary.at[name, "verdict"]))
    return cells


def notes_on_scores(comparisons: list[Comparison], has_spread: bool = True) -> list[str]:
    rows = [runs for comparison in comparisons for runs in comparison.rows.values()]
    seeds = {sum(not record.problem for record in runs) for runs in rows} - {0}
    over = f"{max(seeds)} seeds" if len(seeds) == 1 else "the seeds"
    spread = f": mean{' ± standard deviation' * has_spread} over {over}" if seeds - {1} else " of one seed"
    notes = [note for comparison in comparisons for note in _notes(comparison, seeds)]
    return list(dict.fromkeys([f"Test results{spread}.", *notes]))


def _notes(comparison: Comparison, seeds: set[int]) -> list[str]:
    notes = []
    reference = comparison.reference
    if not any(record.result for record in comparison.rows.get(reference, [])):
        notes.append(f"Nothing is tested, because the reference {reference} has no finished run.")
    elif len(comparison.rows) > 1:
        seeding = (
            "which cannot see the luck of a single seed" if 1 in seeds else "allowing for the seeds' spread"
        )
        notes.append(
            f"▲ better and ▼ worse than {reference}, at p < 0.05: a paired t-test over users, {seeding}, "
            "Holm-corrected within each column."
        )
        if comparison.splits_by_seed:
            notes.append(
                "Each seed has its own split, so models are paired seed by seed, on the seeds that both have."
            )
        if pooled := ", ".join(map(metric_title, comparison.without_users)):
            test = "a paired t-test" if comparison.splits_by_seed else "Welch's test"
            notes.append(f"Only the seeds are tested, by {test}, for {pooled}.")
    return notes + _notes_on_stock_recbole(comparison)


def _notes_on_stock_recbole(comparison: Comparison) -> list[str]:
    notes, results = [], [record.result for record in comparison.finished]
    if any("checkpoint" in result and result["config"]["fixed_negatives"] for result in results):
        notes.append(
            "All rows meet the same negatives, so old scores differ from those that RecBole printed."
        )
    faults = pd.DataFrame(
        [result.get("faults", {}) for result in results], [o.name for o in comparison.finished]
    )
    if found := describe_faults(faults.max().astype(int).to_dict()):
        tied = faults.index[faults["tied_users"] > 0].unique()
        where = f" (in {', '.join(tied)})" if len(tied) else ""
        notes.append(f"Faults of stock RecBole, at most in one run: {found}{where}.")
    return notes


def failures(comparison: Comparison) -> list[str]:
    records = [record for runs in comparison.rows.values() for record in runs]
    return [f"{o.name}, seed {o.seed}: {o.problem}" for o in records if o.problem]


def interval_table(comparison: Comparison) -> Table:
    rows = []
    for column in comparison.columns:
        for row in comparison.column(column).itertuples():
            texts = [comparison.heading(column), row.name, number(row.mean), interval(row.low, row.high)]
            texts += [number(row.difference, "+"), interval(row.difference_low, row.difference_high, "+")]
            rows.append([*map(Cell, texts), Cell(p_value(row.p_holm), verdict=row.verdict)])
    headings = ["Metric", "Model", "Mean", "95% interval", "Difference", "Its 95% interval", "p (Holm)"]
    notes = [
        "Intervals allow for the choice of users and of seeds, and are not corrected for their number. "
        "Differences are paired by user, so they can be clear where the means' intervals overlap."
    ]
    return Table(f"Intervals, and differences from {comparison.reference}", headings, rows, notes, 2)


def tuned_table(comparison: Comparison) -> Table:
    firsts = [runs[0] for runs in comparison.rows.values()]
    rows = [[Cell(run.name), Cell(rounded(run.tuned))] for run in firsts if run.tuned]
    return Table("Options chosen on validation data", ["Model", "Options"], rows, [], 2)


def number(value: float, sign: str = "") -> str:
    return "-" if pd.isna(value) else f"{value:{sign}z.{_PLACES}f}"


def interval(low: float, high: float, sign: str = "") -> str:
    return "-" if pd.isna(low) else f"{number(low, sign)} to {number(high, sign)}"


def p_value(p: float) -> str:
    return "-" if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}"


def _seconds(costs: list[dict[str, float]]) -> str:
    if not (known := [cost["seconds_per_epoch"] for cost in costs if "seconds_per_epoch" in cost]):
        return "-"
    seconds = mean(known)
    return f"{seconds:.{2 if seconds < 10 else 1}f}"


def count(parameters: float) -> str:
    return f"{parameters / 1e6:.2f}M" if parameters >= 1e6 else f"{parameters:,.0f}"
