"""Ranks one correct model in two ways: by its scores, and as the code of the paper's authors did.

    python -m experiments.saturated_sigmoid --model=DenseFM --dataset=amazon-grocery-gourmet-food

docs/reproduction.md explains the result.
"""

import argparse

import numpy as np
import torch
from tabulate import tabulate

from experiments.withdrawn_result import candidate_lists
from recbole_sancf.evaluation.evaluator import Evaluator
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure
from recbole_sancf.runs.log import without_recbole_warnings
from recbole_sancf.training.batches import training_batches

HEADINGS = ["Epoch", "Scores at 1.0", "HR@10", "PaperNDCG@10", "Their HR@10", "Their nDCG@10"]


def metrics(keys: np.ndarray) -> list[float]:
    """Of the first column. As longdouble, numpy sorts with the unstable quicksort that it had in 2018."""
    rank = (np.argsort(keys.astype(np.longdouble))[:, ::-1] == 0).argmax(axis=1) + 1
    return [((rank <= 10) / gain).mean() for gain in (1, np.log2(np.maximum(rank, 2)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="DenseFM")
    parser.add_argument("--dataset", default="amazon-grocery-gourmet-food")
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--epochs", default=30)
    parser.add_argument("--weight_decay", default=1e-8)
    parser.add_argument("--seed", default=2020)
    protocol = protocol_of(options := configure(vars(parser.parse_args()) | {"time_ties": "file"}))
    data = protocol.load()
    model, batches = protocol.model(data).model, training_batches(data.config, data.splits.train)
    optimizer = torch.optim.Adam(
        model.parameters(), options.learning_rate, weight_decay=options.weight_decay, fused=True
    )
    lists = candidate_lists(Evaluator(options, data.splits, "test"), np.random.default_rng(0))
    users, items = (torch.as_tensor(np.array(side), device=model.device) for side in zip(*lists, strict=True))

    rows = []
    for epoch in range(1, options.epochs + 1):
        model.train()
        for batch in batches:
            optimizer.zero_grad()
            model.calculate_loss(batch).backward()
            optimizer.step()
        if epoch % options.eval_step == 0:
            with torch.no_grad():
                scores = model.eval()(users.repeat_interleave(items.shape[1]), items.flatten())
            scores = scores.view(items.shape).cpu()
            squashed = scores.sigmoid().numpy()
            rows.append([epoch, (squashed == 1).mean(), *metrics(scores.numpy()), *metrics(squashed)])
    print(tabulate(rows, HEADINGS, "github", floatfmt=("", ".0%", *[".3f"] * 4)))


if __name__ == "__main__":
    with without_recbole_warnings():
        main()
