"""A dataset's user-item pairs as a matrix, as a graph, and as a hash."""

import hashlib
import json

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset
from scipy.sparse import csr_array
from torch import Tensor


def ids_of(part: Dataset) -> dict[str, list[str]]:
    """The user's own ids, in the order of the model's rows. Row 0 is padding."""
    fields = {"users": part.uid_field, "items": part.iid_field}
    return {name: part.field2id_token[field].tolist() for name, field in fields.items()}


def indices_of(dataset: Dataset, pairs: pd.DataFrame) -> Tensor:
    """The model's rows (2, n) for those pairs of ids that it has."""
    fields = (dataset.uid_field, dataset.iid_field)
    rows = np.array(
        [pairs[field].astype(object).map(dataset.field2token_id[field]) for field in fields], float
    )
    return torch.tensor(rows[:, ~np.isnan(rows).any(axis=0)].astype(np.int64))


def pairs_of(part: Dataset) -> Tensor:
    """The user and the item (2, rows) of each row."""
    return torch.stack([part.inter_feat[part.uid_field], part.inter_feat[part.iid_field]])


def pair_matrix(part: Dataset, pairs: Tensor | None = None) -> csr_array:
    """A users x items matrix that is True at each pair of the part, or at the given pairs (2, n)."""
    users, items = (pairs_of(part) if pairs is None else pairs).int().numpy()
    return csr_array((np.ones(len(users), bool), (users, items)), (part.user_num, part.item_num))


def normalised_adjacency(train: Dataset) -> Tensor:
    """Of the graph of users and then items, with 1 / sqrt(degree x degree) on each edge."""
    users, items = pair_matrix(train).nonzero()
    edges = torch.from_numpy(np.stack([users, items + train.user_num])).long()
    edges, n_nodes = torch.cat([edges, edges.flip(0)], dim=1), train.user_num + train.item_num
    weights = torch.bincount(edges[0])[edges].prod(dim=0).rsqrt()
    with torch.sparse.check_sparse_tensor_invariants():
        return torch.sparse_coo_tensor(edges, weights, (n_nodes, n_nodes)).coalesce()


def in_order_of_users(part: Dataset) -> np.ndarray:
    """The users and items (2, rows) of the part."""
    pairs = pairs_of(part).numpy()
    return pairs[:, np.argsort(pairs[0], kind="stable")]


def fingerprint(part: Dataset, *others: csr_array) -> str:
    """A hash of the ids, of the part's pairs, and of any other pairs."""
    digest = hashlib.sha256(json.dumps(ids_of(part)).encode())
    for matrix in (pair_matrix(part), *others):
        for array in (matrix.indptr, matrix.indices):
            digest.update(array.astype("<i8").tobytes())
    return digest.hexdigest()
