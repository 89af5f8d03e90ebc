"""Tests a study's finished runs again, with other metrics or candidates. Nothing is trained."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from recbole_sancf.bridge.registry import stored_name
from recbole_sancf.errors import prefixed
from recbole_sancf.folder import RunFolder
from recbole_sancf.options.properties import read_properties
from recbole_sancf.options.schema import EvaluationOptions, Options, Values, keys_of
from recbole_sancf.reporting.records import RunRecord, ranks_fully
from recbole_sancf.runs.configure import for_evaluation
from recbole_sancf.study.cache_key import metrics_code, short_hash
from recbole_sancf.study.executor import executor_for
from recbole_sancf.study.request import Settings
from recbole_sancf.study.runner import with_errors
from recbole_sancf.study.spec import RunSpec, rank_again
from recbole_sancf.study.store import StudyFolder

Plan = dict[Path | None, RunSpec | None]  # a run's `score_files`, each with the work that writes it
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
    plans = [_plan(record, scoring, settings.both_rankings, own_classes, folder) for record in records]
    placed = [replace(record, score_files=tuple(plan)) for record, plan in zip(records, plans, strict=True)]
    specs = {
        file: spec for plan in plans for file, spec in plan.items() if file and spec and not file.exists()
    }
    if not specs:
        return placed
    with executor_for(settings, machine, len(records), len(specs)) as executor:
        errors: dict[Path, str | None] = {
            spec.folder: error for spec, _, error in executor.run(iter(specs.values())) if error
        }
    return with_errors(placed, errors)


def _plan(
    record: RunRecord, scoring: Values, both_rankings: bool, classes: dict[str, type], study: StudyFolder
) -> Plan:
    if not (record.folder and record.is_finished and (scoring or both_rankings)):
        return {}
    folder = RunFolder(record.folder)
    values = folder.read_options()
    key: list[object] = [folder.read_result()]
    model = classes.get(values["model"], values["model"])
    if scoring:
        with prefixed(record.title):
            values = for_evaluation(folder, {"model": model}, scoring).values()
        key += [scoring, metrics_code(values["metrics"])]

    def work(title: str, options: Values, *more: str) -> Plan:
        file = study.rankings / f"{short_hash(*key, *more)}.json"
        task = partial(rank_again, options, file)
        return {file: RunSpec(f"{record.title}, {title}", task, folder.path, study.scratch, model, values)}

    own: Plan = work("scored again", scoring, "own") if scoring else {None: None}
    return own | work(*_the_other_way(values, scoring)) if both_rankings else own


def _the_other_way(values: Values, scoring: Values) -> tuple[str, Values]:
    protocol, items = ("paper", "a sample") if ranks_fully(values) else ("full", "all items")
    mode = read_properties("protocol", protocol)["eval_args"]["mode"]["test"]
    kept = {key: value for key, value in scoring.items() if not key.startswith("eval_args")}
    return f"ranked against {items}", kept | {"eval_args.mode": mode}
