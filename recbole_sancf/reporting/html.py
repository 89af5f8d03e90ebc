"""The HTML report, which needs no other file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from recbole_sancf.reporting import figures, tables
from recbole_sancf.reporting import paper_tables as paper
from recbole_sancf.reporting.comparison import Comparison
from recbole_sancf.reporting.formats import MARKS
from recbole_sancf.reporting.style import as_data_url


def _template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals["marks"] = MARKS
    return environment.get_template(f"{name}.html.jinja")


def for_notebook(comparisons: list[Comparison]) -> str:
    macros: Any = _template("table").module
    return "".join(macros.draw(table(comparisons)) for table in (paper.winners_table, paper.results_table))


def as_html(comparisons: list[Comparison], slices: pd.DataFrame) -> str:
    results = [record.result for comparison in comparisons for record in comparison.finished]
    versions = dict.fromkeys(f"{name} {v}" for result in results for name, v in result["versions"].items())
    devices = dict.fromkeys(result["device"] for result in results)
    overview = [table(comparisons) for table in (paper.winners_table, paper.results_table)]
    sections = [_section(comparison, slices) for comparison in comparisons]
    return _template("report").render(
        overview=overview, sections=sections, versions=versions, devices=devices
    )


def _section(comparison: Comparison, slices: pd.DataFrame) -> dict[str, Any]:
    return {
        "dataset": comparison.dataset,
        "counts": next((record.result["counts"] for record in comparison.finished), None),
        "main": tables.main_table(comparison),
        "failures": tables.failures(comparison),
        "costs": paper.costs_table([comparison])._replace(groups=()),
        "tuned": tables.tuned_table(comparison),
        "intervals": tables.interval_table(comparison),
        "figures": [
            (title, note, as_data_url(figure)) for title, note, figure in _figures(comparison, slices)
        ],
    }


def _figures(comparison: Comparison, slices: pd.DataFrame) -> Iterator[tuple[str, str, Any]]:
    if not comparison.finished:
        return
    yield "Means", "With 95% intervals, marked as in the table.", figures.intervals(comparison, paired=False)
    if comparison.column(comparison.columns[0])["difference"].notna().any():
        note = "Paired by user, with 95% intervals."
        yield f"Differences from {comparison.reference}", note, figures.intervals(comparison, paired=True)
    for kind, data in figures.slice_data(comparison, slices).items():
        note = "With 95% intervals. The folder figures/ has this for each metric."
        yield f"By {kind.replace('_', ' ')}", note, figures.sliced(comparison, data, [comparison.headline])
    for key, data in figures.trend_data(comparison).items():
        yield f"The effect of {key}", "", figures.trend(comparison, key, data)
    if any(record.result["history"] for record in comparison.finished):  # a stock checkpoint has none
        note = "A line for each seed. The dot marks the epoch that was tested."
        yield "Learning curves", note, figures.learning_curves(comparison)
