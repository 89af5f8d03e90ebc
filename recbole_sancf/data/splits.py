"""The train, validation and test rows of a run."""

import hashlib
import json
from typing import NamedTuple

import numpy as np
import scipy.sparse
from recbole.data.dataset import Dataset


class Splits(NamedTuple):
    train: Dataset
    valid: Dataset
    test: Dataset

    def ids(self) -> dict[str, list[str]]:
        """The user's own ids, in the order of the model's rows. Row 0 is padding."""
        fields = {"users": self.train.uid_field, "items": self.train.iid_field}
        return {name: self.train.field2id_token[field].tolist() for name, field in fields.items()}

    def counts(self) -> dict[str, int]:
        sizes = {name: len(part) for name, part in self._asdict().items()}
        return {"users": self.train.user_num - 1, "items": self.train.item_num - 1, **sizes}

    def known_pairs(self) -> scipy.sparse.csr_array:
        """Every item that each user has, in any part or in a row that `val_interval` dropped."""
        known = sum(map(pair_matrix, self[1:]), pair_matrix(self.train))
        if (filtered := getattr(self.train, "filtered_pairs", None)) is not None:
            known += scipy.sparse.csr_array((np.ones(filtered.shape[1], bool), filtered.numpy()), known.shape)
        return known

    def fingerprint(self) -> str:
        """A hash of which pairs lie in which part."""
        digest = hashlib.sha256(json.dumps(self.ids()).encode())
        for matrix in map(pair_matrix, self):
            for array in (matrix.indptr, matrix.indices):
                digest.update(array.astype("<i8").tobytes())
        return digest.hexdigest()


def pair_matrix(part: Dataset) -> scipy.sparse.csr_array:
    """A users x items matrix that is True at each pair of the part."""
    pairs = tuple(part.inter_feat[field].numpy() for field in (part.uid_field, part.iid_field))
    return scipy.sparse.csr_array((np.ones(len(part), bool), pairs), shape=(part.user_num, part.item_num))
