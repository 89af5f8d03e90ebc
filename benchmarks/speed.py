"""Times one epoch and one sampled test pass: the line-by-line SA-NCF under stock RecBole, and ours.

Run from the root of the checkout, with nothing else running: python -m benchmarks.speed
"""

import argparse
import multiprocessing
import os
import platform
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import init_seed
from tabulate import tabulate

import recbole_sancf
from recbole_sancf.defaults import read_properties
from tests.reference import LineByLineSANCF


def generate(path: Path, users: int, items: int, rows: int) -> None:
    """Distinct pairs with long-tailed activity and popularity, in which every user and item occurs."""
    rng = np.random.default_rng(0)

    def long_tailed(n: int) -> np.ndarray:
        weights = rng.lognormal(size=n)
        return np.concatenate([np.tile(np.arange(n), 3), rng.choice(n, 2 * rows, p=weights / weights.sum())])

    table = pd.DataFrame(
        {"user_id:token": long_tailed(users)[: 2 * rows], "item_id:token": long_tailed(items)[: 2 * rows]}
    )
    table = table.drop_duplicates().head(rows)
    table["timestamp:float"] = rng.permutation(len(table))
    path.parent.mkdir()
    table.to_csv(path, sep="\t", index=False)


def under_stock_recbole(model_class: type, options: dict[str, Any]) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    del sys.argv[1:]  # stock Config would read it
    columns = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
    config = Config(model=model_class, config_dict=read_properties("protocol", "paper") | columns | options)
    init_seed(config["seed"], config["reproducibility"])
    train_data, _, test_data = data_preparation(config, create_dataset(config))
    trainer = Trainer(config, model_class(config, train_data.dataset))
    start = perf_counter()
    trainer.fit(train_data, saved=False, verbose=False)
    trained = perf_counter()
    trainer.evaluate(test_data, load_best_model=False)
    return trained - start, perf_counter() - trained


def under_our_command(model_class: type, options: dict[str, Any]) -> tuple[float, float]:
    seconds = recbole_sancf.train(model_class, state="error", **options).result["seconds"]
    return seconds["epochs"][0], seconds["test"]


def in_own_process(folder: str | Path, function: Callable[..., Any], *arguments: Any) -> Any:
    """So that no measurement inherits another's caches or heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.chdir, (folder,)) as process:
        return process.submit(function, *arguments).result()


CONTENDERS = {
    "line by line, stock RecBole": (under_stock_recbole, LineByLineSANCF),
    "SANCF, stock RecBole": (under_stock_recbole, recbole_sancf.SANCF),
    "SANCF, our command": (under_our_command, recbole_sancf.SANCF),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    for name, default in {"users": 22_040, "items": 18_447, "rows": 1_000_000, "n_layers": 20}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=" ")
    args = parser.parse_args()
    print(f"{vars(args)}, torch {torch.__version__}, {torch.get_num_threads()} threads, {platform.machine()}")

    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder, "generated", "generated.inter"), args.users, args.items, args.rows)
        options = {"data_path": folder, "dataset": "generated", "epochs": 1, "eval_step": 0, "gpu_id": ""}
        options |= {"n_layers": args.n_layers, "embedding_size": 64}
        for name, (run, model_class) in CONTENDERS.items():
            seconds[name] = in_own_process(folder, run, model_class, options)

    base_epoch, base_test = next(iter(seconds.values()))
    rows = [
        (name, epoch, base_epoch / epoch, test, base_test / test) for name, (epoch, test) in seconds.items()
    ]
    print(tabulate(rows, ["", "epoch, s", "speed-up", "sampled test, s", "speed-up"], "github", ".2f"))


if __name__ == "__main__":
    main()
