"""Every fast path and every private call into torch. Models reach them through a `Backend`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from recbole_sancf.ops import dense, spmm
from recbole_sancf.ops.sancf import fused, reference


class Backend(NamedTuple):
    """The functions of `sancf.reference`, and the product with a graph's adjacency matrix."""

    name: str
    dense: Callable[..., Tensor]
    hidden_states: Callable[..., Tensor]
    attention: Callable[[Tensor], Tensor]
    score: Callable[..., Tensor]
    product_with: Callable[[Tensor], Callable[[Tensor], Tensor]]


REFERENCE = Backend(
    "reference",
    *(reference.dense, reference.hidden_states, reference.attention, reference.score),
    partial(partial, torch.sparse.mm),
)
FUSED = Backend(
    "fused", dense.dense, fused.hidden_states, fused.attention, fused.score, spmm.SymmetricProduct
)


def choose_backend(name: str | None) -> Backend:
    """`auto` takes the fused backend, unless this torch lacks one of the private ops that it calls."""
    if name == "reference" or not dense.has_private_ops():
        return REFERENCE
    dense.keep_freed_memory()
    return FUSED


def version_of(value: object) -> int | None:
    """How often a tensor has been changed in place."""
    return getattr(value, "_version", None)
