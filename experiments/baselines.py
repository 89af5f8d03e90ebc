"""Asks why three baselines land far from the paper's Table 2, by changing one thing in each.

    python -m experiments.baselines --datasets=amazon-grocery-gourmet-food

The flags are those of `compare`.
"""

import sys

from recbole.config import Config
from torch import Tensor

from recbole_sancf import PairScorer, compare
from recbole_sancf.cli import parse_options


class UnboundedCML(PairScorer):
    """The distance alone, as the paper describes CML: nothing keeps the embeddings in the unit ball."""

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return -(user - item).square().sum(dim=1)


class ItemBias(PairScorer):
    """What is left of an FM whose factors learn nothing: the user's linear term moves no rank."""

    def embedding_width(self, config: Config) -> int:
        return 1

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return item[:, 0] + 0 * user[:, 0]


MODELS = {
    "Item bias": ItemBias,
    "CML, unbounded": UnboundedCML,
    "FM": {"model": "DenseFM", "vary.weight_decay": [1e-6, 1e-4]},
    "JRL": {"vary.weight_decay": [1e-6, 1e-4]},
}

if __name__ == "__main__":
    _, flags = parse_options(sys.argv[1:])
    print(
        compare(
            **{"models": MODELS, "metrics": "Hit,NDCG,PaperNDCG", "time_ties": "file", "seeds": 1} | flags
        )
    )
