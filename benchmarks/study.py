"""Times `compare` on ml-100k against a loop of stock RecBole processes that do the same work.

Run from the root of the checkout, with nothing else running: python -m benchmarks.study
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from tabulate import tabulate

from benchmarks.common import seconds
from recbole_sancf.options.properties import read_properties

# Without the import, RecBole does not start on current libraries. It also gives the loop our fast SANCF.
STOCK = "import recbole_sancf, recbole.quick_start as q; q.run_recbole({!r}, 'ml-100k', ['stock.yaml'])"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="SANCF,BPR,NeuMF,LightGCN")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()
    shared = {"epochs": arguments.epochs, "show_progress": False, "gpu_id": ""}

    with tempfile.TemporaryDirectory() as folder:

        def timed(*command: str) -> float:
            return seconds(
                subprocess.run, [sys.executable, *command], cwd=folder, check=True, capture_output=True
            )

        columns = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
        Path(folder, "stock.yaml").write_text(
            yaml.safe_dump(read_properties("protocol", "paper") | columns | shared)
        )
        loop = {
            model: sum(timed("-c", STOCK.format(model), f"--seed={2020 + n}") for n in range(arguments.seeds))
            for model in arguments.models.split(",")
        }
        compare = [str(Path("run_recbole_sancf.py").absolute()), "compare", "--datasets=ml-100k"]
        compare += [f"--{key}={value}" for key, value in (vars(arguments) | shared).items()]
        ours, again = timed(*compare), timed(*compare)

    rows = [(f"stock RecBole: {model}", value) for model, value in loop.items()]
    rows += [("stock RecBole: the whole loop", total := sum(loop.values()))]
    rows += [
        (f"compare, with its report ({total / ours:.1f}x)", ours),
        ("compare again, all finished", again),
    ]
    print(tabulate(rows, ["", "seconds"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
