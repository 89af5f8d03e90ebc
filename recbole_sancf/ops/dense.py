"""Dense products. On a CPU with AVX-512 they go through oneDNN, which fuses the bias and the ReLU."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as malloc.h numbers them
# For each parameter, its form in oneDNN's layout, or the weight that is derived from it.
_weight_cache: ContextVar[dict[Tensor, Tensor] | None] = ContextVar("weight_cache", default=None)


@cache
def _onednn_types() -> list[torch.dtype]:
    """Without AVX-512, torch's own BLAS is the faster."""
    if not (torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"):
        return []
    return [torch.float32, *[torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()]


def is_for_blas(x: Tensor) -> bool:
    """Whether a CPU's BLAS multiplies it, and not oneDNN or a GPU."""
    return x.is_cpu and x.dtype not in _onednn_types()


def has_private_ops() -> bool:
    """Calls each once, since a new torch may rename them or change their arguments."""
    x = torch.ones(2, 2, dtype=torch.float32, device="cpu")
    try:
        with constant_weights():
            y = linear(x, torch.nn.Parameter(x), relu=True)
        relu_gradient = torch.ops.aten.threshold_backward
        relu_gradient.grad_input(relu_gradient(x, y, 0), y, 0, grad_input=x)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


@cache
def keep_freed_memory() -> None:
    """Otherwise glibc gives large tensors back to the system after each step, and the next faults them in."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in ((_MMAP_THRESHOLD, 2**25), (_TRIM_THRESHOLD, 2**29)):
            ctypes.CDLL(None).mallopt(setting, size)


@contextmanager
def constant_weights() -> Iterator[None]:
    """`torch.no_grad`, with the promise that no parameter changes. oneDNN then lays each out only once."""
    outer = _weight_cache.get()
    token = _weight_cache.set({} if outer is None else outer)
    try:
        with torch.no_grad():
            yield
    finally:
        _weight_cache.reset(token)


def cached_weight(source: Tensor, derive: Callable[[], Tensor]) -> Tensor:
    """`derive()`, which within `constant_weights` is computed once for each source."""
    if (known := _weight_cache.get()) is None:
        return derive()
    if source not in known:
        known[source] = torch.nn.Parameter(derive(), requires_grad=False)
    return known[source]


def autocast(*tensors: Tensor) -> tuple[Tensor, ...]:
    """`torch.autocast` does not reach a custom autograd function by itself."""
    device = tensors[0].device.type
    if not torch.is_autocast_enabled(device):
        return tensors
    return tuple(tensor.to(torch.get_autocast_dtype(device)) for tensor in tensors)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """`x @ weight.T + bias`, then ReLU on request. It has no derivative."""
    if x.is_cpu and x.dtype in _onednn_types() and x.numel():
        if (known := _weight_cache.get()) is not None and isinstance(weight, torch.nn.Parameter):
            if weight not in known:
                known[weight] = torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
            weight = known[weight]
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu" if relu else "none", [], "")
    y = functional.linear(x, weight, bias)
    return y.relu_() if relu else y


def products(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.T`"""
    return functional.linear(a, b) if torch.is_grad_enabled() or len(a) < 8 else linear(a, b)


def dense(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """ReLU(x @ weight.T + bias)."""
    inputs = autocast(x, weight, bias)
    return _Dense.apply(*inputs) if torch.is_grad_enabled() else linear(*inputs, relu=True)


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        y = linear(x, weight, bias, relu=True)
        ctx.save_for_backward(x, weight, y)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight, y = ctx.saved_tensors
        grad = torch.ops.aten.threshold_backward(grad, y, 0)
        return linear(grad, weight.T), weight_gradient(grad, x), grad.sum(0)


def weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """`grad.T @ x`. A CPU's BLAS is slow at that for the very many rows of a convolution."""
    if not x.is_cpu or x.dtype != torch.float32 or len(x) < 2048:
        return grad.T @ x
    return (x.T @ grad).T if x.shape[1] < 16 else linear(grad.T, x.T)


def gram(rows: Tensor) -> Tensor:
    """`rows @ rows.mT` for a batch of small matrices."""
    size = rows.shape[1]
    even = size - size % 16
    if not rows.is_cpu or rows.dtype == torch.bfloat16 or even in (0, size):
        return rows @ rows.mT
    # A CPU's BLAS is slow on the last few columns, so take those from the symmetry.
    products = rows.new_empty(len(rows), size, size)
    products[:, :, :even] = rows @ rows[:, :even].mT
    products[:, :even, even:] = products[:, even:, :even].mT
    products[:, even:, even:] = rows[:, even:] @ rows[:, even:].mT
    return products
