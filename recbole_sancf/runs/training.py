"""One run, from options to a finished folder."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from recbole_sancf.bridge.config import FRAME, RunConfig
from recbole_sancf.bridge.values import config_paths
from recbole_sancf.data.loading import Data, describe_change, has_changed, read_data, stored_data
from recbole_sancf.errors import RunError
from recbole_sancf.files import StrPath
from recbole_sancf.folder import RunFolder, read_tensors, save_tensors
from recbole_sancf.runs import results
from recbole_sancf.runs.log import run_log
from recbole_sancf.runs.parallel import assist, leading
from recbole_sancf.runs.reopening import reopened_config
from recbole_sancf.runs.run import Run
from recbole_sancf.tables.writing import write_table
from recbole_sancf.training.protocols import new_trainer
from recbole_sancf.training.trainers import RecordingTrainer, describe

logger = logging.getLogger(__name__)


def train(
    model: str | type | None = None,
    dataset: StrPath | pd.DataFrame | None = None,
    *,
    config_files: StrPath | Iterable[StrPath] | None = None,
    resume: StrPath | bool | None = None,
    **options: Any,
) -> Run:
    """Train and test a model. The keywords are the options of the command; `sys.argv` is not read."""
    frame = dataset if isinstance(dataset, pd.DataFrame) else None
    named = {"model": model, "dataset": dataset if frame is None else FRAME}
    options = {key: value for key, value in named.items() if value is not None} | options
    files = config_paths(config_files)

    resume = {"True": True, "False": False}.get(str(resume), resume)  # as the command line spells them
    folder = (
        None if resume in (None, False) else RunFolder(_resumed_path(resume, options.pop("output_dir", None)))
    )
    # A job script can give its options and --resume from the first start on.
    is_reopened = folder is not None and (folder.config_file.exists() or not ("dataset" in options or files))
    config = reopened_config(folder, options, files) if folder and is_reopened else RunConfig(options, files)
    folder = folder or RunFolder.for_new_run(config)
    run = Run(folder.path, {"model": model} if isinstance(model, type) else {})
    if is_reopened and folder.result_file.exists():
        _unchanged_record(config, folder, frame)
    elif config["group_offset"]:
        path, result = assist(config)
        run = Run(path, {})
        run.result = result  # the folder may be on the leader's machine alone
    else:
        with folder.locked() if is_reopened else folder.created(config.options):
            finish(config, folder, frame)
    return run


def finish(config: RunConfig, folder: RunFolder, frame: pd.DataFrame | None = None) -> None:
    """Takes a run from whatever its folder holds to its result."""
    with continued(config, folder, frame) as trainer, leading(config, trainer):
        trainer.train_to_end()
        start = perf_counter()
        test_result = trainer.test()
        test_seconds = perf_counter() - start
        logger.info(f"{'test':>9}  {describe(test_result)}  (weights of epoch {trainer.best_epoch})")
        table = results.per_user_table(config, trainer.splits.test, trainer.collected)
        write_table([table], folder.per_user_file)
        folder.save_result(results.summary(config, trainer, test_result, test_seconds))


@contextmanager
def continued(
    config: RunConfig, folder: RunFolder, frame: pd.DataFrame | None = None
) -> Iterator[RecordingTrainer]:
    """The run's trainer, as far as its folder has come, with the log open."""
    try:
        with run_log(folder.log_file, config["state"] or "info"):
            logger.info(f"protocol  {results.describe_protocol(config)}")
            if preset := results.describe_preset(config):
                logger.info(f"preset    {preset}")
            for remark in config.remarks():
                logger.warning(remark)
            logger.info(f"folder    {folder.path}")
            config["checkpoint_dir"] = str(folder.path)
            yield _trainer(config, folder, _data(config, folder, frame))
    except KeyboardInterrupt as interruption:
        interruption.add_note(f"continue with --resume={folder.path}")
        raise
    except (RunError, OSError) as error:
        if folder.checkpoint_file.exists():
            error.add_note(f"the last good checkpoint is kept in {folder.path}")
        raise


def _data(config: RunConfig, folder: RunFolder, frame: pd.DataFrame | None) -> Data:
    if folder.data_file.exists() or folder.checkpoint_file.exists():
        data = stored_data(config, _unchanged_record(config, folder, frame), folder.atomic_dir)
    else:
        if frame is None and config.reads_frame:
            raise RunError(
                "the dataset was a DataFrame, and no copy of it is kept here: give it as dataset again"
            )
        data = read_data(config, frame, folder.atomic_dir)
        save_tensors(folder.data_file, data.record())
    log_data(config, data)
    return data


def _unchanged_record(config: RunConfig, folder: RunFolder, frame: pd.DataFrame | None) -> dict[str, Any]:
    record = read_tensors(folder.data_file)
    if has_changed(config, record, frame):
        raise RunError(f"{describe_change(record)}: restore it, or start a new run")
    return record


def log_data(config: RunConfig, data: Data) -> None:
    counts, about, test = data.splits.counts(), config.given.about_dataset, data.splits.test
    logger.info(f"source    {data.name}")
    cold = counts.pop("cold_users")
    sizes = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    logger.info(f"data      {sizes}" + (f", {cold:,} cold users" if cold else ""))
    if paper := about.get("paper"):
        sizes = ", ".join(f"{paper[name]:,} {name}" for name in ("users", "items", "train"))
        logger.info(f"paper     {sizes} (Table 1, {paper['title']})")
    if "note" in about:
        logger.info(f"note      {about['note']}")
    if config.holds_out_validation and counts["valid"]:
        logger.info("note      one training row of each user is held out, to choose the epoch")
    tested = test.inter_feat[test.uid_field].unique().numpy()
    if scored_cold := data.splits.is_cold()[tested].sum():
        logger.warning(f"{scored_cold:,} test users have no training row, and are scored untrained")
    if untested := counts["users"] - len(tested) - (cold - scored_cold):
        logger.warning(f"{untested:,} users have no test row, and are not evaluated")


def _trainer(config: RunConfig, folder: RunFolder, data: Data) -> RecordingTrainer:
    checkpoint = read_tensors(folder.checkpoint_file) if folder.checkpoint_file.exists() else None
    trainer = new_trainer(config, data, folder)
    size = results.count_parameters(trainer.model)
    processes = f", in {config.world_size} processes" if config.world_size > 1 else ""
    logger.info(f"model     {config['model']}, {size:,} parameters, on {config['device']}{processes}")
    if checkpoint:
        trainer.restore(checkpoint)
        logger.info(f"resumed   after epoch {trainer.start_epoch}")
    return trainer


def _resumed_path(resume: StrPath | bool | None, output_dir: StrPath | None) -> Path:
    path = output_dir if isinstance(resume, bool) else resume
    if not path or (output_dir and Path(output_dir).resolve() != Path(path).resolve()):
        raise RunError("resume needs the one folder of the run, as in --resume=runs/a")
    return Path(path)
