"""Times the baselines against their own libraries, with the validation or test score of each side.

Run from the root of the checkout, with nothing else running. It needs `implicit`, and LightGCN's Gowalla
files in --data_path: python -m benchmarks.baselines
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from recbole.data import data_preparation
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed
from scipy.sparse import csr_matrix
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from benchmarks.common import SHAPES, first_users, generate, in_own_process, seconds, work_in
from benchmarks.parts import SomeUsers, step_milliseconds
from recbole_sancf.bridge.config import to_config
from recbole_sancf.evaluation.metrics import averages
from recbole_sancf.pairs import pair_matrix
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure

Options = dict[str, Any]
VALIDATED_USERS = 6000
LIGHTGCN = {"model": "LightGCN", "train_batch_size": 2048, "train_neg_sample_args.sample_num": 1}


def loaded(options: Options) -> tuple[Any, Any]:
    protocol = protocol_of(configure({"gpu_id": "", "protocol": "full", **options}))
    return protocol, protocol.load()


def stock_parts(options: Options) -> tuple[float, Any, Any, Any]:
    """The seconds that building RecBole's own model takes, and its trainer and loaders on our split."""
    protocol, data = loaded(options)
    config = to_config(protocol.options)
    data.dataset.build = lambda: list(data.splits)
    train, _, test = data_preparation(config, data.dataset)
    init_seed(config["seed"], True)
    start = perf_counter()
    model = get_model(options["model"])(config, train.dataset)
    return perf_counter() - start, Trainer(config, model), train, test


def stock_ranking(options: Options) -> tuple[float, float]:
    fit, trainer, train, test = stock_parts(options)
    trainer.eval_collector.data_collect(train)
    start = perf_counter()
    score = [*trainer.evaluate(test, load_best_model=False).values()][-1]
    return fit + perf_counter() - start, score


def our_ranking(options: Options) -> tuple[float, float]:
    protocol, data = loaded(options)
    state, test = protocol.model(data), SomeUsers(protocol.options, data.splits, "test")
    start = perf_counter()
    score = [*averages(test.config, test.collect(state.model)).values()][-1]
    return state.build_seconds + perf_counter() - start, score


def stock_epoch(options: Options) -> tuple[float, None]:
    _, trainer, train, _ = stock_parts(options)
    trainer._train_epoch(islice(train, 2), 0)
    return seconds(trainer._train_epoch, islice(train, 20), 0) * len(train) / 20, None


def our_epoch(options: Options) -> tuple[float, None]:
    protocol, data = loaded(options)
    trainer = protocol.trainer(data)
    return step_milliseconds(trainer) * len(trainer.loaders.train) / 1000, None


def als_curve(options: Options, library: str) -> list[tuple[float, float]]:
    """The seconds and validation score of fits with more and more sweeps."""
    from implicit.als import AlternatingLeastSquares

    curve, (protocol, data) = [], loaded(options | {"model": "IALS"})
    splits, own = data.splits, protocol.options
    valid = SomeUsers(own, splits._replace(valid=first_users(splits.valid, VALIDATED_USERS)), "valid")
    pairs = csr_matrix(pair_matrix(splits.train), dtype=np.float32)
    # The same loss, except that implicit has one L2 for all rows.
    l2 = own.reg_weight * (pairs.nnz / own.unobserved_weight + np.prod(pairs.shape)) * 2 / sum(pairs.shape)
    for sweeps in (2, 3, 4, 5, 6, 8, 11, 15):
        state = protocol_of(own.replace(epochs=sweeps if library == "ours" else 1)).model(data)
        taken = state.build_seconds
        if library == "implicit":
            with threadpool_limits(1, "blas"):  # as it asks
                als = AlternatingLeastSquares(
                    64, l2, 1 + 1 / own.unobserved_weight, iterations=sweeps, random_state=0
                )
                taken = seconds(als.fit, pairs, show_progress=False)
            state.model.solution = {
                "users": torch.tensor(als.user_factors),
                "items": torch.tensor(als.item_factors),
            }
        curve.append((taken, averages(valid.config, valid.collect(state.model))["ndcg@20"]))
    return curve


def row(work: str, theirs: tuple[float, Any], ours: tuple[float, Any]) -> list[Any]:
    cells = [work, f"{theirs[0]:.3g}", f"{ours[0]:.3g}", f"{theirs[0] / ours[0]:.1f}x", theirs[1], ours[1]]
    print(*cells, flush=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_path", default="dataset")
    gowalla = {
        "dataset": "gowalla-lightgcn",
        "data_path": str(Path(parser.parse_args().data_path).absolute()),
    }
    with tempfile.TemporaryDirectory() as folder:
        work_in(folder)
        curves = [
            in_own_process(
                folder, als_curve, gowalla | {"reg_weight": 0.003, "unobserved_weight": 0.01}, side
            )
            for side in ("implicit", "ours")
        ]
        goal = 0.99 * min(max(score for _, score in curve) for curve in curves)
        rows = [
            row("IALS, Gowalla", *(next(point for point in curve if point[1] >= goal) for curve in curves))
        ]
        works = {"LightGCN, an epoch on Gowalla": ((stock_epoch, our_epoch), gowalla | LIGHTGCN)}
        rankings = (stock_ranking, our_ranking)
        works["BPR, full ranking on Gowalla"] = rankings, gowalla | {"model": "BPR"}
        for name, data in {"ml-100k": {}, "Yelp's shape": generate(folder, *SHAPES["yelp"])}.items():
            works |= {
                f"{model}, {name}": (rankings, data | {"model": model}) for model in ("EASE", "ItemKNN")
            }
        for work, (sides, options) in works.items():
            rows.append(row(work, *(in_own_process(folder, side, options) for side in sides)))
    print(tabulate(rows, ["", "Theirs, s", "Ours, s", "Speed-up", "Their NDCG", "Ours"], "github"))


if __name__ == "__main__":
    main()
