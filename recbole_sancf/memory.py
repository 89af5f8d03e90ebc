"""How much memory a run may take, and how much it took."""

import ctypes
import platform
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
import torch

from recbole_sancf.errors import RunError

_SECONDS_BETWEEN_SAMPLES = 0.05


def require_memory(needed: float, what: str, advice: str) -> None:
    """Refuses work that cannot fit, before the system kills the process for it."""
    if needed > (free := _free_bytes()):
        raise RunError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB are free: {advice}"
        )


def _free_bytes() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, where there is one
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text("ascii")))
    return free


class PeakMemory:
    """Of this process, which a thread samples. The system's own peak includes a worker's earlier runs."""

    def __init__(self, device: torch.device) -> None:
        self.device, self._host, self._done = device, 0, threading.Event()

    def __enter__(self) -> Self:
        if self.device.type == "cuda" and torch.cuda.is_initialized():
            torch.cuda.reset_peak_memory_stats(self.device)
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)  # what earlier runs have freed
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def _watch(self) -> None:
        while not self._done.wait(_SECONDS_BETWEEN_SAMPLES):
            self._sample()

    def _sample(self) -> None:
        self._host = max(self._host, psutil.Process().memory_info().rss)

    def bytes(self) -> dict[str, int]:
        self._sample()
        on_card = {"gpu": torch.cuda.max_memory_allocated(self.device)} if self.device.type == "cuda" else {}
        return {"host": self._host} | on_card
