"""ReLU layers of any widths, of which only the last one's output is wanted."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_sancf.ops import Backend


class Dense(nn.Linear):
    """A linear layer and its ReLU."""

    def __init__(self, in_features: int, out_features: int, backend: Backend) -> None:
        super().__init__(in_features, out_features)
        self.backend = backend

    def forward(self, x: Tensor) -> Tensor:
        return self.backend.dense(x, self.weight, self.bias)


def halving(width: int, count: int) -> list[int]:
    return [max(width >> k, 1) for k in range(count)]


class Tower(nn.Module):
    """Hidden layers on [p; q]. The first is as wide as its input, and each later one half as wide."""

    def __init__(self, embedding_size: int, depth: int, dropout: float, backend: Backend) -> None:
        super().__init__()
        widths = [2 * embedding_size, *halving(2 * embedding_size, depth)]
        self.layers = nn.ModuleList(Dense(*sizes, backend) for sizes in pairwise(widths))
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
