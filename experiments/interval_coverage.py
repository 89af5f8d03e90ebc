"""Simulates studies whose true means are known, and counts how often the 95% intervals hold them.

python -m experiments.interval_coverage
"""

from itertools import product

import numpy as np
import pandas as pd
from tabulate import tabulate

from recbole_sancf.reporting.statistics import LEVEL, Sample, difference, mean

TRUE_MEAN = 0.5


def coverage(seeds: int, seed_luck: float, users: int = 1000, studies: int = 4000) -> np.ndarray:
    """Of a model's mean, and of the difference of two equally good models."""
    rng, covered = np.random.default_rng(0), []

    def hits(ease: np.ndarray) -> Sample:
        """Most of a user's ease is the same for both models, and some is not."""
        chance = ease + rng.uniform(-0.15, 0.15, users) + rng.normal(0, seed_luck, (seeds, 1))
        table = (rng.random((seeds, users)) < chance).astype(float)
        return Sample(table.mean(axis=1), pd.DataFrame(table.T))

    for _ in range(studies):
        ease = TRUE_MEAN + rng.choice([-0.3, 0.3], users)
        a, b = hits(ease), hits(ease)
        estimate = mean(a)
        covered.append([estimate.low <= TRUE_MEAN <= estimate.high, difference(a, b).p >= LEVEL])
    return np.mean(covered, axis=0)


if __name__ == "__main__":
    rows = [[seeds, luck, *coverage(seeds, luck)] for seeds, luck in product((2, 3, 5), (0, 0.01, 0.03))]
    print(tabulate(rows, ["Seeds", "SD of seeds", "Mean", "Difference"], "github", ("", "g", ".1%", ".1%")))
