"""Dense products, computed in the way that is fastest on a CPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor
from torch.nn import functional

_HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
    "AVX"
)


_ONEDNN_TYPES = [torch.float32] if _HAS_ONEDNN else []
if _HAS_ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported():
    _ONEDNN_TYPES.append(torch.bfloat16)


_packed: ContextVar[dict[Tensor, Tensor] | None] = ContextVar("packed", default=None)


@contextmanager
def constant_weights() -> Iterator[None]:
    """No parameter changes within the block, so oneDNN lays each out once, and not for each product."""
    outer = _packed.get()
    token = _packed.set({} if outer is None else outer)
    try:
        with torch.no_grad():
            yield
    finally:
        _packed.reset(token)


def derived_weight(source: Tensor, derive: Callable[[], Tensor]) -> Tensor:
    """Within `constant_weights`, it is computed once, and then laid out like any parameter."""
    if (packed := _packed.get()) is None:
        return derive()
    if source not in packed:
        packed[source] = torch.nn.Parameter(derive(), requires_grad=False)
    return packed[source]


def autocast(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Mixed precision does not reach a hand-written backward pass by itself."""
    device = tensors[0].device.type
    if not torch.is_autocast_enabled(device):
        return tensors
    return tuple(tensor.to(torch.get_autocast_dtype(device)) for tensor in tensors)


def keep_freed_memory() -> None:
    """glibc keeps freed memory only up to twice the largest block that it has seen freed.

    Without this one, it hands the hidden states back to the system after each step, and faults them in again.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """`x @ weight.T + bias`, then ReLU on request. Autograd cannot see through it."""
    if x.is_cpu and x.dtype in _ONEDNN_TYPES and x.numel():
        if (packed := _packed.get()) is not None and isinstance(weight, torch.nn.Parameter):
            if weight not in packed:
                packed[weight] = torch.ops.mkldnn._reorder_linear_weight(weight, len(x))
            weight = packed[weight]
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "relu" if relu else "none", [], "")
    y = functional.linear(x, weight, bias)
    return y.relu_() if relu else y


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
