"""ReLU layers of any widths, of which only the last one's output is wanted."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from recbole_sancf.nn.linear import autocast, linear, weight_gradient


class Dense(nn.Linear):
    """A linear layer and its ReLU, fused."""

    def forward(self, x: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return _Dense.apply(*autocast(x, self.weight, self.bias))
        return linear(*autocast(x, self.weight, self.bias), relu=True)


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


def halving(width: int, count: int) -> list[int]:
    return [max(width >> k, 1) for k in range(count)]


class Tower(nn.Module):
    """Hidden layers on [p; q]. The first is as wide as its input, and each later one half as wide."""

    def __init__(self, embedding_size: int, depth: int, dropout: float) -> None:
        super().__init__()
        widths = [2 * embedding_size, *halving(2 * embedding_size, depth)]
        self.layers = nn.ModuleList(Dense(*sizes) for sizes in pairwise(widths))
        self.dropout, self.out_features = dropout, widths[-1]

    def forward(self, user: Tensor, item: Tensor) -> Tensor:
        return self._above_first(self.layers[0](torch.cat([user, item], dim=1)))

    def grid(self, users: Tensor, items: Tensor) -> Tensor:
        """The output (users, items, width) for every pair. The first layer sees each embedding once."""
        first: Any = self.layers[0]
        of_user, of_item = first.weight.chunk(2, dim=1)
        sums = functional.linear(users, of_user, first.bias)[:, None] + functional.linear(items, of_item)
        return self._above_first(sums.flatten(0, 1).relu_()).view(len(users), len(items), -1)

    def _above_first(self, state: Tensor) -> Tensor:
        for number, layer in enumerate(self.layers):
            state = functional.dropout(layer(state) if number else state, self.dropout, self.training)
        return state
