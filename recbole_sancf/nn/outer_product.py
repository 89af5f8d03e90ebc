"""2x2 convolutions of stride 2 over the outer product of two vectors."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from recbole_sancf.nn.tower import Dense
from recbole_sancf.ops import Backend


class OuterProductConvolutions(nn.Module):
    """With the cells in Z order, each 2x2 patch of every level lies side by side in memory.

    A convolution is then a dense layer on a reshaped view. Its inputs are (row, column, channel).
    """

    cells: Tensor

    def __init__(self, size: int, depth: int, channels: int, backend: Backend) -> None:
        super().__init__()
        depth = min(depth, max(size - 1, 1).bit_length())  # a map of one cell cannot shrink
        self.padding = -size % 2**depth
        side = (size + self.padding) >> depth
        self.layers = nn.ModuleList(
            Dense(4 * (channels if k else 1), channels, backend) for k in range(depth)
        )
        self.out_features = side * side * channels

        rows, columns = torch.arange(side).repeat_interleave(side), torch.arange(side).repeat(side)
        for _ in range(depth):
            rows = (2 * rows[:, None] + torch.tensor([0, 0, 1, 1])).flatten()
            columns = (2 * columns[:, None] + torch.tensor([0, 1, 0, 1])).flatten()
        self.register_buffer("cells", rows * (size + self.padding) + columns, persistent=False)

    def forward(self, user: Tensor, item: Tensor) -> Tensor:
        if self.padding:
            user, item = (functional.pad(vector, (0, self.padding)) for vector in (user, item))
        state = (user[:, :, None] * item[:, None, :]).flatten(1).gather(1, self.cells.expand(len(user), -1))
        state = state.view(-1, 1)
        for layer in self.layers:
            state = layer(state.view(-1, 4 * state.shape[1]))
        return state.view(len(user), self.out_features)
