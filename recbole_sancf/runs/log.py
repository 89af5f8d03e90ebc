"""The log of one run, on the console and in its folder."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recbole.utils.logger import RemoveColorFilter


@contextmanager
def without_recbole_warnings() -> Iterator[None]:
    """RecBole's use of deprecated calls is nothing that its users can act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"recbole\.|thop\.")
        yield


@contextmanager
def run_log(path: Path, console_level: str) -> Iterator[None]:
    console, file = logging.StreamHandler(sys.stdout), logging.FileHandler(path, encoding="utf-8")
    console.setLevel(console_level.upper())
    file.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%Y-%m-%d %H:%M:%S"))
    ours, root = logging.getLogger("recbole_sancf"), logging.getLogger()

    with ExitStack() as undo, without_recbole_warnings():
        undo.callback(_close, file)
        undo.callback(ours.setLevel, ours.level)
        undo.callback(setattr, ours, "propagate", ours.propagate)
        ours.setLevel(logging.INFO)
        ours.propagate = False
        for handler in (console, file):
            handler.addFilter(RemoveColorFilter())
            # A closed pipe or a full disk must not flood stderr.
            handler.handleError = lambda record: None  # type: ignore[method-assign]
            for logger in (ours, root):  # RecBole logs its warnings to the root logger
                logger.addHandler(handler)
                undo.callback(logger.removeHandler, handler)
        yield


def _close(handler: logging.Handler) -> None:
    with suppress(OSError):
        handler.close()
