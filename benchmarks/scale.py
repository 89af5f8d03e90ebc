"""Memory, and the time of a step, at Yelp's size and at ten times that.

Run from the root of the checkout, with nothing else running: python -m benchmarks.scale
"""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil
from tabulate import tabulate

from benchmarks.common import SHAPES, generate, in_own_process, peak_gigabytes
from benchmarks.parts import step_milliseconds, trainer_for
from recbole_sancf import load, train
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure


def added_gigabytes(work: Callable[[], Any]) -> float:
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        while not working.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        working.result()
    return (peak - before) / 1e9


def steps(options: dict[str, str]) -> dict[str, float]:
    data = protocol_of(configure(options)).load()
    return {
        f"{model} step with {learner}, ms": step_milliseconds(
            trainer_for(data, model=model, learner=learner, **options)
        )
        for model in ("SANCF", "BPR")
        for learner in ("adam", "sparse_adam")
    }


def whole_run(options: dict[str, str]) -> dict[str, float]:
    imports = peak_gigabytes()
    train(
        "GMF",
        epochs=1,
        learner="sparse_adam",
        train_batch_size=8192,
        gpu_id="",
        output_dir="run",
        state="error",
        **options,
    )
    return {"peak of a GMF run beyond the imports, GB": peak_gigabytes() - imports}


def ranking(what: str) -> dict[str, float]:
    run = load("run")
    work = {
        "sampled test": run.evaluate,
        "full ranking for 20,000 users": lambda: run.write_recommendations("top.parquet", range(20_000)),
    }[what]
    return {f"{what}, GB beyond the loaded run": added_gigabytes(work)}


def main() -> None:
    columns = {}
    for shape in ("yelp", "yelp-x10"):
        with tempfile.TemporaryDirectory() as folder:
            options = in_own_process(folder, generate, folder, *SHAPES[shape])
            columns[shape] = in_own_process(folder, steps, options) | in_own_process(
                folder, whole_run, options
            )
            for what in ("sampled test", "full ranking for 20,000 users"):
                columns[shape] |= in_own_process(folder, ranking, what)
    rows = [(name, *(column[name] for column in columns.values())) for name in columns["yelp"]]
    print(tabulate(rows, ["", *columns], "github", ".3g"))


if __name__ == "__main__":
    main()
