"""Equations 1 to 5 of the paper, in plain torch. Equation 6 is the BPR loss of `nn.losses`.

Each row of a batch is one user-item pair, and no equation mixes rows.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

Layers = Sequence[tuple[Tensor, Tensor]]  # the weight W and the bias b of each hidden layer


def dense(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.relu(functional.linear(x, weight, bias))


def hidden_states(x: Tensor, layers: Layers, dropout: float) -> Tensor:
    """(1) h_k = ReLU(W_k h_(k-1) + b_k) with h_0 = x, as (batch, depth, width)."""
    states = []
    for weight, bias in layers:
        x = functional.dropout(dense(x, weight, bias), dropout)
        states.append(x)
    return torch.stack(states, dim=1)


def attention(states: Tensor) -> Tensor:
    """(2) s_ij = h_i . h_j with s_ii = 0, and A_ij = softmax_j(s_ij), as (batch, depth, depth)."""
    affinity = states @ states.mT
    return torch.softmax(affinity * (1 - torch.eye(states.shape[1], device=states.device)), dim=2)


def score(x: Tensor, layers: Layers, dropout: float, weight: Tensor, bias: Tensor) -> Tensor:
    """The scores (batch,) of the inputs x = [p; q]. `weight` and `bias` are the output layer's."""
    states = hidden_states(x, layers, dropout)
    attended = attention(states) @ states  # (3) sum_j A_ij h_j for each layer i
    summary = attended.sum(dim=1)  # (4) h_s
    return functional.linear(torch.cat([summary, states[:, -1]], dim=1), weight, bias).squeeze(1)  # (5)
