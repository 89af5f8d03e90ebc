"""A table that is trained as it is, and evaluated by its moving average."""

from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization


def keep_average(table: nn.Embedding, steps: float) -> None:
    register_parametrization(table, "weight", _Average(table.weight, share=min(1.0, 1 / steps)))


class _Average(nn.Module):
    """A hook on the weight's gradient moves it in each backward pass, so it works under any training loop."""

    average: Tensor

    def __init__(self, weight: Tensor, share: float) -> None:
        super().__init__()
        self.register_buffer("average", weight.detach().clone())
        self.share, self.followed = share, 0

    def forward(self, weight: Tensor) -> Tensor:
        # deepcopy makes a new weight, without the hook.
        if self.followed != id(weight) and weight.requires_grad:
            self.followed = id(weight)
            weight.register_post_accumulate_grad_hook(self._follow)
        return weight if self.training else self.average

    def _follow(self, weight: Tensor) -> None:
        self.average.lerp_(weight.detach(), self.share)
