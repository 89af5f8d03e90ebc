"""For `fast_first`: what a study will cost, and the order in which its rows then come."""

import logging
from statistics import median

from recbole_sancf.processes import using_threads
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.forecast import duration, seconds_of_a_run
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.plan import Row
from recbole_sancf.study.request import Settings

logger = logging.getLogger(__name__)


def stages(rows: list[Row], settings: Settings, datasets: Datasets) -> list[list[Row]]:
    """The fitted models, then also the faster half of the others, and then all."""
    trained = [row for row in rows if not row.options.is_fitted]
    with using_threads(settings.threads or 1):  # as in a worker. Threads also stall on a busy machine
        seconds = {row: _seconds(row, settings, datasets) for row in trained}
    for row in sorted(seconds, key=seconds.__getitem__):
        logger.info(f"cost      {row.name} on {row.dataset}: up to {duration(seconds[row])}")
    if not seconds:
        return [rows]
    logger.info(
        f"cost      up to {duration(sum(seconds.values()))} for one worker, and the fitted models. "
        "Early stopping, pruning and more workers shorten that"
    )
    chosen = [[row for row in rows if seconds.get(row, 0) <= most] for most in (0, median(seconds.values()))]
    return [*(stage for stage in chosen if 0 < len(stage) < len(rows)), rows]


def _seconds(row: Row, settings: Settings, datasets: Datasets) -> float:
    n_seeds = settings.seeds if isinstance(settings.seeds, int) else len(settings.seeds)
    with row.options.in_scratch() as options:
        try:
            trainer = protocol_of(options).trainer(datasets.load(row.dataset, options, row.frames))
            training, test = seconds_of_a_run(trainer)
        except Exception:  # the run itself will report it
            return 0.0
    search = min((settings.trials or 10**9) * training, 60 * (settings.minutes or 10**9))
    is_tuned = bool(settings.trials or settings.minutes)
    return is_tuned * search + n_seeds * (training * (2 if options.refit else 1) + test)
