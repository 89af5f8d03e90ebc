"""What each command does with its arguments."""

import csv
import io
import shlex
import sys
from pathlib import Path
from typing import Any

from tabulate import tabulate

from recbole_sancf.errors import RunError, unknown
from recbole_sancf.runs.run import load
from recbole_sancf.runs.training import train
from recbole_sancf.study.comparing import compare
from recbole_sancf.study.tuning import tune
from recbole_sancf.tables.opening import explaining_faults
from recbole_sancf.tables.writing import write_csv
from recbole_sancf_cli.own_models import with_own_models


def run_command(command: str, words: list[str], options: dict[str, Any]) -> None:
    commands = {
        "train": _train,
        "evaluate": _evaluate,
        "recommend": _recommend,
        "inspect": _inspect,
        "audit": _audit,
        "compare": _compare,
        "tune": _tune,
    }
    if command not in commands:
        raise unknown("command", command, commands)
    commands[command](words, with_own_models(options))


def _train(words: list[str], options: dict[str, Any]) -> None:
    _refuse(words)
    run = train(**options)
    print(
        f"\n{_table(run.result, {'valid': run.result['best_valid_result'] or {}})}\n\nrun folder: {run.path}"
    )


def _evaluate(words: list[str], options: dict[str, Any]) -> None:
    output, opening = _take(options, "output"), _take(options, "gpu_id")
    opening |= {key: options.pop(key) for key in ["use_gpu", "model"] if key in options}
    print(_table(load(_folder(words), **opening).evaluate(**output, **options), {}))


def _recommend(words: list[str], options: dict[str, Any]) -> None:
    own = _take(options, "k", "unknown", "users", "users_file", "output")
    k = own.get("k", "10")
    choice = (_users(own), int(k) if k.isdecimal() else k, own.get("unknown", "error"))
    run = load(_folder(words), **options)
    if "output" in own:
        run.write_recommendations(own["output"], *choice)
    else:
        write_csv(run.recommendations(*choice), sys.stdout.buffer)
        sys.stdout.flush()


def _inspect(words: list[str], options: dict[str, Any]) -> None:
    own, folder = _take(options, "users", "items", "output_dir"), _folder(words)
    ids = [_ids(own[key]) if key in own else None for key in ("users", "items")]
    print(
        *load(folder, **options).inspect(*ids).save(own.get("output_dir", Path(folder, "figures"))), sep="\n"
    )


def _audit(words: list[str], options: dict[str, Any]) -> None:
    found = load(_folder(words), **options).audit()
    print(found)
    if not found.passed:
        raise RunError("the audit failed")


def _compare(words: list[str], options: dict[str, Any]) -> None:
    study = compare(*words, **options)
    print(f"\n{study}\n\nstudy folder: {study.path}")
    if study.failures:
        count = f"{len(study.failures)} of {len(study.results)}"
        raise RunError(f"{count} runs have no result. The first is {study.failures[0]}")


def _tune(words: list[str], options: dict[str, Any]) -> None:
    _refuse(words)
    tuned = tune(**options)
    scores = tuned.trials.columns[2]
    table = tabulate(tuned.best.items(), ["option", "best value"], disable_numparse=True)
    print(f"\n{table}\n\n{scores} {tuned.score}, the best of {len(tuned.trials)} trials")
    own = f" --model=FILE.py:{model.__name__}" if isinstance(model := options.get("model"), type) else ""
    print(f"train it with: recbole-sancf train --config_files={shlex.quote(str(tuned.config_file))}{own}")


def _refuse(words: list[str]) -> None:
    if words:
        raise RunError(f"unexpected argument {words[0]!r}: options are written --key=value")


def _take(options: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        if options.get(key) is True:
            raise RunError(f"--{key} needs a value")
    return {key: options.pop(key) for key in keys if key in options}


def _users(options: dict[str, str]) -> list[str] | None:
    if not {"users", "users_file"} & set(options):
        return None
    text = options.get("users", "")
    if "users_file" in options:
        file = Path(options["users_file"]).expanduser()
        if file.resolve() == Path(options.get("output", "")).expanduser().resolve():
            raise RunError(f"{file} is the users_file: choose another output")
        with explaining_faults(str(file)):
            text += "\n" + file.read_text("utf-8-sig")
    return _ids(text)


def _ids(text: str) -> list[str]:
    rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    return [name for row in rows for name in row if name.strip()]


def _folder(words: list[str]) -> str:
    if len(words) != 1:
        raise RunError(f"give one run folder, as in: recbole-sancf evaluate runs/a (not {words})")
    return words[0]


def _table(result: dict[str, Any], beside: dict[str, dict[str, float]]) -> str:
    columns = {**beside, "test": result["test_result"]}
    rows = [(name, *(column.get(name) for column in columns.values())) for name in result["test_result"]]
    title = f"{result['model']} on {result['dataset']}, protocol {result['evaluation']}"
    return f"{title}\n\n{tabulate(rows, ['metric', *columns], missingval='-')}"
