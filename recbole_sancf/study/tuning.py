"""`tune`: the best options of one model on one dataset."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from recbole_sancf.bridge.values import Options
from recbole_sancf.errors import RunError, needing
from recbole_sancf.files import StrPath
from recbole_sancf.study.folder import StudyFolder
from recbole_sancf.study.preparing import Preparer
from recbole_sancf.study.request import Request, Settings
from recbole_sancf.study.rows import Row, rows_of
from recbole_sancf.study.setting_up import place_study, scheduler_for, working_in

if TYPE_CHECKING:
    from recbole_sancf.study.search import Search

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuned:
    path: Path
    best: Options  # the searched options
    score: float  # on validation data
    trials: pd.DataFrame

    @property
    def config_file(self) -> Path:
        return self.path / "best.yaml"


def tune(
    model: str | type | None = None, dataset: StrPath | pd.DataFrame | None = None, **options: Any
) -> Tuned:
    """Search a model's options on validation data. The keywords are the options of the command."""
    named = {key: value for key, value in {"model": model, "dataset": dataset}.items() if value is not None}
    for key in {"seeds", "reference", "both_rankings"} & set(options):
        raise RunError(f"{key} is an option of compare, and tune does not use it")
    request = Request(None, named | options)
    row, *others = rows_of(request)
    if others:
        raise RunError("tune takes one model and one dataset: for several, use compare with --trials")
    settings = request.settings
    folder, [row] = place_study(settings, [row], "search")
    with working_in(folder, [row.config], ["best.yaml", "trials.csv"]):
        if not (search := searches_for([row], settings, folder, Preparer(folder.scratch)).get(row)):
            raise RunError(f"{row.name} has nothing to search: give a --space with options that it uses")
        logger.info(f"folder    {folder.given}")
        n_jobs = int(min(search.budget, 10**6))
        with scheduler_for(settings, row.config, n_jobs, search.remaining()) as scheduler:
            scheduler.run(search.next_task)
        search.write(folder.path)
        return Tuned(folder.given, search.best_options(), search.best()[1], search.table())


def searches_for(
    rows: list[Row], settings: Settings, folder: StudyFolder, preparer: Preparer
) -> "dict[Row, Search]":
    """For the rows that have anything to search. Rows that differ in name alone share one."""
    with needing("optuna"):
        from recbole_sancf.study.search import Search
        from recbole_sancf.study.spaces import space_of

    spaces = {row: space_of(row) for row in rows}
    by_path: dict[Path, Search] = {}
    searches = {}
    for row in [row for row in rows if spaces[row]]:
        search = Search(row, spaces[row], preparer.data(row, row.config), settings, folder)
        searches[row] = by_path.setdefault(search.path, search)
        logger.info(f"search    {row.name} on {row.dataset}: {', '.join(search.space)}")
    if len(rows) > 1 and (idle := dict.fromkeys(row.name for row in rows if not spaces[row])):
        logger.warning(f"nothing to search for {', '.join(idle)}")
    return searches
