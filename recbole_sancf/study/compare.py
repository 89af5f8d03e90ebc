"""`compare`: from models, datasets and seeds, or from finished runs, to tables and a report."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recbole_sancf.bridge.own import imported, is_users_own
from recbole_sancf.bridge.own_metrics import with_metric_names
from recbole_sancf.errors import RunError, explaining_system, unknown
from recbole_sancf.files import StrPath
from recbole_sancf.options.properties import shipped
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.reporting.records import RunRecord
from recbole_sancf.reporting.report import OUTPUTS, write_report
from recbole_sancf.runs.adopt import REDRAWN, is_checkpoint, run_at
from recbole_sancf.runs.configure import configure
from recbole_sancf.runs.run import Run
from recbole_sancf.study.cache_key import short_hash
from recbole_sancf.study.comparable import check_tables
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.finished import Finished
from recbole_sancf.study.join import joining_rows
from recbole_sancf.study.plan import plan_rows
from recbole_sancf.study.request import Request, Settings
from recbole_sancf.study.rescoring import rescored, take_scoring
from recbole_sancf.study.runner import run_study
from recbole_sancf.study.stages import stages
from recbole_sancf.study.store import StudyFolder
from recbole_sancf.study.workspace import place_study, working_in

logger = logging.getLogger(__name__)
_OF_THE_MACHINE = ["use_gpu", "gpu_id", "state", "show_progress"]
_OF_WORKERS = ["workers", "threads", "scheduler"]
_FOR_FINISHED_RUNS = [*_OF_THE_MACHINE, *_OF_WORKERS, "output_dir", "reference", "both_rankings"]
_FOR_CHECKPOINTS = ["data_path", "metrics", "topk", "backend"]


@dataclass(frozen=True)
class Study:
    """What `compare` returns. Printing it gives the tables."""

    path: Path
    results: pd.DataFrame  # a row for each run
    summary: pd.DataFrame  # a row for each model and metric
    slices: pd.DataFrame  # a row for each model, metric and group of users or items
    runs: dict[tuple[str, str, int], Run]  # the finished ones, by dataset, name and seed
    failures: list[str]
    text: str
    html: str

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        return self.html


@explaining_system()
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
        sources: One study file, or finished runs: folders, and checkpoints of stock RecBole. Any `models`
            are then trained under their data, evaluation and seeds. `metrics`, `topk` and `protocol`
            score finished runs again.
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
    if paths and all(path.is_dir() or is_checkpoint(path) for path in paths):
        return _with_finished(paths, options)
    if len(paths) > 1:
        raise RunError("compare takes one study file, or finished runs: folders and checkpoints")
    request, data = Request(paths[0] if paths else None, options), Datasets()
    if not request.models:
        raise RunError("compare needs --models, a study file, or folders of finished runs")
    rows, settings = plan_rows(request, data), request.settings
    _check_reference(settings, [row.name for row in rows])
    folder, rows = place_study(settings, rows, "study")
    with working_in(folder, [row.options for row in rows], OUTPUTS):
        classes, machine = [row.options.model_class for row in rows], rows[0].options
        for some in stages(rows, settings, data) if settings.fast_first else [rows]:
            study = _report(
                run_study(some, settings, folder, data, machine), {}, classes, settings, folder, machine
            )
            if some is not rows:
                logger.info(f"\n{study}\n")
        return study


def _find(source: StrPath, output_dir: StrPath | None) -> Path:
    """`compare table2 --output_dir=table2` must mean the shipped file, also once that folder exists."""
    path, known = run_at("each argument without a keyword such as models=", source), shipped("study")
    is_own = path.is_file() or (
        StudyFolder(path).index_file.exists() and Path(str(output_dir)).resolve() != path.resolve()
    )
    if str(source) in known and not is_own:
        return known[str(source)]
    if not path.exists():
        raise RunError(f"there is no study file or folder {source} (shipped: {', '.join(known)})")
    return path


def _with_finished(paths: list[Path], options: dict[str, Any]) -> Study:
    options = with_metric_names(options)
    own_class = imported(options.pop("model", None))
    if isinstance(own_class, str):  # a name means a new row, as in a study
        own_class, options = None, {"models": own_class} | options
    classes = [own_class, *(own["model"] for own in Request(None, options).models.values())]
    found = Finished(paths, classes, {key: options[key] for key in _FOR_CHECKPOINTS if key in options})
    is_joined = "models" in options or any(run.checkpoint for run in found.runs)
    return (_join if is_joined else _tabulate)(paths, found, classes, found.settings | options)


def _join(paths: list[Path], found: Finished, classes: list[Any], options: dict[str, Any]) -> Study:
    for key in {"dataset", "datasets", "seed"} & set(options):
        raise RunError(f"new rows take the data and seeds of the finished runs, so {key} does not apply")
    if "fast_first" in options:
        raise RunError("fast_first does not apply to rows that join finished runs")
    if "models" not in options:
        _refuse_beyond([*_FOR_FINISHED_RUNS, *_FOR_CHECKPOINTS], options)
    settings, data = Settings.take(dict(options)), Datasets()
    rows, lines = joining_rows(found.runs, options, data)
    _check_reference(settings, [*(run.record.name for run in found.runs), *(row.name for row in rows)])
    sources = sorted(path.resolve() for path in paths)
    folder = StudyFolder(Path(settings.output_dir or Path("saved", f"study-{short_hash(sources)}")))
    if folder.path.resolve() in sources:
        raise RunError(
            f"{folder.given} holds the finished runs, which are only read: choose another output_dir"
        )
    machine = configure({key: options[key] for key in _OF_THE_MACHINE if key in options})
    with working_in(folder, [machine, *(row.options for row in rows)], OUTPUTS):
        _log_skipped(found)
        if any(run.options and run.options.fixed_negatives for run in found.runs):
            logger.warning(REDRAWN)
        for line in lines:
            logger.info(f"options   {line}")
        records = run_study(rows, settings, folder, data, machine, found.runs)
        # Checkpoints and new rows have taken these already.
        has_folders = any(not run.checkpoint for run in found.runs)
        scoring: Values = {key: options[key] for key in ("metrics", "topk") if key in options and has_folders}
        return _report(records, scoring, classes, settings, folder, machine)


def _refuse_beyond(keys: Sequence[str], options: dict[str, Any]) -> None:
    for key in options:
        if key not in keys:
            raise RunError(f"finished runs are tabulated as they are, so {key} does not apply")


def _log_skipped(found: Finished) -> None:
    for note in found.notes:
        logger.warning(f"skipped   {note}")


def _tabulate(paths: list[Path], found: Finished, classes: list[Any], options: dict[str, Any]) -> Study:
    scoring = take_scoring(options)
    _refuse_beyond(_FOR_FINISHED_RUNS, options)
    records, settings = [run.record for run in found.runs], Settings.take(options)
    _check_reference(settings, [record.name for record in records])
    is_study = len(paths) == 1 and StudyFolder(paths[0]).index_file.exists()
    fresh = Path("saved", f"study-{short_hash([record.folder for record in records])}")
    folder = StudyFolder(Path(settings.output_dir or (paths[0] if is_study else fresh)))
    own_runs = [e.folder for e in folder.read()[0] if e.folder and e.folder.is_relative_to(folder.path)]
    if {run.resolve() for run in own_runs} - {record.folder for record in records}:
        raise RunError(f"{folder.given} holds another study: choose another output_dir")
    machine = configure(options)
    check_tables(found.runs, folder, Datasets(), scoring=scoring)
    with working_in(folder, [machine], OUTPUTS):
        _log_skipped(found)
        return _report(records, scoring, classes, settings, folder, machine)


def _check_reference(settings: Settings, names: Iterable[str]) -> None:
    if settings.reference and settings.reference not in (names := list(names)):
        raise unknown("reference", settings.reference, names)


def _report(
    records: list[RunRecord],
    scoring: Values,
    classes: list[Any],
    settings: Settings,
    folder: StudyFolder,
    machine: Options,
) -> Study:
    folder.write(records, settings)
    records = [
        record.with_scores() for record in rescored(records, scoring, classes, settings, folder, machine)
    ]
    report = write_report(records, settings.reference or records[0].name, folder.path)
    folder.keep_figures(report.figures)
    failures = [f"{record.title}: {record.problem}" for record in records if record.problem]
    models = {cls.__name__: {"model": cls} for cls in classes if isinstance(cls, type) and is_users_own(cls)}
    runs = {
        (record.dataset, record.name, record.seed): Run(record.folder, models.get(record.result["model"], {}))
        for record in records
        if record.folder and record.result
    }
    return Study(
        folder.given, report.results, report.summary, report.slices, runs, failures, report.text, report.html
    )
