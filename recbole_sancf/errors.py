"""Errors that the user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class RunError(ValueError):
    """A run cannot start or go on. The command prints the message as one line, without a traceback."""


def unknown(kind: str, name: object, known: Iterable[str]) -> RunError:
    """An error that names what was not found and suggests the nearest known name."""
    spellings = {spelling.lower(): spelling for spelling in known}
    nearest = get_close_matches(str(name).lower(), spellings, n=1, cutoff=0)
    hint = f"; did you mean {spellings[nearest[0]]!r}?" if nearest else ""
    return RunError(f"unknown {kind} {name!r}{hint}")
