"""The equally wide ReLU layers of MLP and SA-NCF."""

from typing import Any

from torch import Tensor, nn

from recbole_sancf.ops import Backend


class LayerStack(nn.Module):
    """Maps (batch, in_features) to the hidden states of all layers (batch, depth, width)."""

    def __init__(self, in_features: int, width: int, depth: int, dropout: float, backend: Backend) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(nn.Linear(width if k else in_features, width) for k in range(depth))
        self.dropout, self.backend = dropout, backend

    def forward(self, x: Tensor, attentive_output: nn.Linear | None = None) -> Tensor:
        """Given SA-NCF's output layer, returns the scores instead. A backend may fuse the two."""
        layers = [(layer.weight, layer.bias) for layer in self.layers]
        dropout = self.dropout if self.training else 0.0
        if attentive_output is None:
            return self.backend.hidden_states(x, layers, dropout)
        return self.backend.score(x, layers, dropout, attentive_output.weight, attentive_output.bias)
