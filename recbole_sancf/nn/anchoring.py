"""Layers that start as the dot product p . q, and are held near it."""

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from recbole_sancf.ops.dense import cached_weight


def anchor_to_dot_product(layers: list[nn.Linear], freedom: float) -> None:
    """For ReLU layers of width 2d on [p; q; p * q], and an output layer whose inputs end with their last.

    The first layer splits p * q by sign, the next ones pass that on, and the output layer adds it up.
    """
    first, *later, output = layers
    for layer in layers:
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
    size = first.out_features // 2
    by_sign = torch.cat([torch.eye(size), -torch.eye(size)])
    first.weight.data[:, -size:] = by_sign
    for layer in later:
        nn.init.eye_(layer.weight)
    output.weight.data[0, -2 * size :] = by_sign.sum(dim=1)
    for layer in layers:
        for name in ("weight", "bias"):
            # The layers' changes add up, so they share the freedom.
            register_parametrization(layer, name, _Anchor(getattr(layer, name), freedom / len(layers)))


class _Anchor(nn.Module):
    """start + scale * change. Any optimiser then moves a weight slowly, and L2 pulls it back to its start."""

    start: Tensor

    def __init__(self, start: Tensor, scale: float) -> None:
        super().__init__()
        self.register_buffer("start", start.detach().clone(), persistent=False)
        self.scale = scale

    def forward(self, change: Tensor) -> Tensor:
        return cached_weight(change, lambda: self.start.add(change, alpha=self.scale))

    def right_inverse(self, weight: Tensor) -> Tensor:
        return (weight - self.start) / self.scale
