"""A dataset's user-item pairs as a matrix, and as a hash."""

import hashlib
import json

import numpy as np
from recbole.data.dataset import Dataset
from scipy.sparse import csr_array
from torch import Tensor


def ids_of(part: Dataset) -> dict[str, list[str]]:
    """The user's own ids, in the order of the model's rows. Row 0 is padding."""
    fields = {"users": part.uid_field, "items": part.iid_field}
    return {name: part.field2id_token[field].tolist() for name, field in fields.items()}


def pair_matrix(part: Dataset, pairs: Tensor | None = None) -> csr_array:
    """A users x items matrix that is True at each pair of the part, or at the given pairs (2, n)."""
    users, items = (
        (part.inter_feat[part.uid_field], part.inter_feat[part.iid_field]) if pairs is None else pairs
    )
    shape = (part.user_num, part.item_num)
    return csr_array((np.ones(len(users), bool), (users.numpy(), items.numpy())), shape)


def fingerprint(part: Dataset, *others: csr_array) -> str:
    """A hash of the ids, of the part's pairs, and of any other pairs."""
    digest = hashlib.sha256(json.dumps(ids_of(part)).encode())
    for matrix in (pair_matrix(part), *others):
        for array in (matrix.indptr, matrix.indices):
            digest.update(array.astype("<i8").tobytes())
    return digest.hexdigest()
