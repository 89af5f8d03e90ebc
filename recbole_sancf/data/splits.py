"""The train, validation and test rows of a run."""

from typing import NamedTuple

import numpy as np
from recbole.data.dataset import Dataset
from scipy.sparse import csr_array

from recbole_sancf.pairs import fingerprint, ids_of, pair_matrix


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
        return {
            "users": self.train.user_num - 1,
            "items": self.train.item_num - 1,
            **sizes,
            "cold_users": cold,
        }

    def is_cold(self) -> np.ndarray:
        """For each user, whether they have no training row."""
        return np.bincount(self.train.inter_feat[self.train.uid_field], minlength=self.train.user_num) == 0

    def known_pairs(self) -> csr_array:
        """Every item that each user has, in any part or in a row that is no positive."""
        others = self._other_pairs("filtered", "cold validation", "cold test")
        return sum([*map(pair_matrix, self[1:]), *others], pair_matrix(self.train))

    def given_negatives(self) -> csr_array | None:
        return next(iter(self._other_pairs("negatives")), None)

    def fingerprint(self) -> str:
        return fingerprint(self.train, *map(pair_matrix, self[1:]), *self._other_pairs("negatives"))

    def _other_pairs(self, *kinds: str) -> list[csr_array]:
        others = getattr(self.train, "other_pairs", {})  # RecBole's own datasets have none
        return [pair_matrix(self.train, others[kind]) for kind in kinds if kind in others]
