"""Tests finished runs once more: against all items if they met a sample, and the other way round."""

from functools import partial
from pathlib import Path

from recbole_sancf.defaults import read_properties
from recbole_sancf.folder import RunFolder, read_json
from recbole_sancf.reporting.entries import Entry
from recbole_sancf.reporting.outcomes import test_mode
from recbole_sancf.study.folder import StudyFolder
from recbole_sancf.study.jobs import rank_again
from recbole_sancf.study.naming import short_hash
from recbole_sancf.study.scheduling import Scheduler, Task
from recbole_sancf.training.trainers import describe


def ranking_file(entry: Entry, folder: StudyFolder) -> Path | None:
    """In the study's folder, since a run's own may be anywhere, and is left as it is."""
    if not entry.folder or not entry.is_finished:
        return None
    return folder.rankings / f"{short_hash(RunFolder(entry.folder).read_result())}.json"


def rank_both_ways(
    entries: list[Entry], classes: dict[str, type], folder: StudyFolder, scheduler: Scheduler
) -> None:
    tasks = {}
    for entry in entries:
        if entry.folder and (target := ranking_file(entry, folder)) and not target.exists():
            options = RunFolder(entry.folder).read_options()
            other = read_properties("protocol", "paper" if test_mode(options) == "full" else "full")
            work = partial(rank_again, entry.folder, classes.get(entry.name), test_mode(other), target)
            name = (
                f"{entry.title}, ranked against {'all items' if test_mode(other) == 'full' else 'a sample'}"
            )
            tasks[target] = Task(
                name, target, work, partial(_describe, target), partial(setattr, entry, "error")
            )
    scheduler.skip(len(entries) - len(tasks))
    scheduler.run(partial(next, iter(tasks.values()), None))


def _describe(target: Path, _: None) -> str:
    return describe(read_json(target)["test_result"])
