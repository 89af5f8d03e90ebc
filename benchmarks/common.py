"""Generated data, and a fair way to time things."""

import multiprocessing
import os
import resource
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

# Users, items and rows.
SHAPES = {
    "ml-100k": (943, 1_682, 100_000),
    "3000-items": (2_000, 3_000, 100_000),
    "yelp": (22_040, 18_447, 1_000_000),
    "movies": (123_960, 50_023, 1_700_000),
    "yelp-x10": (220_400, 184_470, 10_000_000),
}


def generate(folder: str | Path, users: int, items: int, rows: int) -> dict[str, str]:
    """Distinct pairs with long-tailed activity and popularity. Returns the options that select them."""
    rng = np.random.default_rng(0)

    def long_tailed(n: int) -> np.ndarray:
        weights = rng.lognormal(size=n)
        return np.concatenate([np.tile(np.arange(n), 3), rng.choice(n, 2 * rows, p=weights / weights.sum())])

    table = pd.DataFrame(
        {"user_id:token": long_tailed(users)[: 2 * rows], "item_id:token": long_tailed(items)[: 2 * rows]}
    )
    table = table.drop_duplicates().head(rows)
    table["timestamp:float"] = rng.permutation(len(table))
    Path(folder, "generated").mkdir(exist_ok=True)
    table.to_csv(Path(folder, "generated", "generated.inter"), sep="\t", index=False)
    return {"data_path": str(folder), "dataset": "generated"}


def in_own_process(folder: str | Path, function: Callable[..., Any], *arguments: Any) -> Any:
    """So that no measurement inherits another's caches or heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), work_in, (folder,)) as process:
        return process.submit(function, *arguments).result()


def work_in(folder: str | Path) -> None:
    os.chdir(folder)
    warnings.simplefilter("ignore")
    del sys.argv[1:]  # stock Config would read it


def seconds(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = perf_counter()
    function(*arguments, **options)
    return perf_counter() - start


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def first_users(test: Any, count: int) -> Any:
    return test.copy(test.inter_feat[test.inter_feat["user_id"] <= count])
