"""Sets SA-NCF's rate of matrix products beside this machine's best, and shows where its time goes.

Run from the root of the checkout, with nothing else running: python -m benchmarks.roofline
"""

import tempfile
import warnings
from collections.abc import Callable

import torch
from tabulate import tabulate

from benchmarks.common import SHAPES, generate, seconds
from benchmarks.parts import ranking_milliseconds, step_milliseconds, trainer_for
from recbole_sancf.ops.dense import gram, linear
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure

DEPTH, WIDTH, PAIRS = 19, 128, 768
LAYERS, ATTENTION = 2 * DEPTH * WIDTH**2, 2 * (DEPTH + 1) ** 2 * WIDTH  # operations for one pair


def best_milliseconds(work: Callable[[], object], repeats: int = 20) -> float:
    return 1000 * min(seconds(work) for _ in range(repeats))


def parts(dtype: torch.dtype) -> dict[str, float]:
    """The products of one step, each on its own."""
    x, weight = torch.randn(PAIRS, WIDTH, dtype=dtype), torch.randn(WIDTH, WIDTH, dtype=dtype)
    rows, layers = (
        torch.randn(PAIRS, DEPTH + 1, WIDTH, dtype=dtype),
        torch.randn(DEPTH, PAIRS, WIDTH, dtype=dtype),
    )
    small = gram(rows)
    return {
        "layers, forward": DEPTH * best_milliseconds(lambda: linear(x, weight, weight[0], relu=True), 200),
        "layers, gradient of the inputs": DEPTH * best_milliseconds(lambda: linear(x, weight.T), 200),
        "layers, gradient of the weights": best_milliseconds(lambda: layers.mT @ layers),
        "attention, forward": best_milliseconds(lambda: gram(rows)),
        "attention, backward": best_milliseconds(lambda: small @ rows),
    }


def main() -> None:
    warnings.simplefilter("ignore")
    columns = {}
    with tempfile.TemporaryDirectory() as folder:
        options = generate(folder, *SHAPES["yelp"])
        data = protocol_of(configure(options)).load()
    for dtype in (torch.float32, torch.bfloat16):
        trainer = trainer_for(data, enable_amp=dtype == torch.bfloat16, **options)
        square = torch.randn(2048, 2048, dtype=dtype)
        peak = 2 * 2048**3 / best_milliseconds(lambda square=square: linear(square, square), 10) / 1e6
        step, column = step_milliseconds(trainer), parts(dtype)
        for parameter in trainer.model.parameters():
            parameter.grad = torch.ones_like(parameter)
        column["Adam"] = best_milliseconds(trainer.optimizer.step)
        column |= {
            "everything else": step - sum(column.values()),
            "whole step, ms": step,
            "best rate, GFLOP/s": peak,
        }
        column["share of it in training, %"] = PAIRS * (3 * LAYERS + 2 * ATTENTION) / step / 1e4 / peak
        if dtype == torch.float32:
            per_user = ranking_milliseconds(trainer, "full")
            column["share of it in ranking, %"] = (
                SHAPES["yelp"][1] * (LAYERS + ATTENTION) / per_user / 1e4 / peak
            )
        columns[str(dtype)] = column
    rows = [(name, *(column.get(name) for column in columns.values())) for name in columns["torch.float32"]]
    print(tabulate(rows, ["", *columns], "github", ".3g"))


if __name__ == "__main__":
    main()
