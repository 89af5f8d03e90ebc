"""Which items each user's held-out items are ranked against."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True)
class Candidates:
    """One row for each user who has a held-out item."""

    users: np.ndarray
    held_out: csr_array
    other_items: csr_array  # the user's own remaining items, which never compete
    sampled: csr_array | None  # held-out items and negatives; None ranks all items

    @classmethod
    def draw(
        cls, held_out: csr_array, touched: csr_array, mode: str, seed: int, given: csr_array | None = None
    ) -> "Candidates":
        """`touched` holds every pair of the data. `mode` is RecBole's: full, uniN or popN.

        `given` negatives take the place of drawn ones.
        """
        users = np.flatnonzero(np.diff(held_out.indptr))
        popularity = touched.sum(axis=0) if mode.startswith("pop") else None
        held_out, touched = held_out[users], touched[users]
        sampled = None
        if mode != "full" and given is not None:
            sampled = held_out + given[users]  # an item in both counts once
        elif mode != "full":
            wanted = int(mode[3:]) * np.diff(held_out.indptr)
            sampled = held_out + _draw_negatives(touched, wanted, popularity, seed)
        return cls(users, held_out, touched > held_out, sampled)


def _draw_negatives(
    touched: csr_array, wanted: np.ndarray, popularity: np.ndarray | None, seed: int
) -> csr_array:
    """For each row, `wanted` distinct items outside it, or all that are left. Item 0 is padding."""
    rng = np.random.default_rng(seed)
    n_items = touched.shape[1]
    rows = []
    for own, count in zip(
        np.split(touched.sorted_indices().indices, touched.indptr[1:-1]), wanted, strict=True
    ):
        if popularity is None:
            n_free = n_items - 1 - len(own)
            nth = 1 + rng.choice(n_free, min(count, n_free), replace=False)
            # The nth free item lies as many ids higher as there are own items below it.
            rows.append(nth + np.searchsorted(own - np.arange(len(own)), nth, side="right"))
        else:
            free = np.setdiff1d(np.flatnonzero(popularity), own, assume_unique=True)
            # The smallest exponential draws, each divided by its weight, are a weighted sample.
            keys = rng.exponential(size=len(free)) / popularity[free]
            rows.append(free if count >= len(free) else free[np.argpartition(keys, count)[:count]])
    items, starts = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(items), bool), items, starts), shape=touched.shape).sorted_indices()
