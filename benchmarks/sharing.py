"""Times a study on one GPU, with more and more runs at a time.

Run from the root of the checkout, with nothing else running: python -m benchmarks.sharing
"""

import argparse
import tempfile

import recbole_sancf
from benchmarks.common import SHAPES, generate, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="SANCF,MLP,NCF,BPR")
    parser.add_argument("--shape", default="yelp", choices=SHAPES)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        generate(folder, *SHAPES[args.shape])
        study = {"models": args.models, "datasets": "generated", "data_path": folder, "seeds": 3}
        study |= {"epochs": args.epochs, "gpu_id": "0", "state": "error", "show_progress": False}
        for workers in args.workers:
            taken = seconds(recbole_sancf.compare, **study, workers=workers, output_dir=f"{folder}/{workers}")
            print(f"{workers} at a time: {taken:.1f} s", flush=True)


if __name__ == "__main__":
    main()
