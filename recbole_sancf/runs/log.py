"""The log of one run, on the console and in its folder."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recbole.utils.logger import RemoveColorFilter

from recbole_sancf.data.snapshot import Data
from recbole_sancf.options.schema import Options
from recbole_sancf.protocols import protocol_of

logger = logging.getLogger(__name__)


@contextmanager
def without_recbole_warnings() -> Iterator[None]:
    """RecBole's use of deprecated calls is nothing that its users can act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"recbole\.|thop\.")
        yield


@contextmanager
def run_log(path: Path, console_level: str | None) -> Iterator[None]:
    console, file = logging.StreamHandler(sys.stdout), logging.FileHandler(path, encoding="utf-8")
    console.setLevel((console_level or "info").upper())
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
            for source in (ours, root):  # RecBole logs its warnings to the root logger
                source.addHandler(handler)
                undo.callback(source.removeHandler, handler)
        yield


def log_data(options: Options, data: Data) -> None:
    protocol = protocol_of(options)
    about = protocol.about_dataset
    logger.info(f"protocol  {protocol.describe(data.splits)}")
    counts, test = data.splits.counts(), data.splits.test
    logger.info(f"source    {data.name}")
    cold = counts.pop("cold_users")
    sizes = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    logger.info(f"data      {sizes}" + (f", {cold:,} cold users" if cold else ""))
    if paper := about.get("paper"):
        sizes = ", ".join(f"{paper[name]:,} {name}" for name in ("users", "items", "train"))
        logger.info(f"paper     {sizes} (Table 1, {paper['title']})")
    if "note" in about:
        logger.info(f"note      {about['note']}")
    if options.holds_out_validation and counts["valid"]:
        logger.info("note      one training row of each user is held out, to choose the epoch")
    if options.refit == "all":
        return
    tested = test.inter_feat[test.uid_field].unique().numpy()
    if scored_cold := data.splits.is_cold()[tested].sum():
        logger.warning(f"{scored_cold:,} test users have no training row, and are scored untrained")
    if untested := counts["users"] - len(tested) - (cold - scored_cold):
        logger.warning(f"{untested:,} users have no test row, and are not evaluated")


def _close(handler: logging.Handler) -> None:
    with suppress(OSError):
        handler.close()
