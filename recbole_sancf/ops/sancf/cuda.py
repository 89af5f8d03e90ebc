"""The functions of `reference` on a GPU, as two autograd nodes that launch `kernels`. This needs Triton."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional
from triton import JITFunction, cdiv, next_power_of_2

from recbole_sancf.ops.sancf import kernels, reference
from recbole_sancf.ops.sancf.reference import Layers

MAX_WIDTH = 512  # wider layers take torch's own products
MAX_DEPTH = 64  # a pair's attention matrix has to fit a block's registers
MANY_PAIRS = 8192  # from here on, tall tiles still give every multiprocessor a block

# The tiles and launch settings that were fastest on an H200.
_FEW = {"ROWS": 16, "COLUMNS": 128, "SLAB": 64, "num_warps": 4, "num_stages": 3}
_MANY = {"ROWS": 64, "COLUMNS": 128, "SLAB": 32, "num_warps": 4, "num_stages": 3}
_BACKWARD = {"ROWS": 16, "COLUMNS": 128, "SLAB": 32, "num_warps": 8, "num_stages": 3}
_WEIGHTS = {"TILE": 32, "SLAB": 32, "num_warps": 4, "num_stages": 3}
_ATTENTION = {"SLAB": 32, "num_warps": 1, "num_stages": 1}


def hidden_states(x: Tensor, layers: Layers, dropout: float) -> Tensor:
    if not _covers(x, layers):
        return reference.hidden_states(x, layers, dropout)
    (first, *others), biases = zip(*layers, strict=True)
    later = torch.stack(others) if others else x.new_empty(0)
    with torch.cuda.device_of(x):  # Triton launches on the current card
        return _HiddenStates.apply(x.contiguous(), first.contiguous(), later, torch.stack(biases), dropout)


def score(x: Tensor, layers: Layers, dropout: float, weight: Tensor, bias: Tensor) -> Tensor:
    if not _covers(x, layers) or len(layers) > MAX_DEPTH:
        return reference.score(x, layers, dropout, weight, bias)
    with torch.cuda.device_of(x):
        return _AttentiveScore.apply(hidden_states(x, layers, dropout), weight.contiguous(), bias)


def _covers(x: Tensor, layers: Layers) -> bool:
    first = layers[0][0]
    is_reachable = x.is_cuda or not isinstance(kernels.layers, JITFunction)  # or TRITON_INTERPRET is set
    return is_reachable and x.dtype == first.dtype == torch.float32 and len(x) > 0 and len(first) <= MAX_WIDTH


def _precision() -> dict[str, str]:
    """Three TF32 products give float32's accuracy on the matrix units. Mixed precision takes one."""
    return {"PRECISION": "tf32" if torch.is_autocast_enabled("cuda") else "tf32x3"}


def _fitted(tiles: dict[str, int], size: int) -> dict[str, int]:
    """No wider than the layers need."""
    return tiles | {key: min(tiles[key], _padded(size)) for key in ("COLUMNS", "SLAB") if key in tiles}


def _padded(size: int) -> int:
    return max(16, next_power_of_2(size))


class _HiddenStates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, first: Tensor, later: Tensor, biases: Tensor, dropout: float) -> Tensor:
        (n, inputs), (depth, width) = x.shape, biases.shape
        states = x.new_empty(n, depth, width)
        kept = functional.dropout(torch.ones_like(states), dropout) if dropout else None
        ctx.sizes = {"n": n, "depth": depth, "INPUTS": inputs, "WIDTH": width} | _precision()
        tiles = _fitted(_MANY if n >= MANY_PAIRS else _FEW, width)
        kernels.layers[(cdiv(n, tiles["ROWS"]),)](x, first, later, biases, kept, states, **ctx.sizes, **tiles)
        ctx.scale = 1 / (1 - dropout)
        ctx.save_for_backward(x, first, later, states)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        x, first, later, states = ctx.saved_tensors
        n, depth, width = states.shape
        grad_x, grad_first, grad_later, grad_z = map(torch.empty_like, ctx.saved_tensors)
        tiles = _fitted(_BACKWARD, width)
        kernels.layers_backward[(cdiv(n, tiles["ROWS"]),)](
            grad_states.contiguous(), first, later, states, grad_z, grad_x, ctx.scale, **ctx.sizes, **tiles
        )
        grad_biases, tile = x.new_empty(depth, width), _WEIGHTS["TILE"]
        kernels.weight_gradients[depth, cdiv(width, tile), cdiv(max(first.shape), tile)](
            grad_z, x, states, grad_first, grad_later, grad_biases, **ctx.sizes, **_WEIGHTS
        )
        return grad_x, grad_first, grad_later, grad_biases, None


class _AttentiveScore(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        n, depth, width = states.shape
        ctx.sizes = {"depth": depth, "WIDTH": width, "LAYERS": _padded(depth)} | _precision()
        ctx.tiles, scores = _fitted(_ATTENTION, width), states.new_empty(n)
        kernels.score[(n,)](states, weight, bias, scores, **ctx.sizes, **ctx.tiles)
        ctx.save_for_backward(states, weight)
        return scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states, weight = ctx.saved_tensors
        grad_states, shares = torch.empty_like(states), states.new_empty(len(states), *weight.shape)
        kernels.score_backward[(len(states),)](
            grad.contiguous(), states, weight, grad_states, shares, **ctx.sizes, **ctx.tiles
        )
        return grad_states, shares.sum(dim=0), grad.sum(dim=0, keepdim=True)
