"""Errors that the user can act on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RunError(ValueError):
    """A run cannot start or go on. The command prints the message as one line, without a traceback."""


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
