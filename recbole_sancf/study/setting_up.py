"""What `compare` and `tune` both set up: the folder, the log, the workers and the progress display."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.runs.log import run_log
from recbole_sancf.study.folder import StudyFolder
from recbole_sancf.study.naming import essentials, short_hash
from recbole_sancf.study.request import Settings
from recbole_sancf.study.rows import Row
from recbole_sancf.study.scheduling import Scheduler
from recbole_sancf.study.workers import workers_for

logger = logging.getLogger(__name__)


def folder_for(settings: Settings, rows: list[Row], kind: str) -> StudyFolder:
    """Without `output_dir`, the same command must still find its folder again."""
    name = short_hash([(row.name, row.config.options["dataset"], essentials(row.config)) for row in rows])
    return StudyFolder(Path(settings.output_dir or Path(rows[0].config["checkpoint_dir"], f"{kind}-{name}")))


@contextmanager
def working_in(folder: StudyFolder, config: RunConfig, outputs: Iterable[str]) -> Iterator[None]:
    with folder.opened(outputs), run_log(folder.path / "study.log", config["state"] or "info"):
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
