"""Refuses work that cannot fit, before the system kills the process for it."""

from contextlib import suppress
from pathlib import Path

import psutil

from recbole_sancf.errors import RunError


def require_memory(needed: float, what: str, advice: str) -> None:
    if needed > (free := _free_bytes()):
        raise RunError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB are free: {advice}"
        )


def _free_bytes() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, where there is one
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text("ascii")))
    return free
