"""Checks that a pair's score depends on that pair alone, and not on the batch around it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import GeneralRecommender
from tabulate import tabulate

from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.probe import Probe
from recbole_sancf.evaluation.scorer import Scorer, scoring

_ITEMS_PER_USER = 16


class Check(NamedTuple):
    function: str
    name: str
    change: float | None  # the largest
    result: Literal["ok", "LEAKS", "DIFFERS", "FAILS"]


@dataclass
class Audit:
    checks: list[Check] = field(default_factory=list)
    is_random: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(check.result == "ok" for check in self.checks)

    @property
    def leaks(self) -> bool:
        return any(check.result == "LEAKS" for check in self.checks)

    @property
    def verdict(self) -> str:
        if names := dict.fromkeys(check.name for check in self.checks if check.result == "LEAKS"):
            return f"the model leaks: a pair's score changes with the batch's {', '.join(names)}"
        if any(check.result == "FAILS" for check in self.checks):
            return "the model could not be checked in full"
        if not self.passed:
            return "no leak, but predict and full_sort_predict give different scores"
        if self.is_random:
            return (
                "no leak shows, but a batch scores differently each time: the model is random or keeps state"
            )
        return "no leak: each score depends on its own pair alone"

    def __str__(self) -> str:
        table = tabulate(self.checks, ["function", "check", "largest change", ""], floatfmt=".1e")
        return "\n".join([table, "", *self.notes, self.verdict])


def audit(model: GeneralRecommender, dataset: Dataset, batch_size: int = 4096) -> Audit:
    """Any general recommender, with the data that it was built on. It is left in evaluation mode."""
    if not isinstance(model, GeneralRecommender):
        raise RunError(f"audit checks general recommenders, and {type(model).__name__} is none")
    if not isinstance(dataset, Dataset):
        raise RunError(
            "audit needs the RecBole Dataset that the model was built on. For a run, call run.audit()"
        )
    scorer, found = Scorer(model, dataset, model.device, batch_size), Audit()
    users, items = _sample(dataset, n_users=32)
    by_pair = by_row = None
    with _exactly(scorer):
        with _reporting(found, "predict", "scoring"):
            by_pair = _pair_probe(scorer, users, items)
            largest = 0 if scorer.prefers_rows else scorer.batch_size
            _check(found, "predict", by_pair, _many_batches(by_pair.own, largest))
        with _reporting(found, "full_sort_predict", "scoring"):
            by_row = Probe(lambda batch: scorer.own_rows(users[batch])[:, 1:], 16)
            _check(found, "full_sort_predict", by_row, _many_batches(by_row.own, 0))
        if by_pair and by_row:
            _check_agreement(found, by_pair, by_row, items)
    if not found.checks:
        raise RunError(f"{type(model).__name__} has neither predict nor full_sort_predict")
    return found


def refuse_leak(scorer: Scorer, dataset: Dataset, *, by_row: bool) -> None:
    """The quick form, on the function that an evaluation is about to use."""
    (users, items), found = _sample(dataset, n_users=8), Audit()
    with _exactly(scorer):
        probe = (
            Probe(lambda batch: scorer.rows(users[batch])[:, 1:], 8)
            if by_row
            else _pair_probe(scorer, users, items)
        )
        if probe.is_finite:  # or else the ranking says what is wrong
            _check(found, "", probe, _few_batches(probe.own))
    if found.leaks:
        raise RunError(f"{found.verdict}, so its score would mean nothing: see recbole-sancf audit --help")


def _sample(dataset: Dataset, n_users: int) -> tuple[np.ndarray, np.ndarray]:
    """Users and, for each, items. Drawn by activity, since a model may know nothing of the rest."""
    rng, rows = np.random.default_rng(0), dataset.inter_feat
    users = rng.choice(rows[dataset.uid_field].numpy(), n_users)
    return users, rng.choice(rows[dataset.iid_field].numpy(), (n_users, _ITEMS_PER_USER))


def _pair_probe(scorer: Scorer, users: np.ndarray, items: np.ndarray) -> Probe:
    users, items = users.repeat(_ITEMS_PER_USER), items.ravel()
    return Probe(lambda batch: scorer.pairs(users[batch], items[batch]), len(users))


def _few_batches(own: np.ndarray) -> dict[str, list[np.ndarray]]:
    among_others = np.where(own % 2, own + len(own), own)
    return {"size": [own[: len(own) // 2]], "order": [np.roll(own, 1)], "neighbours": [among_others]}


def _many_batches(own: np.ndarray, largest: int) -> dict[str, list[np.ndarray]]:
    batches, n = _few_batches(own), len(own)
    batches["size"] += [np.arange(max(largest, 2 * n)) % (2 * n), own[:3], *own[:3, None]]
    batches["order"] += [own[::-1], np.random.default_rng(0).permutation(own)]
    batches["neighbours"] += [np.where(own % 2, own, own + n), own // 2 * 2]
    return batches


def _check(found: Audit, function: str, probe: Probe, batches: dict[str, list[np.ndarray]]) -> None:
    if not probe.is_finite:
        raise ValueError("no score is finite")
    for name, some in batches.items():
        with _reporting(found, function, name):
            largest, leaks = 0.0, False
            for batch in some:
                change, leaks = probe.compare(batch)
                largest = max(largest, float(change))
                if leaks:
                    break
            found.checks.append(Check(function, name, largest, "LEAKS" if leaks else "ok"))
    found.is_random |= probe.is_random
    if not np.ptp(probe.base):
        found.notes.append(f"{function} gives every pair the same score, which could hide a leak")


def _check_agreement(found: Audit, by_pair: Probe, by_row: Probe, items: np.ndarray) -> None:
    users = by_row.own[:, None]
    pairs, cells = users * _ITEMS_PER_USER + np.arange(_ITEMS_PER_USER), items[by_row.own] - 1
    from_pairs, from_rows, rounding = by_pair.base[pairs], by_row.base[users, cells], by_pair.rounding[pairs]
    changes = np.abs(from_pairs - from_rows)
    differs = (changes > rounding).any() and all(
        by_pair.stand_apart(by_pair.draws()[:, pairs], by_row.draws()[:, users, cells], rounding)
        for _ in range(2 if found.is_random else 0)
    )
    found.checks.append(
        Check("full_sort_predict", "agreement with predict", changes.max(), "DIFFERS" if differs else "ok")
    )
    in_row_order = np.take_along_axis(from_pairs, from_rows.argsort(axis=1), axis=1)
    if differs and np.ptp(from_pairs) and np.diff(in_row_order).min() > -1e-6 * np.abs(from_pairs).max():
        found.notes.append("the two functions do rank alike")


@contextmanager
def _reporting(found: Audit, function: str, name: str) -> Iterator[None]:
    try:
        yield
    except NotImplementedError:
        found.notes.append(f"the model has no {function}")
    except Exception as error:  # the model's own
        found.checks.append(Check(function, name, None, "FAILS"))
        found.notes.append(f"{function} fails in the check of {name}: {type(error).__name__}: {error}")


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
