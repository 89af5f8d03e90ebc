"""Losses of the scores of positives (n,) and of their negatives (k, n). Each is a mean."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

Loss = Callable[[Tensor, Tensor], Tensor]


def losses(margin: float, n_items: int) -> dict[str, Loss]:
    return {
        "BPR": _bpr,
        "log": _log,
        "squared": _squared,
        "hinge": partial(_hinge, margin),
        "softmax": _softmax,
        "rank_hinge": partial(_rank_hinge, margin, n_items),
    }


def _bpr(positive: Tensor, negatives: Tensor) -> Tensor:
    return -functional.logsigmoid(positive - negatives).mean()


def _log(positive: Tensor, negatives: Tensor) -> Tensor:
    return -functional.logsigmoid(_signed(positive, negatives)).mean()


def _squared(positive: Tensor, negatives: Tensor) -> Tensor:
    return torch.sigmoid(-_signed(positive, negatives)).square().mean()


def _signed(positive: Tensor, negatives: Tensor) -> Tensor:
    """The logit of each pair's true label."""
    return torch.cat([positive[None], -negatives])


def _hinge(margin: float, positive: Tensor, negatives: Tensor) -> Tensor:
    return (margin - positive + negatives).relu().mean()


def _softmax(positive: Tensor, negatives: Tensor) -> Tensor:
    return -torch.cat([positive[None], negatives]).log_softmax(dim=0)[0].mean()


def _rank_hinge(margin: float, n_items: int, positive: Tensor, negatives: Tensor) -> Tensor:
    violations = (margin - positive + negatives).relu()
    estimated_rank = n_items * (violations > 0).to(violations.dtype).mean(dim=0)
    return (violations.amax(dim=0) * estimated_rank.log1p()).mean()
