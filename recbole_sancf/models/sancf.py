"""Self-Attentive Neural Collaborative Filtering (arXiv 1806.06446, withdrawn by its authors)."""

from torch import Tensor

from recbole_sancf.models.mlp import MLP


class SANCF(MLP):
    """An MLP on [p; q] whose output layer also sees a self-attentive summary of all hidden layers.

    `ops/sancf/reference.py` has the equations.
    """

    attends = True
    replayable = True

    def score(self, user: Tensor, item: Tensor) -> Tensor:
        return self.hidden(self.features(user, item), attentive_output=self.output)
