"""Scores the same inputs in different batches, and tells a leak from rounding and from noise."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

_DRAWS = 12  # of a random model, in each of two batches
_PERMUTATIONS = 2000


class Probe:
    """The first half of the inputs make the base batch. A batch is an array of their numbers."""

    def __init__(self, score: Callable[[np.ndarray], Tensor], n_inputs: int) -> None:
        self._score, self.own = score, np.arange(n_inputs // 2)
        self.is_finite = bool(score(self.own).isfinite().any())  # also fills any cache
        self.base = self.scores(self.own)
        self.rounding = _rounding(self.base)
        self.is_random = self._differ(self.scores(self.own), self.base)
        self._rng = np.random.default_rng(0)

    def scores(self, batch: np.ndarray) -> np.ndarray:
        return self._score(batch).cpu().double().nan_to_num(0, 0, 0).numpy()

    def _differ(self, a: np.ndarray, b: np.ndarray) -> bool:
        return bool((np.abs(a - b) > self.rounding).any())

    def compare(self, batch: np.ndarray) -> tuple[float, bool]:
        """The largest change from the base batch, and whether the batch causes it."""
        shared = batch < len(self.own)
        places = batch[shared]

        def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
            """In turns, so that what a model carries over from one batch to the next shows too."""
            pairs = [(self.scores(batch)[shared], self.scores(self.own)) for _ in range(count)]
            inside, base = map(np.stack, zip(*pairs, strict=True))
            return inside, base

        inside, base = draw(1)
        changes = np.maximum(np.abs(inside[0] - self.base[places]), np.abs(base[0] - self.base)[places])
        if (changes <= self.rounding[places]).all():
            return changes.max(), False
        inside, base = draw(2)
        self.is_random |= self._differ(*base)
        is_steady = not self.is_random and (np.abs(inside[0] - inside[1]) <= self.rounding[places]).all()
        if is_steady and (np.abs(inside[0] - base[0, places]) > self.rounding[places]).any():
            return changes.max(), True
        for _ in range(2):  # one test in 500 would raise a false alarm
            inside, base = draw(_DRAWS)
            if not self.stand_apart(inside, base[:, places], self.rounding[places]):
                self.is_random = True
                return changes.max(), False
        return changes.max(), True

    def stand_apart(self, a: np.ndarray, b: np.ndarray, rounding: np.ndarray) -> bool:
        """Whether the means of two sets of draws differ, by a permutation test, which suits any noise."""
        if (np.abs(a.mean(axis=0) - b.mean(axis=0)) <= rounding).all():
            return False
        draws = np.concatenate([a, b]).reshape(2 * len(a), -1)
        draws = draws - draws.mean(axis=0)
        signs = np.tile(np.repeat([1, -1], len(a)), (_PERMUTATIONS + 1, 1))
        signs[1:] = self._rng.permuted(signs[1:], axis=1)
        distances = (signs @ (draws @ draws.T) * signs).sum(axis=1)
        return bool(np.mean(distances >= distances[0] * (1 - 1e-9)) < 0.002)

    def draws(self) -> np.ndarray:
        return np.stack([self.scores(self.own) for _ in range(_DRAWS)])


def _rounding(scores: np.ndarray) -> np.ndarray:
    """How far float32 may move each score.

    The scale comes from distinct values, so that neither a mask of -1e9 nor a sea of zeros sets it.
    """
    values = np.unique(scores)
    step = np.diff(values).min(initial=np.inf)  # where large terms cancel, scores move in coarse steps
    spread = values[3 * len(values) // 4] - values[len(values) // 4]
    size = np.maximum(np.abs(scores), abs(values[-1]))  # a score near zero may be a sum of terms this large
    return 3e-5 * size + 1e-3 * spread + min(1e-5, 16 * step)
