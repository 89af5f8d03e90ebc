"""Writes all that a study reports."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from recbole_sancf.files import slug, write_text
from recbole_sancf.reporting import tables
from recbole_sancf.reporting.comparison import SUMMARY_COLUMNS, Comparison
from recbole_sancf.reporting.formats import as_latex, as_markdown, as_text, markdown
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.writing import write_frame

OUTPUTS = ("results.csv", "summary.csv", "table.md", "table.tex", "report.html")


class Report(NamedTuple):
    results: pd.DataFrame
    summary: pd.DataFrame
    text: str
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

    main = [tables.main_table(comparison) for comparison in comparisons]
    write_text(folder / "table.md", "\n\n".join(map(_markdown, comparisons)) + "\n")
    latex = [r"% Needs \usepackage{booktabs}", *map(as_latex, main)]
    write_text(folder / "table.tex", "\n\n".join(latex) + "\n")
    figures = _write_page_and_figures(comparisons, folder)
    return Report(results, summary, "\n\n".join(map(as_text, main)), figures)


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


def _write_page_and_figures(comparisons: list[Comparison], folder: Path) -> list[Path]:
    from recbole_sancf.reporting import figures, html, style  # matplotlib is slow to import

    target, paths = folder / "figures", []
    with style.styled():
        write_text(folder / "report.html", html.as_html(comparisons))
        for number, comparison in enumerate(comparisons, 1):
            for key, data in (figures.trend_data(comparison) if comparison.finished else {}).items():
                name = f"{number}-{slug(comparison.dataset)}-by-{slug(key)}"
                paths += style.save({name: (figures.trend(comparison, key, data), data)}, target)
    return paths
