"""Products and inverses for the fitted models, a block at a time, so that a large matrix exists only once."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from scipy.linalg import lapack
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

_CELLS_AT_ONCE = 2**22
_MOST_DENSE_CELLS = 2**25
_SPARSE_COST = 50  # of one multiplication in scipy's sparse product, against one in a dense row


def blocks(height: int, width: int) -> Iterator[slice]:
    step = 1 + _CELLS_AT_ONCE // width
    return (slice(start, min(start + step, height)) for start in range(0, height, step))


def times_dense(matrix: csr_array, dense: Tensor) -> Tensor:
    """`matrix @ dense` on all cores, where scipy takes one."""
    columns, starts, weights = map(torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data))
    return functional.embedding_bag(
        columns, dense.contiguous(), starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


def multiplier(right: csr_array) -> Callable[[csr_array], Tensor]:
    """Maps `left` to `left @ right`, as a dense tensor. A small, full `right` is faster held dense."""
    if right.shape[0] * right.shape[1] <= min(_MOST_DENSE_CELLS, _SPARSE_COST * right.nnz):
        return partial(times_dense, dense=torch.from_numpy(right.toarray()))
    return partial(_times_sparse, right=right)


def _times_sparse(matrix: csr_array, right: csr_array) -> Tensor:
    return torch.from_numpy((matrix @ right).toarray())


def through_users(history: csr_array, first: csr_array, second: csr_array) -> Tensor:
    """`history @ first @ second.T`, where both are items x users."""
    neighbours = (history @ first).T.tocsr().toarray()
    return times_dense(second, torch.from_numpy(neighbours)).T


def inverse_gram(matrix: csr_array, ridge: float) -> Tensor:
    """(X X^T + ridge I)^-1, by a Cholesky factorisation in place."""
    n, overlaps = matrix.shape[0], multiplier(matrix.T.tocsr())
    gram = np.zeros((n, n), np.float32)
    for rows in blocks(n, n):
        gram[rows] = overlaps(matrix[rows]).numpy()
    gram[np.diag_indices(n)] += ridge
    # LAPACK reads by columns, so its upper triangle is the lower one of `gram`.
    factor, failed_at = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
    if failed_at:
        raise np.linalg.LinAlgError("the matrix is singular in float32")
    inverse = torch.from_numpy(lapack.spotri(factor, overwrite_c=True)[0].T)
    for rows in blocks(n, n):
        corner = inverse[rows, rows].tril()
        inverse[rows, rows] = corner + corner.tril(-1).T
        inverse[rows, rows.stop :] = inverse[rows.stop :, rows].T
    return inverse


def largest_of_rows(n: int, k: int, rows_at: Callable[[slice], Tensor]) -> dict[str, Tensor]:
    """The `columns` and `values` (n, k) of each row's k largest cells off the diagonal of an n x n matrix."""
    k = min(k, n)
    columns, values = np.empty((n, k), np.int32), np.empty((n, k), np.float32)
    for rows in blocks(n, n):
        dense = rows_at(rows).numpy()
        np.fill_diagonal(dense[:, rows], 0)
        columns[rows] = np.argpartition(-dense, k - 1, axis=1)[:, :k]
        values[rows] = np.take_along_axis(dense, columns[rows], axis=1)
    return {"columns": torch.from_numpy(columns), "values": torch.from_numpy(values)}


def from_rows(columns: Tensor, values: Tensor) -> csr_array:
    """The matrix that `largest_of_rows` describes."""
    n, k = columns.shape
    matrix = csr_array(
        (values.flatten().numpy(), columns.flatten().numpy(), np.arange(n + 1, dtype=np.int32) * k),
        (n, n),
        copy=True,
    )
    matrix.eliminate_zeros()
    return matrix
