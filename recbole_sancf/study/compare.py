"""`compare`: from models, datasets and seeds, or from finished runs, to tables and a report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_sancf.errors import RunError, unknown
from recbole_sancf.files import StrPath
from recbole_sancf.options.properties import shipped
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.reporting.report import OUTPUTS, write_report
from recbole_sancf.runs.configure import configure
from recbole_sancf.study.cache_key import short_hash
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.executor import executor_for
from recbole_sancf.study.finished import collect
from recbole_sancf.study.plan import plan_rows
from recbole_sancf.study.request import Request, Settings
from recbole_sancf.study.runner import place_study, rank_both_ways, run_study, working_in
from recbole_sancf.study.store import StudyFolder

_FOR_FINISHED_RUNS = (
    *("output_dir", "reference", "both_rankings", "workers", "threads", "scheduler"),
    *("use_gpu", "gpu_id", "state", "show_progress"),
)


@dataclass(frozen=True)
class Study:
    """What `compare` returns. Printing it gives the tables."""

    path: Path
    results: pd.DataFrame  # a row for each run
    summary: pd.DataFrame  # a row for each model and metric
    failures: list[str]
    text: str

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"


def compare(
    *sources: StrPath,
    models: str | type | Iterable[str | type] | Mapping[str, Any] | None = None,
    datasets: StrPath | pd.DataFrame | Iterable[StrPath | pd.DataFrame] | Mapping[str, Any] | None = None,
    seeds: int | Iterable[int] | None = None,
    reference: str | None = None,
    output_dir: StrPath | None = None,
    **options: Any,
) -> Study:
    """Train models over several seeds, and write tables. A failed run raises nothing: see `failures`.

    Args:
        sources: One study file, or folders of finished runs, which are tabulated without training.
        models: Names or classes, or a dict from a row's name to its options.
        datasets: Names, files or DataFrames, or such a dict. Each gets a table.
        seeds: A count, by default 3, or a list.
        reference: The row that the others are tested against. By default, the first.
        output_dir: The study folder. The same call again continues the study.
        options: Any other option of the command, such as `trials`, `vary`, `workers` or `epochs`.
    """
    named: dict[str, Any] = {"models": models, "datasets": datasets, "seeds": seeds, "reference": reference}
    named |= {"output_dir": output_dir}
    options = {key: value for key, value in named.items() if value is not None} | options
    paths = [_find(source, output_dir) for source in sources]
    if paths and all(map(Path.is_dir, paths)):
        return _tabulate(paths, options)
    if len(paths) > 1:
        raise RunError("compare takes one study file, or folders of finished runs")
    request, data = Request(paths[0] if paths else None, options), Datasets()
    if not request.models:
        raise RunError("compare needs --models, a study file, or folders of finished runs")
    rows, settings = plan_rows(request, data), request.settings
    _check_reference(settings, [row.name for row in rows])
    folder, rows = place_study(settings, rows, "study")
    with working_in(folder, [row.options for row in rows], OUTPUTS):
        return _report(run_study(rows, settings, folder, data), settings, folder)


def _find(source: StrPath, output_dir: StrPath | None) -> Path:
    """`compare table2 --output_dir=table2` must mean the shipped file, also once that folder exists."""
    path, known = Path(source).expanduser(), shipped("study")
    is_own = path.is_file() or (
        StudyFolder(path).index_file.exists() and Path(str(output_dir)).resolve() != path.resolve()
    )
    if str(source) in known and not is_own:
        return known[str(source)]
    if not path.exists():
        raise RunError(f"there is no study file or folder {source} (shipped: {', '.join(known)})")
    return path


def _tabulate(paths: list[Path], options: dict[str, Any]) -> Study:
    records, stored = collect(paths)
    options = stored | options
    for key in options:
        if key not in _FOR_FINISHED_RUNS:
            raise RunError(f"finished runs are tabulated as they are, so {key} does not apply")
    settings = Settings.take(options)
    _check_reference(settings, [record.name for record in records])
    is_study = len(paths) == 1 and StudyFolder(paths[0]).index_file.exists()
    fresh = Path("saved", f"study-{short_hash([record.folder for record in records])}")
    folder = StudyFolder(Path(settings.output_dir or (paths[0] if is_study else fresh)))
    own_runs = [e.folder for e in folder.read()[0] if e.folder and e.folder.is_relative_to(folder.path)]
    if {run.resolve() for run in own_runs} - {record.folder for record in records}:
        raise RunError(f"{folder.given} holds another study: choose another output_dir")
    machine = configure(options)
    with working_in(folder, [machine], OUTPUTS):
        if settings.both_rankings:
            with executor_for(settings, machine, len(records), len(records)) as executor:
                records = rank_both_ways(records, {}, folder, executor)
        return _report(records, settings, folder)


def _check_reference(settings: Settings, names: Iterable[str]) -> None:
    if settings.reference and settings.reference not in (names := list(names)):
        raise unknown("reference", settings.reference, names)


def _report(records: list[RunRecord], settings: Settings, folder: StudyFolder) -> Study:
    folder.write(records, settings)
    other_ranking = folder.ranking_file if settings.both_rankings else lambda record: None
    records = [record.with_scores(other_ranking(record)) for record in records]
    report = write_report(records, settings.reference or records[0].name, folder.path)
    folder.keep_figures(report.figures)
    failures = [f"{record.title}: {record.problem}" for record in records if record.problem]
    return Study(folder.given, report.results, report.summary, failures, report.text)
