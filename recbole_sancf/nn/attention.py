"""Self-attention across the layers of one user-item pair."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from recbole_sancf.nn.linear import gram, linear

# Smaller weights change no digit of a score, but breed denormal numbers, on which a CPU crawls.
_NEGLIGIBLE = 1e-20


def layer_attention(states: Tensor) -> Tensor:
    """The attention matrices A (batch, depth, depth) of hidden states (batch, depth, width)."""
    affinity = gram(states)
    affinity.diagonal(dim1=1, dim2=2).zero_()  # zero, not -inf: a layer still attends to itself
    # The matrix is symmetric, and torch's softmax is faster down short columns than along short rows.
    attention = affinity.softmax(dim=1)
    return functional.threshold(attention, _NEGLIGIBLE, 0).mT


class AttentiveOutput(nn.Linear):
    """The score w . [h_s; h_L] + b of hidden states (batch, depth, width), where h_s = sum_ij A_ij h_j."""

    def __init__(self, width: int) -> None:
        super().__init__(2 * width, 1)

    def forward(self, states: Tensor) -> Tensor:
        # Always in full precision: rounded scores would tie.
        with torch.autocast(states.device.type, enabled=False):
            return _AttentiveScore.apply(states.to(self.weight.dtype), self.weight.view(2, -1)) + self.bias


class _AttentiveScore(torch.autograd.Function):
    """Uses w_s . h_s = sum_j (sum_i A_ij) (w_s . h_j), so h_s and its gradient are never formed."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, weights: Tensor) -> Tensor:
        attention = layer_attention(states)
        values, last_values = linear(states, weights).unbind(dim=2)
        importance = attention.sum(dim=1)
        ctx.save_for_backward(states, weights, attention, values, importance)
        return (importance * values).sum(dim=1) + last_values[:, -1]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        states, (summary_weight, last_weight), attention, values, importance = ctx.saved_tensors
        grad_attention = (grad[:, None] * values)[:, None, :]  # the same in every row
        grad_affinity = attention * grad_attention
        grad_affinity.addcmul_(attention, grad_affinity.sum(dim=2, keepdim=True), value=-1)
        grad_affinity.diagonal(dim1=1, dim2=2).zero_()
        grad_values = grad[:, None] * importance

        grad_states = (grad_affinity + grad_affinity.mT) @ states
        grad_states.addcmul_(grad_values[:, :, None], summary_weight)
        grad_states[:, -1].addr_(grad, last_weight)
        return grad_states, torch.stack([grad_values.flatten() @ states.flatten(0, 1), grad @ states[:, -1]])
