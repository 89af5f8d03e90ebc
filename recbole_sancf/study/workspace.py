"""Chooses the folder that a study works in, and opens it with its log."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from recbole_sancf.migrations import FILE_ORDER, holds_early_runs
from recbole_sancf.options.schema import Options
from recbole_sancf.runs.log import run_log
from recbole_sancf.study.cache_key import cache_key, short_hash
from recbole_sancf.study.plan import Row
from recbole_sancf.study.request import Settings
from recbole_sancf.study.store import StudyFolder

logger = logging.getLogger(__name__)


def place_study(settings: Settings, rows: list[Row], kind: str) -> tuple[StudyFolder, list[Row]]:
    """The folder, and the rows as they continue what it holds. Work of release 0.1.0 keeps its split."""

    def folder_for(rows: list[Row]) -> StudyFolder:
        # Without output_dir, the same command must still find its folder again.
        name = short_hash([(row.name, row.options.dataset, cache_key(row.options)) for row in rows])
        default = Path(rows[0].options.checkpoint_dir, f"{kind}-{name}")
        return StudyFolder(Path(settings.output_dir or default))

    sources = {row: row.options.provenance.sources for row in rows if row.options.time_ties == "random"}
    if sources and not any("time_ties" in own.written for own in sources.values()):
        as_before = [
            replace(row, shared=[*row.shared, FILE_ORDER]) if row in sources else row for row in rows
        ]
        is_migrated = any(row.options.provenance.sources.has_migrated_file for row in rows)
        if is_migrated or holds_early_runs(folder_for(as_before).path):
            rows = as_before
    return folder_for(rows), rows


@contextmanager
def working_in(folder: StudyFolder, all_options: list[Options], outputs: Iterable[str]) -> Iterator[None]:
    with folder.opened(outputs), run_log(folder.path / "study.log", all_options[0].state):
        logger.info(f"folder    {folder.given}")
        if any(options.time_ties == "file" for options in all_options):
            logger.info("ties      in the order of the file (time_ties=file, which work of 0.1.0 implies)")
        remarks = [remark for options in all_options for remark in options.provenance.remarks()]
        for remark in dict.fromkeys(remarks):
            logger.warning(remark)
        yield
