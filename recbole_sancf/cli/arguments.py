"""Splits a command line into options, whose values stay text."""

from collections.abc import Sequence
from typing import Any

from recbole_sancf.errors import RunError

_SHORT_FLAGS = {"-m": "--model", "-d": "--dataset"}  # as in RecBole's run_recbole.py


def parse_options(arguments: Sequence[str]) -> dict[str, Any]:
    """Reads `--key=value`, `--key value`, and `--key` alone as True. Later wins."""
    words = [_SHORT_FLAGS.get(word, word) for word in arguments]
    options: dict[str, Any] = {}
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            raise RunError(f"unexpected argument {word!r}: options are written --key=value")
        key, equals, value = word[2:].partition("=")
        values = [value] if equals else []
        while words and not words[0].startswith("--") and (not values or key == "config_files"):
            values.append(words.pop(0))
        if key == "config_files":
            options[key] = options.get(key, []) + values
        else:
            options.pop(key, None)  # order matters between a dict and its dotted keys
            options[key] = values[0] if values else True
    return options
