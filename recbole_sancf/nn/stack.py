"""A stack of equally wide ReLU layers that returns the output of every layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from recbole_sancf.nn.linear import autocast, linear


class LayerStack(nn.Module):
    """Maps (batch, in_features) to the hidden states (batch, depth, width)."""

    def __init__(self, in_features: int, width: int, depth: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width if k else in_features, width) for k in range(depth))
        self.dropout = dropout

    def forward(self, x: Tensor, last_row: Tensor | None = None) -> Tensor:
        """`last_row` is put behind each pair's states, which is free here and would cost a copy later."""
        weights: list[Any] = [layer.weight for layer in self.layers]
        biases: list[Any] = [layer.bias for layer in self.layers]
        dropout = self.dropout if self.training else 0.0
        if not torch.is_grad_enabled():
            return _states(autocast(x)[0], autocast(*weights), autocast(*biases), dropout, last_row)
        # Stacked, the layers need one cast and one product for their gradients, in place of many.
        later = (
            torch.stack(weights[1:]) if len(weights) > 1 else x.new_empty(0, len(biases[0]), len(biases[0]))
        )
        return _Stack.apply(dropout, last_row, *autocast(x, weights[0], later, torch.stack(biases)))


def _states(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], dropout: float, last_row: Tensor | None
) -> Tensor:
    states = x.new_empty(len(x), len(weights) + (last_row is not None), len(biases[0]))
    rows = states.unbind(dim=1)
    for row, weight, bias in zip(rows, weights, biases, strict=False):
        x = linear(x, weight, bias, relu=True)
        row.copy_(functional.dropout(x, dropout, inplace=True) if dropout else x)
    if last_row is not None:
        rows[-1].copy_(last_row)
    return states


class LastLayerOutput(nn.Linear):
    """The score w . h_L + b of hidden states (batch, depth, width)."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 1)

    def forward(self, states: Tensor) -> Tensor:
        return super().forward(states[:, -1]).squeeze(-1)


class _Stack(torch.autograd.Function):
    """All layers as one autograd node, because oneDNN's fused product has no derivative of its own."""

    @staticmethod
    def forward(
        ctx: Any,
        dropout: float,
        last_row: Tensor | None,
        x: Tensor,
        first: Tensor,
        later: Tensor,
        biases: Tensor,
    ) -> Tensor:
        states = _states(x, [first, *later], biases.unbind(), dropout, last_row)
        ctx.save_for_backward(x, states, first, later)
        ctx.dropout = dropout
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        x, states, first, later = ctx.saved_tensors
        transposed = [first.T, *later.mT]
        depth, rows, grad_rows = len(transposed), states.unbind(dim=1), grad_states.unbind(dim=1)
        before_relu = states.new_empty(depth, *rows[0].shape)  # the gradient there
        grad = torch.zeros_like(rows[0])
        for k, own in reversed(list(enumerate(before_relu))):
            # A unit is zero wherever ReLU or dropout cut it, so one mask serves both.
            torch.ops.aten.threshold_backward.grad_input(grad.add_(grad_rows[k]), rows[k], 0, grad_input=own)
            if ctx.dropout:
                own /= 1 - ctx.dropout
            grad = linear(own, transposed[k])
        inputs = states[:, : depth - 1].transpose(0, 1)
        grad_weights = before_relu[1:].mT @ (
            inputs.contiguous() if inputs.dtype == torch.bfloat16 else inputs
        )
        grad_last_row = grad_rows[-1].sum(0) if len(rows) > depth else None
        return None, grad_last_row, grad, before_relu[0].T @ x, grad_weights, before_relu.sum(dim=1)
