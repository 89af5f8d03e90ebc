"""Errors that the user can act on."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_OF_THE_SYSTEM = {
    code: problem
    for problem, codes in {
        "it does not exist: check the path": [errno.ENOENT],
        "it is a folder: name a file": [errno.EISDIR],
        "a file stands where a folder is needed: choose another path": [errno.ENOTDIR, errno.EEXIST],
        "you have no permission: change that, or choose another path": [
            errno.EACCES,
            errno.EPERM,
            errno.EROFS,
        ],
        "the disk is full: free some space": [errno.ENOSPC, errno.EDQUOT],
        "its name is too long: choose a shorter one": [errno.ENAMETOOLONG],
        "its links form a loop: choose another path": [errno.ELOOP],
    }.items()
    for code in codes
}


class RunError(ValueError):
    """A run cannot start or go on. The command prints the message as one line, without a traceback."""


def cannot(action: str, path: object, error: OSError) -> RunError:
    """For a file that the operating system refuses."""
    problem = _OF_THE_SYSTEM.get(error.errno or 0) or f"the system reports {error.strerror or error}"
    return RunError(f"cannot {action} {path}: {problem}")


@contextmanager
def explaining_system() -> Iterator[None]:
    """For public calls, which may meet a file that the operating system refuses at any depth."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        explained = cannot("use", error.filename or "a file", error)
        explained.__notes__ = getattr(error, "__notes__", [])
        raise explained from error


def brief(value: object) -> str:
    """A value for a message. It may be a whole table."""
    text = repr(value[:70] if isinstance(value, str) else value)
    return text if len(text) < 80 and "\n" not in text else f"this {type(value).__name__}"


@contextmanager
def prefixed(subject: object) -> Iterator[None]:
    """Says what an error in the block is about, unless the subject is empty."""
    try:
        yield
    except RunError as error:
        raise RunError(f"{subject}: {error}" if subject else str(error)) from error


@contextmanager
def needing(package: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise RunError(f'this needs a package that is not installed: pip install "{package}"') from error


def missing(needer: str, error: ModuleNotFoundError) -> RunError:
    module = str(error.name).partition(".")[0]
    package = {"faiss": "faiss-cpu", "sklearn": "scikit-learn"}.get(module, module)
    return RunError(f"{needer} needs a package that is not installed: pip install {package}")


def unknown(kind: str, name: object, known: Iterable[str]) -> RunError:
    return RunError(f"unknown {kind} {name!r}; {nearest(name, known)}")


def nearest(name: object, known: Iterable[str]) -> str:
    spellings = {spelling.lower(): spelling for spelling in known}
    [match] = get_close_matches(str(name).lower(), spellings, n=1, cutoff=0)
    return f"the nearest is {spellings[match]!r}"
