"""Every fast path and every private call into torch. Models reach them through a `Backend`."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from recbole_sancf.errors import RunError
from recbole_sancf.ops import dense, softmax, spmm
from recbole_sancf.ops.card import give_up
from recbole_sancf.ops.sancf import fused, reference

# What a pickle names to build a tensor.
TENSOR_BUILDERS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (torch._utils, torch.serialization)
    for name in ("_rebuild_tensor_v2", "_rebuild_parameter", "_rebuild_sparse_tensor", "_get_layout")
    if hasattr(module, name)
}


class Backend(NamedTuple):
    """The functions of `sancf.reference`, and those that the baselines need."""

    name: str
    dense: Callable[..., Tensor]
    hidden_states: Callable[..., Tensor]
    attention: Callable[[Tensor], Tensor]
    score: Callable[..., Tensor]
    product_with: Callable[[Tensor], Callable[..., Tensor]]
    log_normaliser: Callable[[Tensor, Tensor], Tensor]
    products: Callable[[Tensor, Tensor], Tensor]  # of all rows of one with all of the other


REFERENCE = Backend(
    "reference",
    *(reference.dense, reference.hidden_states, reference.attention, reference.score),
    *(spmm.PlainProduct, softmax.plain, functional.linear),
)
FUSED = Backend(
    "fused",
    *(dense.dense, fused.hidden_states, fused.attention, fused.score),
    *(spmm.BagProduct, softmax.chunked, dense.products),
)
CUDA = REFERENCE._replace(name="cuda", product_with=spmm.CsrProduct)


def choose_backend(
    name: str | None, device: torch.device, stack: tuple[int, int, int] | None = None
) -> Backend:
    """The fastest that works here. A `stack` of layers is given by its inputs, its width and its depth."""
    if name == "reference":
        return REFERENCE
    if device.type == "cuda":
        return _with_kernels(device, stack, insists=name == "cuda") if stack else CUDA
    if name == "cuda":
        reason = "use_gpu or gpu_id rules it out" if torch.cuda.is_available() else "torch finds none"
        raise RunError(f"backend=cuda needs a GPU, and {reason}")
    if not dense.has_private_ops():
        return REFERENCE
    dense.keep_freed_memory()
    return FUSED


@cache
def _with_kernels(device: torch.device, stack: tuple[int, int, int], insists: bool) -> Backend:
    try:
        from recbole_sancf.ops.sancf import check, cuda

        check.check_kernels(device, *stack)
    except Exception as error:  # Triton or its C compiler may be missing, and the card too old for it
        give_up("the Triton kernels", error, insists)
        return REFERENCE
    return CUDA._replace(hidden_states=cuda.hidden_states, score=cuda.score)


def version_of(value: object) -> int | None:
    """How often a tensor has been changed in place."""
    return getattr(value, "_version", None)
