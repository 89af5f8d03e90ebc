"""The normaliser of a softmax over dot products: log(sum over j of exp(a_i . b_j)), for each row i."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_sancf.ops.dense import linear

_CELLS_AT_ONCE = 2**19


def plain(a: Tensor, b: Tensor) -> Tensor:
    return (a @ b.T).logsumexp(dim=1)


def chunked(a: Tensor, b: Tensor) -> Tensor:
    """For a CPU: each chunk stays in its cache, and the products are oneDNN's."""
    return plain(a, b) if torch.is_autocast_enabled("cpu") else _Normaliser.apply(a, b)


class _Normaliser(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.step, ctx.shares, totals = 1 + _CELLS_AT_ONCE // len(b), [], []
        for rows in a.split(ctx.step):
            ctx.shares.append((products := linear(rows, b)).softmax(dim=1))
            totals.append(products.amax(dim=1) - ctx.shares[-1].amax(dim=1).log())
        ctx.save_for_backward(a, b)
        return torch.cat(totals)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        grad_a, grad_b, columns = [], b.new_zeros(b.T.shape), b.T.contiguous()
        for shares, rows in zip(ctx.shares, (grad[:, None] * a).split(ctx.step), strict=True):
            grad_a.append(linear(shares, columns))
            grad_b += linear(rows.T, shares.T)
        return grad[:, None] * torch.cat(grad_a), grad_b.T
