"""The log of one run, on the console and in its folder."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from logging.handlers import MemoryHandler
from pathlib import Path

from recbole.utils.logger import RemoveColorFilter


@contextmanager
def run_log(console_level: str) -> Iterator[Callable[[Path], None]]:
    """Yields a function that names the log file. Until it is called, the file's lines wait in memory."""
    console = logging.StreamHandler(sys.stdout)
    console.setLevel(console_level.upper())
    console.handleError = lambda record: None  # type: ignore[method-assign]  # a closed pipe must not flood stderr
    console.addFilter(RemoveColorFilter())
    waiting = MemoryHandler(capacity=1)
    ours, root = logging.getLogger("recbole_sancf"), logging.getLogger()

    with ExitStack() as undo, warnings.catch_warnings():
        # RecBole's use of deprecated calls is nothing that its users can act on.
        warnings.filterwarnings("ignore", module=r"recbole\.|thop\.")
        undo.callback(ours.setLevel, ours.level)
        undo.callback(setattr, ours, "propagate", ours.propagate)
        ours.setLevel(logging.INFO)
        ours.propagate = False
        for logger in (ours, root):  # RecBole logs its warnings to the root logger
            for handler in (console, waiting):
                logger.addHandler(handler)
                undo.callback(logger.removeHandler, handler)

        def write_to(path: Path) -> None:
            file = logging.FileHandler(path, encoding="utf-8")
            file.setFormatter(logging.Formatter("%(asctime)s  %(message)s", "%Y-%m-%d %H:%M:%S"))
            undo.callback(file.close)
            waiting.setTarget(file)

        yield write_to
