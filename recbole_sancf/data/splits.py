"""The train, validation and test rows of a run."""

from typing import NamedTuple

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
        return {"users": self.train.user_num - 1, "items": self.train.item_num - 1, **sizes}

    def known_pairs(self) -> csr_array:
        """Every item that each user has, in any part or in a row that `val_interval` dropped."""
        return sum([*map(pair_matrix, self[1:]), *self._other_pairs("filtered")], pair_matrix(self.train))

    def given_negatives(self) -> csr_array | None:
        return next(iter(self._other_pairs("negatives")), None)

    def fingerprint(self) -> str:
        return fingerprint(self.train, *map(pair_matrix, self[1:]), *self._other_pairs("negatives"))

    def _other_pairs(self, kind: str) -> list[csr_array]:
        others = getattr(self.train, "other_pairs", {})  # RecBole's own datasets have none
        return [pair_matrix(self.train, others[kind])] if kind in others else []
