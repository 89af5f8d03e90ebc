"""Rows that share a moment: an order for them that no file decides, and the users whose split they decide."""

from itertools import combinations

import numpy as np
import pandas as pd
from pandas.util import hash_array


def drawn_order(moments: np.ndarray, users: pd.Series, items: pd.Series, seed: int) -> np.ndarray:
    """Rows are in order of their moments. Those of one moment go by a hash of the seed and their ids."""
    same = moments[1:] == moments[:-1]
    order, tied = np.arange(len(moments)), np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    lots = hash_array(_hashed(users.iloc[tied], f"u{seed:015}") ^ _hashed(items.iloc[tied], f"i{seed:015}"))
    order[tied] = tied[np.lexsort((lots, moments[tied]))]
    return order


def _hashed(ids: pd.Series, key: str) -> np.ndarray:
    codes, names = pd.factorize(ids.array)
    spellings = pd.Index(np.asarray(names, object), dtype=object).str.normalize("NFC")
    return hash_array(spellings.to_numpy(), hash_key=key, categorize=False)[codes]


def count_divided_users(parts: list[tuple[np.ndarray, np.ndarray]], by_user: bool) -> int:
    """How many have a row in a tie that lies in two parts. A part is the users and moments of its rows."""
    ties = [pd.Index(users << 32 | moments if by_user else moments) for users, moments in parts]
    divided = np.concatenate([earlier[earlier.isin(later)] for earlier, later in combinations(ties, 2)])
    affected = [users[own.isin(divided)] for (users, _), own in zip(parts, ties, strict=True)]
    return len(np.unique(np.concatenate(affected)))
