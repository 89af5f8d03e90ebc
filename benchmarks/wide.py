"""Times every model, command and Python call, on generated data of three sizes.

Run from the root of the checkout, with nothing else running: python -m benchmarks.wide
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from recbole.utils import ModelType
from tabulate import tabulate

import recbole_sancf
from benchmarks.common import SHAPES, generate, in_own_process, seconds
from benchmarks.parts import ranking_milliseconds, step_milliseconds, trainer_for
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure

SCRIPT = Path(__file__).absolute().parents[1] / "run_recbole_sancf.py"
MODELS = ["BPR", *(model.__name__ for model in recbole_sancf.MODELS if model.type != ModelType.TRADITIONAL)]
COMMANDS = ["--help", "evaluate run", "evaluate run --protocol=full", "recommend run --output=top.csv"]


def time_models(options: dict[str, str]) -> dict[str, str]:
    data, cells = protocol_of(configure(options)).load(), {}
    for model in MODELS:
        trainer = trainer_for(data, model=model, **options)
        figures = (
            step_milliseconds(trainer),
            *(ranking_milliseconds(trainer, mode) for mode in ("uni100", "full")),
        )
        cells[model] = " / ".join(f"{figure:.3g}" for figure in figures)
    return cells


def time_calls(options: dict[str, str]) -> dict[str, float]:
    def command(*words: str) -> float:
        return seconds(subprocess.run, [sys.executable, SCRIPT, *words], check=True, capture_output=True)

    flags = [f"--{key}={value}" for key, value in options.items()]
    times = {
        "train --epochs=1": command(
            "train", "--model=GMF", "--epochs=1", "--gpu_id=", "--output_dir=run", *flags
        )
    }
    times |= {line: command(*line.split()) for line in COMMANDS}
    times["load(path)"] = seconds(recbole_sancf.load, "run")
    run = recbole_sancf.load("run")
    times["run.recommend([user]), first"] = seconds(run.recommend, ["1"])
    times["run.recommend([user]), later"] = seconds(run.recommend, ["2"])
    times["run.recommend()"] = seconds(run.recommend)
    times["run.evaluate()"] = seconds(run.evaluate)
    for name in ("model", "splits", "per_user", "per_pair"):
        times[f"run.{name}"] = seconds(getattr, recbole_sancf.load("run"), name)
    train = run.splits["train"]
    times["run.score(all training pairs)"] = seconds(run.score, train["user_id"], train["item_id"])
    times["run.embeddings()"] = seconds(run.embeddings)
    times["run.similar_items([item])"] = seconds(run.similar_items, ["1"])
    times["run.similar_items()"] = seconds(run.similar_items)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["ml-100k", "yelp", "movies"], choices=SHAPES)
    models, calls = {}, {}
    for shape in parser.parse_args().shapes:
        with tempfile.TemporaryDirectory() as folder:
            options = generate(folder, *SHAPES[shape])
            models[shape], calls[shape] = (
                in_own_process(folder, time, options) for time in (time_models, time_calls)
            )
    for title, table in (("ms: step / sampled / full", models), ("seconds, with GMF", calls)):
        rows = [(name, *(column[name] for column in table.values())) for name in next(iter(table.values()))]
        print(tabulate(rows, [title, *table], "github", ".3g"), end="\n\n")


if __name__ == "__main__":
    main()
