"""Which items each user's held-out items are ranked against."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

_DRAWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Candidates:
    """One row for each user who has a held-out item, or for each such item if it has its own negatives."""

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

    @classmethod
    def listed(cls, users: np.ndarray, items: np.ndarray, negatives: csr_array) -> "Candidates":
        held_out = csr_array((np.ones(len(items), bool), (np.arange(len(items)), items)), negatives.shape)
        return cls(users, held_out, csr_array(negatives.shape, dtype=bool), held_out + negatives)


def _draw_negatives(
    touched: csr_array, wanted: np.ndarray, popularity: np.ndarray | None, seed: int
) -> csr_array:
    """For each row, `wanted` distinct items outside it, or all that are left. Item 0 is padding."""
    rng, touched = np.random.default_rng(seed), touched.sorted_indices()
    n_drawable = touched.shape[1] - 1 if popularity is None else np.count_nonzero(popularity)
    n_free = n_drawable - np.diff(touched.indptr)
    counts = np.minimum(wanted, n_free)
    starts = np.r_[0, np.cumsum(counts)]
    items = np.empty(starts[-1], np.int32)

    # Drawing again where draws collide is quick only while most items stay free.
    is_sparse = (2 * counts <= n_free) & (popularity is None)
    for count in np.unique(counts[is_sparse]):
        alike = np.flatnonzero(is_sparse & (counts == count))
        for rows in np.array_split(alike, 1 + len(alike) * count // _DRAWS_AT_ONCE):
            drawn = _free_items(touched[rows], _distinct(rng, n_free[rows], count))
            items[starts[rows, None] + np.arange(count)] = drawn
    weights = np.arange(touched.shape[1]) > 0 if popularity is None else popularity
    for row in np.flatnonzero(~is_sparse):
        own = touched.indices[touched.indptr[row] : touched.indptr[row + 1]]
        free = np.setdiff1d(np.flatnonzero(weights), own, assume_unique=True)
        if counts[row] < len(free):
            # The smallest exponential draws, each divided by its weight, are a weighted sample.
            keys = rng.exponential(size=len(free)) / weights[free]
            free = np.sort(free[np.argpartition(keys, counts[row])[: counts[row]]])
        items[starts[row] : starts[row + 1]] = free
    return csr_array((np.ones(len(items), bool), items, starts.astype(touched.indptr.dtype)), touched.shape)


def _distinct(rng: np.random.Generator, limits: np.ndarray, count: int) -> np.ndarray:
    """For each limit, a sorted row of `count` distinct numbers below it."""
    draws = np.sort(rng.integers(limits[:, None], size=(len(limits), count), dtype=np.int32))
    while (repeats := draws[:, 1:] == draws[:, :-1]).any():
        rows, columns = repeats.nonzero()
        draws[rows, columns] = rng.integers(limits[rows])
        draws[rows] = np.sort(draws[rows])
    return draws


def _free_items(touched: csr_array, nth: np.ndarray) -> np.ndarray:
    """A row's nth free item, counted from 0, lies as many ids higher as the row has items below it."""
    lengths, offsets = np.diff(touched.indptr), np.arange(len(nth)) * touched.shape[1]
    free_below = (
        touched.indices - 1 - np.arange(touched.nnz) + np.repeat(touched.indptr[:-1] + offsets, lengths)
    )
    n_below = np.searchsorted(free_below, nth + offsets[:, None], side="right") - touched.indptr[:-1, None]
    return 1 + nth + n_below
