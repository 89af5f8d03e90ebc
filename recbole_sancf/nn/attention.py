"""Self-attention across the layers of one user-item pair.

Small matrices have the batch as their last axis here, where a CPU's vector units can work along it.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from recbole_sancf.nn.linear import gram

# Smaller weights change no digit of a score, but breed denormal numbers, on which a CPU crawls.
_NEGLIGIBLE = 1e-20


def layer_attention(states: Tensor) -> Tensor:
    """The attention matrices A (batch, depth, depth) of hidden states (batch, depth, width)."""
    return _attention(gram(states).permute(1, 2, 0)).permute(2, 0, 1)


def _attention(affinity: Tensor) -> Tensor:
    affinity.diagonal().zero_()  # zero, not -inf: a layer still attends to itself
    return functional.threshold(affinity.softmax(dim=1), _NEGLIGIBLE, 0)


def _laid_out(view: Tensor, dtype: torch.dtype) -> Tensor:
    return view.new_empty(view.shape, dtype=dtype).copy_(view)


class AttentiveOutput(nn.Linear):
    """The score w . [h_s; h_L] + b, where h_s = sum_ij A_ij h_j.

    It takes (batch, depth + 1, width): the hidden states, and then `summary_weight` as one more row.
    """

    def __init__(self, width: int) -> None:
        super().__init__(2 * width, 1)

    @property
    def summary_weight(self) -> Tensor:
        return self.weight.view(2, -1)[0]

    def forward(self, rows: Tensor) -> Tensor:
        with torch.autocast(rows.device.type, enabled=False):
            return _AttentiveScore.apply(rows, self.weight.view(2, -1)[1]) + self.bias


class _AttentiveScore(torch.autograd.Function):
    """Uses w_s . h_s = sum_j (sum_i A_ij) (w_s . h_j), so one product of the rows gives all that is needed.

    Under mixed precision only that product is rounded. Attention and score have the precision of the weights.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, last_weight: Tensor) -> Tensor:
        products = _laid_out(gram(rows).permute(1, 2, 0), last_weight.dtype)
        attention, values = _attention(products[:-1, :-1]), products[-1, :-1]
        importance, last_state = attention.sum(dim=0), rows[:, -2].to(last_weight.dtype)
        ctx.save_for_backward(rows, last_weight, last_state, attention, values, importance)
        return (importance * values).sum(dim=0) + last_state @ last_weight

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        rows, last_weight, last_state, attention, values, importance = ctx.saved_tensors
        grad_affinity = attention * (grad * values)
        grad_affinity.addcmul_(attention, grad_affinity.sum(dim=1, keepdim=True), value=-1)
        grad_products = grad.new_empty(rows.shape[1], rows.shape[1], len(rows))
        torch.add(grad_affinity, grad_affinity.transpose(0, 1), out=grad_products[:-1, :-1])
        grad_products[-1, :-1] = grad_products[:-1, -1] = grad * importance
        grad_products.diagonal().zero_()

        grad_rows = _laid_out(grad_products.permute(2, 0, 1), rows.dtype) @ rows
        grad_rows[:, -2] += grad[:, None] * last_weight
        return grad_rows, grad @ last_state
