"""The size of a GPU, and what happens when it is full or when a fast path fails on it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from recbole_sancf.errors import RunError

logger = logging.getLogger(__name__)
_FULL = ("CUDA out of memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")


def chunk_factor(device: torch.device) -> int:
    """How many chunks of a size that suits a CPU make one for this device: two for each GB of a card."""
    if device.type != "cuda":
        return 1
    return max(1, min(torch.cuda.get_device_properties(device).total_memory // 2**29, 128))


def runs_at_once(gpu: str) -> int:
    """Up to four runs share a card, with 8 GB for each. A study on an H200 gained nothing from more."""
    return max(1, min(torch.cuda.get_device_properties(int(gpu)).total_memory // (8 * 10**9), 4))


def give_up(fast_path: str, error: Exception, insists: bool) -> None:
    """One line in the log, or under `backend=cuda` an error."""
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    if insists:
        raise RunError(f"backend=cuda cannot use {fast_path}: {line}") from error
    logger.warning(f"running without {fast_path}, which is slower: {line}")


@contextmanager
def explaining_full_card() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not any(symptom in str(error) for symptom in _FULL):
            raise
        raise RunError(
            "the GPU is out of memory: lower train_batch_size, eval_batch_size or a study's workers, "
            "or choose another card with gpu_id"
        ) from error
