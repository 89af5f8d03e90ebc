"""The functions of `reference` as two autograd nodes with hand-written backward passes.

B is the batch, L the depth and W the width. Matrices of L x L have the batch as their last axis, where a
CPU's vector units can work along it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from recbole_sancf.ops.dense import autocast, gram, is_for_blas, linear
from recbole_sancf.ops.sancf.reference import Layers

# Smaller attention weights change no digit of a score, but breed denormal numbers, on which a CPU is slow.
_NEGLIGIBLE = 1e-20


def hidden_states(x: Tensor, layers: Layers, dropout: float, extra_row: Tensor | None = None) -> Tensor:
    """(B, L, W). An `extra_row` becomes row L + 1 of each pair, which saves a concatenation later."""
    weights, biases = zip(*layers, strict=True)
    if not torch.is_grad_enabled():
        layers = list(zip(autocast(*weights), autocast(*biases), strict=True))
        [x] = autocast(x)
        if is_for_blas(x) and not dropout:
            return _forward_by_layer(x, layers, extra_row)
        return _forward(x, layers, dropout, extra_row)
    # Stacked, the later layers need one cast, and one batched product for their gradients.
    width = len(biases[0])
    later = torch.stack(weights[1:]) if len(weights) > 1 else x.new_empty(0, width, width)
    return _HiddenStates.apply(dropout, extra_row, *autocast(x, weights[0], later, torch.stack(biases)))


def attention(states: Tensor) -> Tensor:
    return _softmax(gram(states).permute(1, 2, 0)).permute(2, 0, 1)


def score(x: Tensor, layers: Layers, dropout: float, weight: Tensor, bias: Tensor) -> Tensor:
    summary_weight, last_weight = weight.view(2, -1)
    rows = hidden_states(x, layers, dropout, extra_row=summary_weight)
    with torch.autocast(x.device.type, enabled=False):
        return _AttentiveScore.apply(rows, last_weight) + bias


def _forward(x: Tensor, layers: Layers, dropout: float, extra_row: Tensor | None) -> Tensor:
    states = x.new_empty(len(x), len(layers) + (extra_row is not None), len(layers[0][1]))
    rows = states.unbind(dim=1)
    for row, (weight, bias) in zip(rows, layers, strict=False):
        x = linear(x, weight, bias, relu=True)
        row.copy_(functional.dropout(x, dropout, inplace=True) if dropout else x)
    if extra_row is not None:
        rows[-1].copy_(extra_row)
    return states


def _forward_by_layer(x: Tensor, layers: Layers, extra_row: Tensor | None) -> Tensor:
    """Stored as (L, B, W), so that BLAS writes each layer in place. oneDNN takes no output to write to."""
    states = x.new_empty(len(layers) + (extra_row is not None), len(x), len(layers[0][1]))
    for state, (weight, bias) in zip(states, layers, strict=False):
        x = torch.addmm(bias, x, weight.T, out=state).relu_()
    if extra_row is not None:
        states[-1] = extra_row
    return states.transpose(0, 1)


def _softmax(affinity: Tensor) -> Tensor:
    affinity.diagonal().zero_()  # zero, not -inf: a layer still attends to itself
    return functional.threshold(affinity.softmax(dim=1), _NEGLIGIBLE, 0)


def _contiguous(view: Tensor, dtype: torch.dtype) -> Tensor:
    return view.new_empty(view.shape, dtype=dtype).copy_(view)


class _HiddenStates(torch.autograd.Function):
    """With z_k = W_k h_(k-1) + b_k, the backward pass goes down the layers:

    dz_k = (dh_k + W_(k+1)^T dz_(k+1)) where h_k > 0,   dW_k = dz_k^T h_(k-1),   db_k = sum of dz_k over B.
    """

    @staticmethod
    def forward(ctx: Any, dropout: float, extra_row: Tensor | None, *inputs: Tensor) -> Tensor:
        x, first, later, biases = inputs
        states = _forward(x, list(zip([first, *later], biases, strict=True)), dropout, extra_row)
        ctx.save_for_backward(x, states, first, later)
        ctx.dropout = dropout
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        x, states, first, later = ctx.saved_tensors
        transposed = [first.T, *later.mT]
        depth, rows, grad_rows = len(transposed), states.unbind(dim=1), grad_states.unbind(dim=1)
        grad_z = states.new_empty(depth, *rows[0].shape)  # (L, B, W)
        grad = torch.zeros_like(rows[0])
        for k, own in reversed(list(enumerate(grad_z))):
            # A unit is zero wherever ReLU or dropout cut it, so one mask serves both.
            torch.ops.aten.threshold_backward.grad_input(grad.add_(grad_rows[k]), rows[k], 0, grad_input=own)
            if ctx.dropout:
                own /= 1 - ctx.dropout
            grad = linear(own, transposed[k])
        inputs = states[:, : depth - 1].transpose(0, 1)
        grad_later = grad_z[1:].mT @ (inputs.contiguous() if inputs.dtype == torch.bfloat16 else inputs)
        grad_extra_row = grad_rows[-1].sum(0) if len(rows) > depth else None
        return None, grad_extra_row, grad, grad_z[0].T @ x, grad_later, grad_z.sum(dim=1)


class _AttentiveScore(torch.autograd.Function):
    """Takes the rows (B, L + 1, W): the states h_j, and then w_s, the output weights of the summary h_s.

    With the values v_j = w_s . h_j, w_s . h_s = sum_j (sum_i A_ij) v_j. So the rows' Gram matrix G
    holds all that is needed: the affinities, and v as its last row. Under mixed precision only G is rounded.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, last_weight: Tensor) -> Tensor:
        products = _contiguous(gram(rows).permute(1, 2, 0), last_weight.dtype)  # (L + 1, L + 1, B)
        weights, values = _softmax(products[:-1, :-1]), products[-1, :-1]
        importance, last_state = weights.sum(dim=0), rows[:, -2].to(last_weight.dtype)
        ctx.save_for_backward(rows, last_weight, last_state, weights, values, importance)
        return (importance * values).sum(dim=0) + last_state @ last_weight

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        rows, last_weight, last_state, weights, values, importance = ctx.saved_tensors
        # Through the softmax: ds_ij = A_ij (v_j - sum_k A_ik v_k), times the score's gradient.
        grad_affinity = weights * (grad * values)
        grad_affinity.addcmul_(weights, grad_affinity.sum(dim=1, keepdim=True), value=-1)
        # Through G = R R^T: dR = (dG + dG^T) R. The diagonal of G is unused.
        symmetric = grad.new_empty(rows.shape[1], rows.shape[1], len(rows))
        torch.add(grad_affinity, grad_affinity.transpose(0, 1), out=symmetric[:-1, :-1])
        symmetric[-1, :-1] = symmetric[:-1, -1] = grad * importance
        symmetric.diagonal().zero_()
        grad_rows = _contiguous(symmetric.permute(2, 0, 1), rows.dtype) @ rows
        grad_rows[:, -2] += grad[:, None] * last_weight
        return grad_rows, grad @ last_state
