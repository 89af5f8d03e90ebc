"""Reproduces the withdrawn result of the SA-NCF paper, by making its mistake on purpose.

    python -m experiments.withdrawn_result --dataset=amazon-grocery-gourmet-food

The model here is wrong, and its scores mean nothing. docs/reproduction.md explains them.
"""

import argparse
import copy

import numpy as np
import torch
from recbole.data.dataset import Dataset
from tabulate import tabulate
from torch import Tensor
from torch.nn import functional

from recbole_sancf import SANCF, audit
from recbole_sancf.bridge.config import to_config
from recbole_sancf.evaluation.evaluator import Evaluator
from recbole_sancf.options.schema import Options
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure
from recbole_sancf.runs.log import without_recbole_warnings
from recbole_sancf.training.batches import training_batches

VALIDATION_USERS = 1000


class LeakingSANCF(SANCF):
    def score(self, user: Tensor, item: Tensor) -> Tensor:
        states = self.hidden(self.features(user, item))
        by_layer = states.transpose(0, 1)  # (layers, batch, width)
        mixed = by_layer.reshape(states.shape)  # the mistake: this had to be a transpose
        summary = (self.backend.attention(mixed) @ mixed).sum(dim=1)
        return torch.cat([summary, states[:, -1]], dim=1) @ self.output.weight[0] + self.output.bias


def train_epoch(model: SANCF, optimizer: torch.optim.Optimizer, batches: object) -> None:
    """Positives and negatives pass separately, and each positive stands next to its own repeat."""
    model.train()
    for batch in batches:
        fields = (model.USER_ID, model.ITEM_ID, model.NEG_ITEM_ID)
        users, positives, negatives = (batch[field].view(batch.repeats, -1).T.flatten() for field in fields)
        optimizer.zero_grad()
        (-functional.logsigmoid(model(users, positives) - model(users, negatives)).mean()).backward()
        optimizer.step()


def candidate_lists(held_out: Evaluator, rng: np.random.Generator) -> list[tuple[int, np.ndarray]]:
    """Each user with the held-out item first, and then the negatives in random order."""
    found = held_out.candidates
    negatives = (found.sampled > found.held_out).tolil().rows
    pairs = zip(found.users, found.held_out.indices, negatives, strict=True)
    return [(user, np.r_[item, rng.permutation(others)]) for user, item, others in pairs]


@torch.no_grad()
def measure(model: SANCF, lists: list[tuple[int, np.ndarray]], shuffle: bool = False) -> list[float]:
    """HR@10, NDCG@10 and the paper's nDCG@10 of each list's first item. A list is one batch."""
    model.eval()
    rng, ranks = np.random.default_rng(0), []
    for user, items in lists:
        order = rng.permutation(len(items)) if shuffle else np.arange(len(items))
        batch = torch.as_tensor(items[order], device=model.device)
        scores = model(torch.full_like(batch, user), batch).cpu().numpy()
        own = scores[order.argmin()]
        ranks.append((scores > own).sum() + 1 + rng.integers((scores == own).sum()))
    rank = np.array(ranks)
    return [((rank <= 10) / gain).mean() for gain in (1, np.log2(rank + 1), np.log2(np.maximum(rank, 2)))]


def trained(options: Options, train: Dataset, validation: list[tuple[int, np.ndarray]]) -> SANCF:
    config = to_config(options)
    torch.manual_seed(config["seed"])
    model, batches = LeakingSANCF(config, train).to(config["device"]), training_batches(config, train)
    optimizer = torch.optim.Adam(
        model.parameters(), config["learning_rate"], weight_decay=config["weight_decay"], fused=True
    )
    best, best_score = model, -1.0
    for epoch in range(1, config["epochs"] + 1):
        train_epoch(model, optimizer, batches)
        hits, score, _ = measure(model, validation)
        print(f"epoch {epoch:>2}  valid HR@10 {hits:.3f}  NDCG@10 {score:.3f}", flush=True)
        if score > best_score:
            best, best_score = copy.deepcopy(model), score
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dataset", default="amazon-grocery-gourmet-food")
    parser.add_argument("--data_path", default="dataset")
    parser.add_argument("--n_layers", default=20)
    parser.add_argument("--epochs", default=10)
    parser.add_argument("--seed", default=2020)
    options, rng = configure(vars(parser.parse_args()) | {"time_ties": "file"}), np.random.default_rng(0)
    splits = protocol_of(options).load().splits
    valid, test = (candidate_lists(Evaluator(options, splits, phase), rng) for phase in ("valid", "test"))
    model = trained(options, splits.train, [valid[n] for n in rng.permutation(len(valid))[:VALIDATION_USERS]])

    swapped = [(user, np.r_[items[1], items[0], items[2:]]) for user, items in test]
    rows = [
        ["The held-out item, in the first row", *measure(model, test)],
        ["An arbitrary item, in the first row", *measure(model, swapped)],
        ["The held-out item, rows shuffled", *measure(model, test, shuffle=True)],
    ]
    print(f"\n{tabulate(rows, ['Test', 'HR@10', 'NDCG@10', 'PaperNDCG@10'], 'github', floatfmt='.3f')}")
    print(f"\n{audit(model, splits.train)}")


if __name__ == "__main__":
    with without_recbole_warnings():
        main()
