"""Self-Attentive Neural Collaborative Filtering (arXiv 1806.06446, withdrawn by its authors)."""

from torch import Tensor

from recbole_sancf.models.mlp import MLP
from recbole_sancf.nn.attention import AttentiveOutput


class SANCF(MLP):
    """An MLP on [p; q] whose output layer also sees a self-attentive summary of all hidden layers."""

    attends = True
    output: AttentiveOutput
    output_layer = AttentiveOutput

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.output(self.hidden(self.features(user, item), last_row=self.output.summary_weight))
