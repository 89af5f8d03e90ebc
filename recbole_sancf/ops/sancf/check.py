"""Holds the Triton kernels against the reference, on the user's own card."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from recbole_sancf.ops.sancf import cuda, reference


@torch.inference_mode(False)
def check_kernels(device: torch.device, in_features: int, width: int, depth: int) -> None:
    """Compiles them for these layers. Raises if that fails, or if a score or a gradient differs."""
    if width > cuda.MAX_WIDTH:
        return
    for pairs, layers in ((50, min(depth, cuda.MAX_DEPTH)), (cuda.MANY_PAIRS, 2)):
        inputs = [tensor.to(device) for tensor in _example(pairs, in_features, width, layers)]
        exact = _score_and_gradients(reference.score, [tensor.double() for tensor in inputs])
        for ours, theirs in zip(_score_and_gradients(cuda.score, inputs), exact, strict=True):
            if not (ours - theirs).norm() <= 1e-4 * theirs.norm():
                raise ArithmeticError("their results differ from the reference's")


def _example(pairs: int, in_features: int, width: int, depth: int) -> list[Tensor]:
    """The biases outweigh the rest, so that no rounding can tip a ReLU and with it a gradient."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float32) / shape[-1] ** 0.5

    tensors = [draw(pairs, in_features), draw(1, 2 * width), draw(1)]
    for k in range(depth):
        tensors += [0.1 * draw(width, width if k else in_features), draw(width).sign() / width**0.5]
    return tensors


@torch.enable_grad()
def _score_and_gradients(score: Callable[..., Tensor], inputs: list[Tensor]) -> list[Tensor]:
    x, weight, bias, *hidden = leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    scores = score(x, list(zip(hidden[::2], hidden[1::2], strict=True)), 0.0, weight, bias)
    with warnings.catch_warnings(action="ignore"):  # torch remarks on its thread's first use of cuBLAS
        return [scores.detach(), *torch.autograd.grad(scores, leaves, torch.linspace(0, 1, len(x)).to(x))]
