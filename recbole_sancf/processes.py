"""Worker processes that never outlive the process that started them."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import loky
import psutil
import torch
from tqdm import tqdm

_IDLE_SECONDS = 300
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def core_count() -> int:
    """Within the limits of a container or a cluster's allocation."""
    return loky.cpu_count(only_physical_cores=True)


def threads_from_environment() -> int | None:
    """OpenMP takes a list, whose first number is for the outermost level."""
    first = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(first), core_count()) or None if first.isdecimal() else None


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def new_process(threads: int) -> loky.ProcessPoolExecutor:
    """loky's, since they need no `__main__` guard in a script, and can be given classes from a notebook."""
    multiprocessing.current_process().daemon = False  # as a Dask worker is, which forbids it children
    # loky replaces a worker whose heap has grown, between two jobs. That loses nothing.
    warnings.filterwarnings("ignore", "A worker was restarted", module="loky")
    limits = dict.fromkeys(_THREAD_LIMITS, str(threads))
    return loky.ProcessPoolExecutor(
        1, timeout=_IDLE_SECONDS, initializer=_follow, initargs=(os.getpid(),), env=limits
    )


def _follow(parent: int) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    tqdm.set_lock(threading.RLock())  # its own would be left behind, with a warning, by a killed process
    threading.Thread(target=exit_with_parent, daemon=True).start()
