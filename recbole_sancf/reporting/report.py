"""Writes all that a study reports."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from recbole_sancf.files import slug, write_text
from recbole_sancf.reporting import paper_tables as paper
from recbole_sancf.reporting import tables
from recbole_sancf.reporting.comparison import SUMMARY_COLUMNS, Comparison
from recbole_sancf.reporting.formats import as_latex, as_markdown, as_text, markdown
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.reporting.slices import slice_table
from recbole_sancf.writing import write_frame

OUTPUTS: tuple[str, ...] = ("results.csv", "summary.csv", "table.md", "table.tex", "report.html")
OUTPUTS += ("slices.csv", "datasets.tex", "costs.tex")


class Report(NamedTuple):
    results: pd.DataFrame
    summary: pd.DataFrame
    slices: pd.DataFrame
    text: str
    html: str  # the main tables, for a notebook
    figures: list[Path]


def write_report(records: list[RunRecord], reference: str, folder: Path) -> Report:
    comparisons = [
        Comparison(dataset, [record for record in records if record.dataset == dataset], reference)
        for dataset in dict.fromkeys(record.dataset for record in records)
    ]
    results = pd.DataFrame([_result(record, folder) for record in records]).convert_dtypes()
    results = results[sorted(results, key=lambda name: name in ("options", "folder", "error"))]
    parts = [comparison.column(column) for comparison in comparisons for column in comparison.columns]
    summary = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=SUMMARY_COLUMNS)
    write_frame(results, folder / "results.csv")
    write_frame(summary, folder / "summary.csv")

    slices = pd.concat(map(slice_table, comparisons), ignore_index=True)
    write_frame(slices, folder / "slices.csv")

    results_table, costs, datasets = (
        table(comparisons) for table in (paper.results_table, paper.costs_table, paper.datasets_table)
    )
    write_text(folder / "table.tex", as_latex(results_table, "results"))
    write_text(folder / "costs.tex", as_latex(costs, "costs"))
    write_text(folder / "datasets.tex", as_latex(datasets, "datasets"))
    sections = [as_markdown(results_table, 2), as_markdown(costs, 2), *map(_markdown, comparisons)]
    write_text(folder / "table.md", "\n\n".join(sections) + "\n")
    text = "\n\n".join(as_text(tables.main_table(comparison)) for comparison in comparisons)
    return Report(results, summary, slices, text, *_write_page_and_figures(comparisons, slices, folder))


def _result(record: RunRecord, folder: Path) -> dict[str, Any]:
    result = record.result
    row = {"dataset": record.dataset, "name": record.name, "model": result.get("model"), "seed": record.seed}
    if result:
        row |= {"protocol": result["protocol"], "preset": result.get("preset")}
        for number, (ranking, scores) in enumerate(record.rankings.items()):
            row |= {
                f"{ranking} {metric}" if number else metric: value for metric, value in scores.means.items()
            }
        row |= {key: result[key] for key in ("best_valid_score", "best_epoch")}
        row |= {"epochs": len(result["history"]) or None, **record.cost}
    options = record.varied | record.tuned
    row["options"] = json.dumps(options) if options else None
    return row | {"folder": record.folder_from(folder), "error": record.problem}


def _markdown(comparison: Comparison) -> str:
    parts = [as_markdown(tables.main_table(comparison), 2)]
    if failures := tables.failures(comparison):
        parts.append("\n".join(f"- No result for {markdown(failure)}" for failure in failures))
    further = [tables.tuned_table(comparison), tables.interval_table(comparison)]
    return "\n\n".join([*parts, *(as_markdown(table, 3) for table in further if table.rows)])


def _write_page_and_figures(
    comparisons: list[Comparison], slices: pd.DataFrame, folder: Path
) -> tuple[str, list[Path]]:
    from recbole_sancf.reporting import figures, html, style  # matplotlib is slow to import

    target, paths = folder / "figures", []
    with style.styled():
        write_text(folder / "report.html", html.as_html(comparisons, slices))
        for number, comparison in enumerate(comparisons, 1):
            stem = f"{number}-{slug(comparison.dataset)}-by"
            for key, data in (figures.trend_data(comparison) if comparison.finished else {}).items():
                figure = figures.trend(comparison, key, data)
                paths += style.save({f"{stem}-{slug(key)}": (figure, data)}, target)
            for kind, data in figures.slice_data(comparison, slices).items():
                figure = figures.sliced(comparison, data, comparison.columns)
                paths += style.save({f"{stem}-{kind}": (figure, data)}, target)
    return html.for_notebook(comparisons), paths
