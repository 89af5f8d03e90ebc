"""The train, validation and test rows of a run, and the ties in time that lie between them."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from pandas.util import hash_array
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array

from recbole_sancf.options.schema import Options
from recbole_sancf.pairs import fingerprint, ids_of, in_order_of_users, pair_matrix


class Splits(NamedTuple):
    train: Dataset
    valid: Dataset
    test: Dataset

    def ids(self) -> dict[str, list[str]]:
        return ids_of(self.train)

    def counts(self) -> dict[str, int]:
        sizes = {name: len(part) for name, part in self._asdict().items()}
        tested = sum(self._other_pairs("cold test"), pair_matrix(self.test)).sum(axis=1) > 0
        cold = int(np.count_nonzero(tested & self.is_cold()))
        ids = {"users": self.train.user_num - 1, "items": self.train.item_num - 1}  # without padding
        return ids | sizes | {"cold_users": cold}

    def is_cold(self) -> np.ndarray:
        """For each user, whether they have no training row."""
        return np.bincount(self.train.inter_feat[self.train.uid_field], minlength=self.train.user_num) == 0

    def known_pairs(self) -> csr_array:
        """Every item that each user has, in any part or in a row that is no positive."""
        others = self._other_pairs("filtered", "cold validation", "cold test")
        return sum([*map(pair_matrix, self[1:]), *others], pair_matrix(self.train))

    def given_negatives(self) -> csr_array | None:
        """Of each test user."""
        if (listed := self.listed_negatives("test")) is not None:
            rows, items = listed.nonzero()
            users = in_order_of_users(self.test)[0][rows]
            return pair_matrix(self.test, torch.tensor(np.stack([users, items]))) > pair_matrix(self.test)
        return next(iter(self._other_pairs("negatives", "exported negatives")), None)

    def listed_negatives(self, phase: str) -> csr_array | None:
        """Where a column gives them: those of each held-out row, in the order of users."""
        if (listed := getattr(self.train, "other_pairs", {}).get(f"{phase} lists")) is None:
            return None
        (users, items), (whose, negatives, owners) = in_order_of_users(getattr(self, phase)), listed.numpy()
        n_items = self.train.item_num
        rows = pd.Index(users * n_items + items).get_indexer(whose * n_items + owners)  # -1 for a cold user
        cells = (rows[rows >= 0], negatives[rows >= 0])
        return csr_array((np.ones(len(cells[0]), bool), cells), (len(users), n_items))

    def ranks_each_row(self) -> bool:
        """Whether a user's test rows have different candidates."""
        users = self.test.inter_feat[self.test.uid_field]
        return self.listed_negatives("test") is not None and len(users.unique()) < len(users)

    def refitted(self, refit: str | None) -> "Splits":
        """With the validation rows, or all rows, moved to training."""
        if not refit:
            return self
        tables = [part.inter_feat for part in self[: 3 if refit == "all" else 2]]
        joined = Interaction({key: torch.cat([table[key] for table in tables]) for key in tables[0]})
        empty = self.train.copy(joined[:0])
        return Splits(self.train.copy(joined), empty, empty if refit == "all" else self.test)

    def summary(self) -> dict[str, Any]:
        """As a result holds it. Runs that agree in this, and in their options, meet the same test."""
        exported = {"exported_negatives": own} if (own := self.exported_negatives()) else {}
        return {"counts": self.counts(), "fingerprint": self.fingerprint(), **exported}

    def fingerprint(self) -> str:
        negatives: Any = self._other_pairs("negatives")
        if (listed := self.listed_negatives("test")) is not None:
            negatives = [listed if self.ranks_each_row() else self.given_negatives()]
        return fingerprint(self.train, *map(pair_matrix, self[1:]), *negatives)

    def exported_negatives(self) -> str | None:
        """A hash of them. Like all negatives that a run has drawn, they are no part of the fingerprint."""
        return next((fingerprint(self.test, own) for own in self._other_pairs("exported negatives")), None)

    def _other_pairs(self, *kinds: str) -> list[csr_array]:
        others = getattr(self.train, "other_pairs", {})  # RecBole's own datasets have none
        return [pair_matrix(self.train, others[kind]) for kind in kinds if kind in others]


def describe_split(options: Options) -> str:
    if options.is_presplit:
        return "given split"
    split: Any = options.eval_args["split"]
    [(method, parts)], order = split.items(), "by time" if options.splits_by_time else "at random"
    if method == "LS":
        return f"leave one out {order}"
    shares = ":".join(map(str, parts))
    if method == "TS":
        return f"{shares} split with one test date for all users and each user's validation {order}"
    return f"{shares} split of {'all rows' if options.splits_globally else 'each user'} {order}"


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
