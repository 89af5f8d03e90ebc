"""A stack of equally wide ReLU layers that returns the output of every layer."""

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

    def forward(self, x: Tensor) -> Tensor:
        tensors: list[Any] = [x, *(tensor for layer in self.layers for tensor in (layer.weight, layer.bias))]
        return _Stack.apply(self.dropout if self.training else 0.0, *autocast(*tensors))


class LastLayerOutput(nn.Linear):
    """The score w . h_L + b of hidden states (batch, depth, width)."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 1)

    def forward(self, states: Tensor) -> Tensor:
        return super().forward(states[:, -1]).squeeze(-1)


class _Stack(torch.autograd.Function):
    """All layers as one autograd node, because oneDNN's fused product has no derivative of its own."""

    @staticmethod
    def forward(ctx: Any, dropout: float, x: Tensor, *parameters: Tensor) -> Tensor:
        weights, biases = parameters[0::2], parameters[1::2]
        states = x.new_empty(len(x), len(weights), len(biases[0]))
        state = x
        for k, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            state = linear(state, weight, bias, relu=True)
            states[:, k] = functional.dropout(state, dropout, inplace=True) if dropout else state
        ctx.save_for_backward(x, states, *weights)
        ctx.dropout = dropout
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        x, states, *weights = ctx.saved_tensors
        inputs = [x, *states.unbind(dim=1)]
        grads: list[Tensor] = []
        grad = torch.zeros_like(inputs[-1])
        for k in reversed(range(len(weights))):
            # A unit is zero wherever ReLU or dropout cut it, so one mask serves both.
            grad = torch.ops.aten.threshold_backward(grad.add_(grad_states[:, k]), inputs[k + 1], 0)
            if ctx.dropout:
                grad /= 1 - ctx.dropout
            grads += [grad.sum(0), grad.T @ inputs[k]]
            grad = linear(grad, weights[k].T)
        return None, grad, *reversed(grads)
