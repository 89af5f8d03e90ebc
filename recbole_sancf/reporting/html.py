"""The HTML report, which needs no other file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2

from recbole_sancf.reporting import figures, tables
from recbole_sancf.reporting.comparison import Comparison
from recbole_sancf.reporting.formats import MARKS
from recbole_sancf.reporting.style import as_data_url


def as_html(comparisons: list[Comparison]) -> str:
    template = Path(__file__).with_name("report.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    results = [record.result for comparison in comparisons for record in comparison.finished]
    versions = dict.fromkeys(f"{name} {v}" for result in results for name, v in result["versions"].items())
    devices = dict.fromkeys(result["device"] for result in results)
    return environment.from_string(template).render(
        sections=list(map(_section, comparisons)), marks=MARKS, versions=versions, devices=devices
    )


def _section(comparison: Comparison) -> dict[str, Any]:
    return {
        "dataset": comparison.dataset,
        "counts": next((record.result["counts"] for record in comparison.finished), None),
        "main": tables.main_table(comparison),
        "failures": tables.failures(comparison),
        "tuned": tables.tuned_table(comparison),
        "intervals": tables.interval_table(comparison),
        "figures": [(title, note, as_data_url(figure)) for title, note, figure in _figures(comparison)],
    }


def _figures(comparison: Comparison) -> Iterator[tuple[str, str, Any]]:
    if not comparison.finished:
        return
    yield "Means", "With 95% intervals, marked as in the table.", figures.intervals(comparison, paired=False)
    if comparison.column(comparison.columns[0])["difference"].notna().any():
        note = "Paired by user, with 95% intervals."
        yield f"Differences from {comparison.reference}", note, figures.intervals(comparison, paired=True)
    for key, data in figures.trend_data(comparison).items():
        yield f"The effect of {key}", "", figures.trend(comparison, key, data)
    if any(record.result["history"] for record in comparison.finished):  # a stock checkpoint has none
        note = "A line for each seed. The dot marks the epoch that was tested."
        yield "Learning curves", note, figures.learning_curves(comparison)
