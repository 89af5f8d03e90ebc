"""`compare`: from models, datasets and seeds, or from finished runs, to tables and a report."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.defaults import PROPERTIES
from recbole_sancf.errors import RunError, unknown
from recbole_sancf.files import StrPath
from recbole_sancf.reporting.entries import Entry
from recbole_sancf.reporting.outcomes import read_outcome
from recbole_sancf.reporting.writing import OUTPUTS, write_report
from recbole_sancf.study.campaign import Campaign
from recbole_sancf.study.collecting import collect
from recbole_sancf.study.folder import StudyFolder
from recbole_sancf.study.naming import short_hash
from recbole_sancf.study.ranking import rank_both_ways, ranking_file
from recbole_sancf.study.request import Request, Settings
from recbole_sancf.study.rows import rows_of
from recbole_sancf.study.setting_up import place_study, scheduler_for, working_in

logger = logging.getLogger(__name__)
_FOR_FINISHED_RUNS = (
    *("output_dir", "reference", "both_rankings", "workers", "threads", "scheduler"),
    *("use_gpu", "gpu_id", "state", "show_progress"),
)


@dataclass(frozen=True)
class Study:
    path: Path
    results: pd.DataFrame  # a row for each run
    summary: pd.DataFrame  # a row for each model and metric
    failures: list[str]
    text: str

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"


def compare(*sources: StrPath, **options: Any) -> Study:
    """Train and tabulate `models` on `datasets`. The keywords are the options of the command.

    `sources` are one study file, or folders of finished runs. A failed run raises nothing: see `failures`.
    """
    paths = [_find(source, options.get("output_dir")) for source in sources]
    if paths and all(map(Path.is_dir, paths)):
        return _tabulate(paths, options)
    if len(paths) > 1:
        raise RunError("compare takes one study file, or folders of finished runs")
    request = Request(paths[0] if paths else None, options)
    if not request.models:
        raise RunError("compare needs --models, a study file, or folders of finished runs")
    rows, settings = rows_of(request), request.settings
    _check_reference(settings, [row.name for row in rows])
    folder, rows = place_study(settings, rows, "study")
    with working_in(folder, [row.config for row in rows], OUTPUTS):
        campaign = Campaign(rows, settings, folder)
        logger.info(f"folder    {folder.given}")
        with scheduler_for(settings, rows[0].config, campaign.n_jobs, campaign.remaining) as scheduler:
            entries = campaign.run(scheduler)
            if settings.both_rankings:
                classes = {row.name: row.config.model_class for row in rows}
                rank_both_ways(entries, classes, folder, scheduler)
        return _report(entries, settings, folder)


def _find(source: StrPath, output_dir: StrPath | None) -> Path:
    """`compare table2 --output_dir=table2` must mean the shipped file, also once that folder exists."""
    shipped = {path.stem: path for path in (PROPERTIES / "study").glob("*.yaml")}
    path = Path(source).expanduser()
    is_own = path.is_file() or (
        StudyFolder(path).index_file.exists() and Path(str(output_dir)).resolve() != path.resolve()
    )
    if str(source) in shipped and not is_own:
        return shipped[str(source)]
    if not path.exists():
        raise RunError(f"there is no study file or folder {source} (shipped: {', '.join(sorted(shipped))})")
    return path


def _tabulate(paths: list[Path], options: dict[str, Any]) -> Study:
    entries, stored = collect(paths)
    options = stored | options
    for key in options:
        if key not in _FOR_FINISHED_RUNS:
            raise RunError(f"finished runs are tabulated as they are, so {key} does not apply")
    settings = Settings.take(options)
    _check_reference(settings, [entry.name for entry in entries])
    is_study = len(paths) == 1 and StudyFolder(paths[0]).index_file.exists()
    fresh = Path("saved", f"study-{short_hash([entry.folder for entry in entries])}")
    folder = StudyFolder(Path(settings.output_dir or (paths[0] if is_study else fresh)))
    own_runs = [e.folder for e in folder.read()[0] if e.folder and e.folder.is_relative_to(folder.path)]
    if {run.resolve() for run in own_runs} - {entry.folder for entry in entries}:
        raise RunError(f"{folder.given} holds another study: choose another output_dir")
    config = RunConfig(options)
    with working_in(folder, [config], OUTPUTS):
        if settings.both_rankings:
            with scheduler_for(settings, config, len(entries), len(entries)) as scheduler:
                rank_both_ways(entries, {}, folder, scheduler)
        return _report(entries, settings, folder)


def _check_reference(settings: Settings, names: Iterable[str]) -> None:
    if settings.reference and settings.reference not in (names := list(names)):
        raise unknown("reference", settings.reference, names)


def _report(entries: list[Entry], settings: Settings, folder: StudyFolder) -> Study:
    folder.write(entries, settings.of_the_table)
    outcomes = [
        read_outcome(entry, ranking_file(entry, folder) if settings.both_rankings else None)
        for entry in entries
    ]
    report = write_report(outcomes, settings.reference or entries[0].name, folder.path)
    folder.keep_figures(report.figures)
    failures = [f"{outcome.entry.title}: {outcome.error}" for outcome in outcomes if outcome.error]
    return Study(folder.given, report.results, report.summary, failures, report.text)
