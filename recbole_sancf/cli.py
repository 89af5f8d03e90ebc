"""What each command does. `run_recbole_sancf.py` declares them, and this calls the Python API and prints."""

import csv
import io
import os
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from recbole_sancf.bridge.own import imported
from recbole_sancf.errors import RunError, explaining_system
from recbole_sancf.files import as_path
from recbole_sancf.runs.load import load
from recbole_sancf.runs.train import train
from recbole_sancf.study.compare import compare
from recbole_sancf.study.tune import tune
from recbole_sancf.writing import write_csv

_SHORT_FLAGS = {"-m": "--model", "-d": "--dataset"}  # as in RecBole's run_recbole.py


def run_command(command: str, arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    words, options = parse_options(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console such as Windows' cp1252 lacks some characters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explaining_system():
            own_model = {"model": imported(options["model"])} if "model" in options else {}
            _COMMANDS[command](words, options | own_model)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as interruption:
        _report("interrupted", interruption)
        return 130
    except (RunError, ModuleNotFoundError, MemoryError) as error:
        if str(options.get("state")).lower() == "debug":
            traceback.print_exc()
        _report(f"error: {_explained(error)}", error)
        return 1
    return 0


def _explained(error: Exception) -> object:
    match error:
        case ModuleNotFoundError():
            return f"the module {error.name} is missing: install its package, or correct the import"
        case MemoryError():
            return "out of memory: choose smaller sizes, or fewer workers"
    return error


def _report(message: str, error: BaseException) -> None:
    print(*"; ".join([message, *getattr(error, "__notes__", [])]).split(), file=sys.stderr)


def parse_options(arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The words that are no option, and `--key=value`, `--key value` or `--key` alone as True. Later wins."""
    words = [_SHORT_FLAGS.get(word, word) for word in arguments]
    others: list[str] = []
    options: dict[str, Any] = {}
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            others.append(word)
            continue
        key, equals, value = word[2:].partition("=")
        values = [value] if equals else []
        while words and not words[0].startswith("--") and (not values or key == "config_files"):
            values.append(words.pop(0))
        if key == "config_files":
            options[key] = options.get(key, []) + values
        else:
            options.pop(key, None)  # order matters between a dict and its dotted keys
            options[key] = values[0] if values else True
    return others, options


def _train(words: list[str], options: dict[str, Any]) -> None:
    _refuse(words)
    if str(options.get("resume")) in ("True", "False"):
        options["resume"] = str(options["resume"]) == "True"
    run = train(**options)
    table = _table(run.result, {"valid": run.result["best_valid_result"] or {}})
    print(f"\n{table}\n\nrun folder: {run.path}")


def _evaluate(words: list[str], options: dict[str, Any]) -> None:
    output, opening = _take(options, "output"), _take(options, "gpu_id", "data_path")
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
    found = load(folder, **options).inspect(*ids)
    beside = Path(f"{folder.removesuffix('.pth')}-figures" if Path(folder).is_file() else f"{folder}/figures")
    print(*found.save(own.get("output_dir", beside)), sep="\n")


def _export(words: list[str], options: dict[str, Any]) -> None:
    target = _take(options, "output_dir").get("output_dir", "split")
    print(*load(_folder(words), **options).export(target), sep="\n")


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
    table = tabulate(tuned.best.items(), ["option", "best value"], disable_numparse=True)
    print(f"\n{table}\n\nvalid {tuned.metric} {tuned.score}, the best of {len(tuned.trials)} trials")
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
        file = as_path("users_file", options["users_file"])
        if file.resolve() == as_path("output", options.get("output", "")).resolve():
            raise RunError(f"{file} is the users_file: choose another output")
        try:
            text += "\n" + file.read_text("utf-8-sig")
        except UnicodeError as error:
            raise RunError(f"{file} must be UTF-8 text with one id on each line: save it so") from error
    return _ids(text)


def _ids(text: str) -> list[str]:
    rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    return [name for row in rows for name in row if name.strip()]


def _folder(words: list[str]) -> str:
    if len(words) != 1:
        raise RunError(f"give one run folder, as in: recbole-sancf evaluate runs/a (not {words})")
    return words[0]


def _table(result: dict[str, Any], beside: dict[str, dict[str, float]]) -> str:
    columns = beside | ({"test": result["test_result"]} if result["test_result"] else {})
    rows = [(name, *(column.get(name) for column in columns.values())) for name in [*columns.values()][-1]]
    title = f"{result['model']} on {result['dataset']}, protocol {result['evaluation']}"
    return f"{title}\n\n{tabulate(rows, ['metric', *columns], missingval='-')}" if rows else title


_COMMANDS = {
    f.__name__[1:]: f for f in (_train, _evaluate, _recommend, _inspect, _audit, _export, _compare, _tune)
}
