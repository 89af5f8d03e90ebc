"""What `compare` and `tune` both set up: the folder, the log, the workers and the progress display."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.migrations import FILE_ORDER, holds_early_runs
from recbole_sancf.runs.log import run_log
from recbole_sancf.study.folder import StudyFolder
from recbole_sancf.study.naming import essentials, short_hash
from recbole_sancf.study.request import Settings
from recbole_sancf.study.rows import Row
from recbole_sancf.study.scheduling import Scheduler
from recbole_sancf.study.workers import workers_for

logger = logging.getLogger(__name__)


def place_study(settings: Settings, rows: list[Row], kind: str) -> tuple[StudyFolder, list[Row]]:
    """The folder, and the rows as they continue what it holds. Work of release 0.1.0 keeps its split."""
    draws = [row for row in rows if row.config["time_ties"] == "random"]
    if draws and not any("time_ties" in row.config.given.written for row in draws):
        as_before = [replace(row, shared=[*row.shared, FILE_ORDER]) if row in draws else row for row in rows]
        folder = _folder_for(settings, as_before, kind)
        if holds_early_runs(folder.path) or any(row.config.given.has_early_file for row in rows):
            return folder, as_before
    return _folder_for(settings, rows, kind), rows


def _folder_for(settings: Settings, rows: list[Row], kind: str) -> StudyFolder:
    """Without `output_dir`, the same command must still find its folder again."""
    name = short_hash([(row.name, row.config.options["dataset"], essentials(row.config)) for row in rows])
    return StudyFolder(Path(settings.output_dir or Path(rows[0].config["checkpoint_dir"], f"{kind}-{name}")))


@contextmanager
def working_in(folder: StudyFolder, configs: list[RunConfig], outputs: Iterable[str]) -> Iterator[None]:
    with folder.opened(outputs), run_log(folder.path / "study.log", configs[0]["state"] or "info"):
        if any(config["time_ties"] == "file" for config in configs):
            logger.info(
                "ties      in the order of the file (time_ties=file, as in all work of release 0.1.0)"
            )
        for remark in dict.fromkeys(remark for config in configs for remark in config.remarks()):
            logger.warning(remark)
        yield


@contextmanager
def scheduler_for(settings: Settings, config: RunConfig, n_jobs: int, total: int) -> Iterator[Scheduler]:
    layout = "{n}/{total} |{bar:20}| {elapsed}<{remaining}{postfix}"
    with workers_for(settings, config, n_jobs) as workers:
        logger.info(f"workers   {workers.description}")
        with tqdm(
            total=total, leave=False, disable=not config.shows_progress, bar_format=layout, smoothing=0
        ) as bar:
            yield Scheduler(workers, bar)
