"""Checks that a pair's score depends on that pair alone, and not on the batch around it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import GeneralRecommender
from tabulate import tabulate
from torch import Tensor

from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.scoring import Scorer, scoring

_ITEMS_PER_USER = 16
_REPEATS_IF_RANDOM = 8
_NOISE_MARGIN = 3
_AGREEMENT = "agreement with predict"


class Check(NamedTuple):
    function: str
    name: str
    change: float  # the largest; for a random model, the root mean square
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.change <= self.tolerance


@dataclass(frozen=True)
class Audit:
    checks: list[Check]
    is_random: bool
    notes: list[str]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def leaks(self) -> bool:
        return any(not check.passed for check in self.checks if check.name != _AGREEMENT)

    @property
    def verdict(self) -> str:
        if self.leaks:
            names = dict.fromkeys(c.name for c in self.checks if not c.passed and c.name != _AGREEMENT)
            return f"the model leaks: a pair's score changes with the batch's {', '.join(names)}"
        if not self.passed:
            return "no leak, but predict and full_sort_predict give different scores"
        if self.is_random:
            return "the model scores at random, but no leak shows above its noise"
        return "no leak: each score depends on its own pair alone"

    def __str__(self) -> str:
        rows = [(*check, "ok" if check.passed else "FAILED") for check in self.checks]
        table = tabulate(rows, ["function", "check", "change", "tolerance", ""], floatfmt=".1e")
        return "\n".join([table, "", *self.notes, self.verdict])


def audit(model: GeneralRecommender, dataset: Dataset, batch_size: int = 4096) -> Audit:
    """Any general recommender, with the data that it was built on. It is left in evaluation mode."""
    if not isinstance(model, GeneralRecommender):
        raise RunError(f"audit checks general recommenders, and {type(model).__name__} is none")
    scorer = Scorer(model, dataset, model.device, batch_size)
    users, items = _sample(dataset, n_users=32)
    with _exactly(scorer):
        by_pair = _Probe.of_pairs(scorer, users, items)
        checks = by_pair.checks(thorough=True, largest=0 if scorer.prefers_rows else batch_size)
        try:
            by_row = _Probe.of_rows(scorer, users[:16], fall_back=False)
        except NotImplementedError:
            return Audit(checks, by_pair.is_random, ["the model has no full_sort_predict"])
        checks += by_row.checks(thorough=True)
        agreement, notes = _agreement(by_pair, by_row, items)
    return Audit([*checks, agreement], by_pair.is_random or by_row.is_random, notes)


def refuse_leak(scorer: Scorer, dataset: Dataset, *, by_row: bool) -> None:
    """The quick form, on the function that an evaluation is about to use."""
    users, items = _sample(dataset, n_users=8)
    with _exactly(scorer):
        probe = (
            _Probe.of_rows(scorer, users, fall_back=True) if by_row else _Probe.of_pairs(scorer, users, items)
        )
        found = Audit(probe.checks(thorough=False), probe.is_random, [])
    if found.leaks:
        raise RunError(f"{found.verdict}, so its test score would mean nothing: see recbole-sancf audit")


def _sample(dataset: Dataset, n_users: int) -> tuple[np.ndarray, np.ndarray]:
    """Users and, for each, items. Drawn by activity, since a model may know nothing of the rest."""
    rng, rows = np.random.default_rng(0), dataset.inter_feat
    users = rng.choice(rows[dataset.uid_field].numpy(), n_users)
    return users, rng.choice(rows[dataset.iid_field].numpy(), (n_users, _ITEMS_PER_USER))


@contextmanager
def _exactly(scorer: Scorer) -> Iterator[None]:
    """Without a GPU's shortcuts in precision, and without a trace in numpy's random generator."""
    precision, state = torch.get_float32_matmul_precision(), np.random.get_state()
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    torch.set_float32_matmul_precision("highest")
    try:
        with scoring(scorer, seed=0):
            yield
    finally:
        torch.set_float32_matmul_precision(precision)
        torch.backends.cudnn.allow_tf32 = allowed
        np.random.set_state(state)


class _Probe:
    """Scores the first half of some inputs in one batch, and then again in other batches."""

    def __init__(self, function: str, score: Callable[[np.ndarray], Tensor], n_inputs: int) -> None:
        self.function, self._score, self.n = function, score, n_inputs // 2
        self.own, self.repeats = np.arange(self.n), 1
        self.base = self.scores(self.own)
        # Float32 rounding grows with the scores' size. A thousandth of their spread hardly moves a rank.
        self.rounding = 1e-3 * self.base.std() + 1e-5 * np.abs(self.base).max() + 1e-6
        self.is_random = bool(np.abs(self.scores(self.own) - self.base).max() > self.rounding)
        self.noise = 0.0  # of a mean over the repeats
        if self.is_random:
            draws = np.stack([self.scores(self.own) for _ in range(_REPEATS_IF_RANDOM)])
            self.base, self.repeats = draws.mean(axis=0), len(draws)
            self.noise = np.sqrt(draws.var(axis=0, ddof=1).mean() / len(draws))

    @classmethod
    def of_pairs(cls, scorer: Scorer, users: np.ndarray, items: np.ndarray) -> "_Probe":
        users, items = users.repeat(items.shape[1]), items.ravel()
        return cls("predict", lambda rows: scorer.pairs(users[rows], items[rows]), len(users))

    @classmethod
    def of_rows(cls, scorer: Scorer, users: np.ndarray, fall_back: bool) -> "_Probe":
        score = scorer.rows if fall_back else scorer.own_rows
        return cls("full_sort_predict", lambda rows: score(users[rows])[:, 1:], len(users))

    def scores(self, batch: np.ndarray) -> np.ndarray:
        draws = [self._score(batch).cpu().double().nan_to_num(0, 0, 0).numpy() for _ in range(self.repeats)]
        return np.mean(draws, axis=0)

    def checks(self, thorough: bool, largest: int = 0) -> list[Check]:
        own, n = self.own, self.n
        mixed = np.where(own % 2, own + n, own)
        batches = {"size": [own[:2]], "order": [np.roll(own, 1)], "neighbours": [mixed]}
        if thorough:
            batches["size"] += [*own[:8, None], own[: n // 2 + 1], np.arange(max(largest, 2 * n)) % (2 * n)]
            batches["order"] += [own[::-1], np.random.default_rng(0).permutation(own)]
            batches["neighbours"] += [np.where(own % 2, own, own + n), own // 2 * 2]
        return [self._check(name, some) for name, some in batches.items()]

    def _check(self, name: str, batches: list[np.ndarray]) -> Check:
        changes = [self.scores(batch)[batch < self.n] - self.base[batch[batch < self.n]] for batch in batches]
        return self.judge(name, np.concatenate(changes), self)

    def judge(self, name: str, changes: np.ndarray, other: "_Probe") -> Check:
        noise = np.hypot(self.noise, other.noise)
        change = np.sqrt(np.mean(changes**2)) if noise else np.abs(changes).max()
        return Check(self.function, name, float(change), float(other.rounding + _NOISE_MARGIN * noise))


def _agreement(by_pair: _Probe, by_row: _Probe, items: np.ndarray) -> tuple[Check, list[str]]:
    from_pairs = by_pair.base.reshape(-1, items.shape[1])[: by_row.n]
    from_rows = np.take_along_axis(by_row.base, items[: by_row.n] - 1, axis=1)
    check = by_row.judge(_AGREEMENT, from_rows - from_pairs, by_pair)
    in_row_order = np.take_along_axis(from_pairs, from_rows.argsort(axis=1), axis=1)
    ranks_alike = np.ptp(from_pairs) > 0 and np.diff(in_row_order).min() > -1e-6 * np.abs(from_pairs).max()
    return check, ["the two functions do rank alike"] if ranks_alike and not check.passed else []
