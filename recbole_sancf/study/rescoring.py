"""Tests a study's finished runs again, with other metrics or candidates. Nothing is trained."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from recbole_sancf.bridge.registry import stored_name
from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder
from recbole_sancf.options.properties import read_properties
from recbole_sancf.options.schema import EvaluationOptions, Options, Values, keys_of
from recbole_sancf.reporting.records import RunRecord, ranks_fully
from recbole_sancf.runs.run import Run
from recbole_sancf.study.cache_key import metrics_code, short_hash
from recbole_sancf.study.executor import executor_for
from recbole_sancf.study.request import Settings
from recbole_sancf.study.runner import with_errors
from recbole_sancf.study.spec import RunSpec, rank_again
from recbole_sancf.study.store import StudyFolder

SCORING = keys_of(EvaluationOptions) - {"valid_metric"}


def take_scoring(options: Values) -> Values:
    return {key: options.pop(key) for key in list(options) if key.partition(".")[0] in SCORING}


def rescored(
    records: list[RunRecord],
    scoring: Values,
    classes: Iterable[object],
    settings: Settings,
    folder: StudyFolder,
    machine: Options,
) -> list[RunRecord]:
    """With the files of their scores: under `scoring`, and for `both_rankings` with the other candidates."""
    own_classes = {stored_name(cls): cls for cls in classes if isinstance(cls, type)}
    specs, placed = {}, []
    for record in records:
        files = []
        if record.folder and record.is_finished and (scoring or settings.both_rankings):
            stored = (run_folder := RunFolder(record.folder)).read_options()
            model = own_classes.get(stored["model"], stored["model"])
            values = _checked(record, model, scoring) if scoring else stored
            key = [run_folder.read_result(), *([scoring, metrics_code(values["metrics"])] if scoring else [])]
            wanted = [(scoring, "scored again", [*key, "own"]) if scoring else None]
            wanted += [(*_the_other_way(values, scoring), key)] * bool(settings.both_rankings)
            for ranking in wanted:
                files.append(target := ranking and folder.rankings / f"{short_hash(*ranking[2])}.json")
                if ranking and target and not target.exists():
                    task, title = partial(rank_again, ranking[0], target), f"{record.title}, {ranking[1]}"
                    specs[target] = RunSpec(title, task, record.folder, folder.scratch, model, values)
        placed.append(replace(record, score_files=tuple(files)))
    if not specs:
        return placed
    with executor_for(settings, machine, len(records), len(specs)) as executor:
        errors: dict[Path, str | None] = {
            spec.folder: error for spec, _, error in executor.run(iter(specs.values())) if error
        }
    return with_errors(placed, errors)


def _checked(record: RunRecord, model: str | type, scoring: Values) -> Values:
    """Refuses a mistake before any work."""
    assert record.folder
    try:
        return Run(record.folder, {"model": model}).options_for(scoring).values()
    except RunError as error:
        raise RunError(f"{record.title}: {error}") from error


def _the_other_way(values: Values, scoring: Values) -> tuple[Values, str]:
    protocol, items = ("paper", "a sample") if ranks_fully(values) else ("full", "all items")
    mode = read_properties("protocol", protocol)["eval_args"]["mode"]["test"]
    kept = {key: value for key, value in scoring.items() if not key.startswith("eval_args")}
    return kept | {"eval_args.mode": mode}, f"ranked against {items}"
