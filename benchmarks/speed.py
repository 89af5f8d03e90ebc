"""Times training, testing and recommending: a baseline under stock RecBole, and ours at the same sizes.

Run from the root of the checkout, with nothing else running: python -m benchmarks.speed
"""

import argparse
import operator
import platform
import tempfile
from copy import deepcopy
from functools import cache, partial
from itertools import islice
from math import ceil
from pathlib import Path
from typing import Any

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataloader import FullSortEvalDataLoader, NegSampleEvalDataLoader
from recbole.model.general_recommender import BPR, ConvNCF, LightGCN, NeuMF
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed
from recbole.utils.case_study import full_sort_topk
from tabulate import tabulate

import recbole_sancf
from benchmarks.common import SHAPES, first_users, generate, in_own_process, seconds, work_in
from benchmarks.parts import SomeUsers
from recbole_sancf.options.properties import read_properties
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure
from tests.reference import LineByLineSANCF

Options = dict[str, Any]
COLUMNS = ["epoch, s", "sampled test, s", "full ranking, ms a user", "recommend, ms a user"]
SHARE_ON_GPU, SHARE_ON_CPU = 0.025, 0.1  # of the batches and of the users, on which stock RecBole is timed


def baseline_for(model: str, size: int) -> tuple[type, Options]:
    halves = {"mf_embedding_size": size, "mlp_embedding_size": size, "mlp_hidden_size": [2 * size, size]}
    convolutions = {"cnn_channels": [1] + [32] * 6, "cnn_kernels": [2] * 6, "cnn_strides": [2] * 6}
    return {
        "SANCF": (LineByLineSANCF, {}),
        "BPR": (BPR, {}),
        "LightGCN": (LightGCN, {}),
        # NeuMF's batch counts pairs, so 768 holds the 256 positives and 512 negatives of one of ours.
        "NCF": (NeuMF, {**halves, "dropout_prob": 0.0, "train_batch_size": 768}),
        "ONCF": (ConvNCF, {**convolutions, "dropout_prob": 0.0}),
    }[model]


@cache
def stock_dataset(path: str) -> Any:
    return create_dataset(stock_config(BPR, {"data_path": path, "dataset": "generated"}))


def stock_config(model_class: type, options: Options) -> Config:
    columns = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
    return Config(model=model_class, config_dict=read_properties("protocol", "paper") | columns | options)


def under_stock_recbole(model_class: type, options: Options, ranked_users: int) -> list[float]:
    dataset, config = deepcopy(stock_dataset(options["data_path"])), stock_config(model_class, options)
    init_seed(config["seed"], config["reproducibility"])
    train_data, _, test_data = data_preparation(config, dataset)
    model = model_class(config, train_data.dataset).to(config["device"])
    trainer, batches, test = Trainer(config, model), iter(train_data), test_data.dataset
    trainer.eval_collector.data_collect(train_data)
    share = SHARE_ON_GPU if options["gpu_id"] else SHARE_ON_CPU

    def loader(kind: type, users: int) -> Any:
        return kind(config, first_users(test, ceil(share * users)), test_data._sampler)

    sampled, full = (
        loader(NegSampleEvalDataLoader, test.user_num),
        loader(FullSortEvalDataLoader, ranked_users if options["gpu_id"] else int(ranked_users / share)),
    )
    trainer._train_epoch(islice(batches, 10), 0)  # each kernel is loaded at its first use
    for kind in (NegSampleEvalDataLoader, FullSortEvalDataLoader):
        trainer.evaluate(loader(kind, 20), load_best_model=False)

    def recommend() -> None:
        for user in full.uid_list.tolist():
            full_sort_topk([user], model, full, k=10, device=config["device"])[1].cpu()

    steps = ceil(share * len(train_data))
    return [
        seconds(trainer._train_epoch, islice(batches, steps), 0) * len(train_data) / steps,
        seconds(trainer.evaluate, sampled, load_best_model=False) / share,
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
        run.result["seconds"]["epochs"][-1],
        run.result["seconds"]["test"],
        seconds(full.collect, state.model) * 1000 / len(users),
        seconds(run.recommend, users) * 1000 / len(users),
    ]


def compare(name: str, args: argparse.Namespace, options: Options) -> str:
    model, (baseline, same_sizes) = get_model(name), baseline_for(name, args.embedding_size)
    options = options | ({"n_layers": args.n_layers} if name == "SANCF" else {})
    contenders = {f"{baseline.__name__}, stock RecBole": (under_stock_recbole, baseline, same_sizes)}
    contenders.setdefault(f"{name}, stock RecBole", (under_stock_recbole, model, {}))
    contenders[f"{name}, our command"] = (under_our_command, model, {})
    if args.amp:
        contenders[f"{name}, our command, enable_amp"] = (under_our_command, model, {"enable_amp": True})
    users = args.ranked_users or (SHAPES[args.shape][0] if args.gpu_id else 100)
    # A CPU's timings depend on the heap that earlier work has left, and a card's do not.
    call = operator.call if args.gpu_id else partial(in_own_process, options["data_path"])
    times = {row: call(run, kind, options | own, users) for row, (run, kind, own) in contenders.items()}
    base = next(iter(times.values()))
    cells = [
        [row, *(f"{time:.3g} ({slow / time:.1f}x)" for time, slow in zip(own, base, strict=True))]
        for row, own in times.items()
    ]
    return tabulate(cells, ["", *COLUMNS], "github")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    models = ["SANCF", "BPR", "NCF", "ONCF", "LightGCN"]
    parser.add_argument("--model", default=["SANCF"], nargs="+", choices=models, help=" ")
    parser.add_argument("--shape", default="yelp", choices=SHAPES, help=" ")
    parser.add_argument("--rows", type=int, help="instead of the shape's")
    parser.add_argument("--n_layers", type=int, default=20, help="of SANCF")
    parser.add_argument("--embedding_size", type=int, default=64, help=" ")
    parser.add_argument(
        "--ranked_users", type=int, help="in full ranking and recommend: 100, or all on a GPU"
    )
    parser.add_argument("--amp", action="store_true", help="add a row with enable_amp")
    parser.add_argument("--gpu_id", default="", help="of the card to use")
    args = parser.parse_args()
    machine = torch.cuda.get_device_name(int(args.gpu_id)) if args.gpu_id else platform.machine()
    print(f"{vars(args)}, torch {torch.__version__}, {torch.get_num_threads()} threads, {machine}")

    with tempfile.TemporaryDirectory() as folder:
        work_in(folder)
        users, items, rows = SHAPES[args.shape]
        options: Options = generate(folder, users, items, args.rows or rows)
        options |= {"epochs": 2 if args.gpu_id else 1, "eval_step": 0}  # the last is timed
        options |= {"gpu_id": args.gpu_id, "embedding_size": args.embedding_size}
        for name in args.model:
            print(compare(name, args, options), flush=True)


if __name__ == "__main__":
    main()
