"""One run, from options to a finished folder."""

import logging
import os
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.repairs import quiet_trainers
from recbole_sancf.training import results
from recbole_sancf.training.folder import RunFolder
from recbole_sancf.training.log import run_log
from recbole_sancf.training.protocols import Setup, set_up
from recbole_sancf.training.trainers import describe

logger = logging.getLogger(__name__)
StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """A finished run: its folder, and the contents of its `result.json`."""

    path: Path
    result: dict[str, Any]

    @property
    def test_result(self) -> dict[str, float]:
        return self.result["test_result"]


def train(
    model: str | type | None = None,
    dataset: str | None = None,
    *,
    config_files: StrPath | Iterable[StrPath] | None = None,
    **options: Any,
) -> Run:
    """Train and test a model. The keywords are the options of the command; `sys.argv` is not read."""
    named = {key: value for key, value in {"model": model, "dataset": dataset}.items() if value is not None}
    config = RunConfig(named | options, _paths(config_files))
    folder = RunFolder(config)
    config["checkpoint_dir"] = str(folder.path)
    with closing(folder), run_log(config["state"] or "info") as write_log_to:
        logger.info(f"protocol  {results.describe_protocol(config)}")
        if unused := ", ".join(config.given.unused):
            logger.warning(f"this run does not use {unused} from the config files")
        setup = set_up(config)
        size = results.count_parameters(setup.model)
        logger.info(f"model     {config['model']}, {size:,} parameters, on {config['device']}")
        folder.create(config.options)
        write_log_to(folder.log_file)
        logger.info(f"folder    {folder.path}")
        return Run(folder.path, _fit_and_test(config, setup, folder))


def _fit_and_test(config: RunConfig, setup: Setup, folder: RunFolder) -> dict[str, Any]:
    progress = bool(config["show_progress"]) and sys.stderr.isatty()
    with quiet_trainers(folder.tensorboard_dir):
        trainer = setup.trainer_class(config, setup.model, setup.splits, folder)
        trainer.fit(setup.train_data, setup.valid_data, verbose=False, show_progress=progress)
        start = perf_counter()
        test_result = trainer.evaluate(setup.test_data, show_progress=progress)
        test_seconds = perf_counter() - start
    logger.info(f"{'test':>9}  {describe(test_result)}  (weights of epoch {trainer.best_epoch})")

    folder.save_per_user(results.per_user_table(config, setup.splits.test, trainer.collected))
    result = results.summary(config, trainer, test_result, test_seconds)
    folder.save_result(result)
    return result


def _paths(config_files: StrPath | Iterable[StrPath] | None) -> list[StrPath]:
    """RecBole separates the names with spaces, but one name may hold a space too."""
    if isinstance(config_files, str | os.PathLike):
        return [config_files] if Path(config_files).exists() else list(str(config_files).split())
    return [path for item in config_files or () for path in _paths(item)]
