"""Writes a file whole or not at all, and limits what an archive may unpack to."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import filelock

from recbole_sancf.errors import RunError, brief, cannot

StrPath = str | os.PathLike[str]

MAX_UNPACKED_BYTES = 50 * 10**9
PARTIAL_SUFFIX = ".partial"


def as_path(name: str, value: object) -> Path:
    """With ~ expanded. `Path.expanduser` would raise for a user that does not exist."""
    if not isinstance(value, str | os.PathLike):
        raise RunError(f"{name} must be a path, not {brief(value)}")
    return Path(os.path.expanduser(value))  # noqa: PTH111


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise cannot("write", path, error) from error
    finally:
        partial.unlink(missing_ok=True)


def take_lock(path: Path, refusal: str) -> filelock.BaseFileLock:
    """The system frees the lock when its process ends, however that happens."""
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise RunError(refusal) from error
    return lock


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def slug(name: str) -> str:
    """What is safe of a name as part of a file's."""
    return re.sub(r"\W+", "-", name, flags=re.ASCII).strip("-")[:40] or "x"


def check_unpacked_size(name: object, size: float, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_UNPACKED_BYTES):
        raise RunError(f"{name} unpacks to {size / 1e9:,.0f} GB, and the limit is {limit / 1e9:.0f} GB")
