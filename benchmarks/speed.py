"""Times training, testing and recommending: a baseline under stock RecBole, and ours at the same sizes.

Run from the root of the checkout, with nothing else running: python -m benchmarks.speed
"""

import argparse
import platform
import tempfile
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataloader import FullSortEvalDataLoader
from recbole.model.general_recommender import BPR, ConvNCF, NeuMF
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed
from recbole.utils.case_study import full_sort_topk
from tabulate import tabulate

import recbole_sancf
from benchmarks.common import SHAPES, first_users, generate, in_own_process, seconds
from benchmarks.parts import SomeUsers
from recbole_sancf.options.properties import read_properties
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure
from tests.reference import LineByLineSANCF

Options = dict[str, Any]
COLUMNS = ["epoch, s", "sampled test, s", "full ranking, ms a user", "recommend, ms a user"]


def baseline_for(model: str, size: int) -> tuple[type, Options]:
    halves = {"mf_embedding_size": size, "mlp_embedding_size": size, "mlp_hidden_size": [2 * size, size]}
    convolutions = {"cnn_channels": [1] + [32] * 6, "cnn_kernels": [2] * 6, "cnn_strides": [2] * 6}
    return {
        "SANCF": (LineByLineSANCF, {}),
        "BPR": (BPR, {}),
        # NeuMF's batch counts pairs, so 768 holds the 256 positives and 512 negatives of one of ours.
        "NCF": (NeuMF, {**halves, "dropout_prob": 0.0, "train_batch_size": 768}),
        "ONCF": (ConvNCF, {**convolutions, "dropout_prob": 0.0}),
    }[model]


def under_stock_recbole(model_class: type, options: Options, ranked_users: int) -> list[float]:
    columns = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
    config = Config(model=model_class, config_dict=read_properties("protocol", "paper") | columns | options)
    init_seed(config["seed"], config["reproducibility"])
    train_data, _, test_data = data_preparation(config, create_dataset(config))
    model = model_class(config, train_data.dataset).to(config["device"])
    trainer = Trainer(config, model)
    full = FullSortEvalDataLoader(config, first_users(test_data.dataset, ranked_users), test_data._sampler)

    def recommend() -> None:
        for user in full.uid_list.tolist():
            full_sort_topk([user], model, full, k=10, device=config["device"])[1].cpu()

    return [
        seconds(trainer.fit, train_data, saved=False, verbose=False),
        seconds(trainer.evaluate, test_data, load_best_model=False),
        seconds(trainer.evaluate, full, load_best_model=False) * 1000 / len(full.uid_list),
        seconds(recommend) * 1000 / len(full.uid_list),
    ]


def under_our_command(model_class: type, options: Options, ranked_users: int) -> list[float]:
    run = recbole_sancf.train(model_class, state="error", **options)
    protocol = protocol_of(configure({**options, "model": model_class, "protocol": "full"}))
    data = protocol.load()
    state = protocol.model(data)
    state.load(torch.load(Path(run.path, "checkpoint.pth")), protocol.options.device)
    full = SomeUsers(
        protocol.options, data.splits._replace(test=first_users(data.splits.test, ranked_users)), "test"
    )
    users = data.splits.test.id2token("user_id", full.candidates.users)
    run.recommend([])  # the stock side has its model loaded too
    return [
        run.result["seconds"]["epochs"][0],
        run.result["seconds"]["test"],
        seconds(full.collect, state.model) * 1000 / len(users),
        seconds(run.recommend, users) * 1000 / len(users),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default="SANCF", choices=["SANCF", "BPR", "NCF", "ONCF"], help=" ")
    parser.add_argument("--shape", default="yelp", choices=SHAPES, help=" ")
    parser.add_argument("--rows", type=int, help="instead of the shape's")
    parser.add_argument("--n_layers", type=int, default=20, help="of SANCF")
    parser.add_argument("--embedding_size", type=int, default=64, help=" ")
    parser.add_argument("--ranked_users", type=int, default=100, help="for full ranking and recommend")
    parser.add_argument("--amp", action="store_true", help="add a row with enable_amp")
    parser.add_argument("--gpu_id", default="", help="of the card to use")
    args = parser.parse_args()
    print(f"{vars(args)}, torch {torch.__version__}, {torch.get_num_threads()} threads, {platform.machine()}")

    model, (baseline, same_sizes) = get_model(args.model), baseline_for(args.model, args.embedding_size)
    contenders = {
        f"{baseline.__name__}, stock RecBole": (under_stock_recbole, baseline, same_sizes),
        f"{args.model}, stock RecBole": (under_stock_recbole, model, {}),
        f"{args.model}, our command": (under_our_command, model, {}),
    }
    if args.amp:
        contenders[f"{args.model}, our command, enable_amp"] = (
            under_our_command,
            model,
            {"enable_amp": True},
        )
    with tempfile.TemporaryDirectory() as folder:
        users, items, rows = SHAPES[args.shape]
        options: Options = generate(folder, users, items, args.rows or rows)
        options |= {"epochs": 1, "eval_step": 0, "gpu_id": args.gpu_id, "embedding_size": args.embedding_size}
        options |= {"n_layers": args.n_layers} if args.model == "SANCF" else {}
        times = {
            name: in_own_process(folder, run, model_class, options | own, args.ranked_users)
            for name, (run, model_class, own) in contenders.items()
        }
    base = next(iter(times.values()))
    cells = [
        [name, *(f"{time:.3g} ({slow / time:.1f}x)" for time, slow in zip(row, base, strict=True))]
        for name, row in times.items()
    ]
    print(tabulate(cells, ["", *COLUMNS], "github"))


if __name__ == "__main__":
    main()
