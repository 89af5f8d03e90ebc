"""Splits a command line into options, whose values stay text."""

from collections.abc import Sequence
from typing import Any

_SHORT_FLAGS = {"-m": "--model", "-d": "--dataset"}  # as in RecBole's run_recbole.py


def parse_options(arguments: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The words that are no option, and `--key=value`, `--key value` or `--key` alone as True. Later wins."""
    words = [_SHORT_FLAGS.get(word, word) for word in arguments]
    others: list[str] = []
    options: dict[str, Any] = {}
    while words:
        word = words.pop(0)
        if not word.startswith("--"):
            others.append(word)
            continue
        key, equals, value = word[2:].partition("=")
        values = [value] if equals else []
        while words and not words[0].startswith("--") and (not values or key == "config_files"):
            values.append(words.pop(0))
        if key == "config_files":
            options[key] = options.get(key, []) + values
        else:
            options.pop(key, None)  # order matters between a dict and its dotted keys
            options[key] = values[0] if values else True
    return others, options
