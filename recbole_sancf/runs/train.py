"""One run, from options to a finished folder."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from recbole_sancf.data.snapshot import Data, Snapshot
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.metrics import describe
from recbole_sancf.files import StrPath
from recbole_sancf.folder import RunFolder, read_tensors, save_tensors
from recbole_sancf.ops import choose_backend
from recbole_sancf.ops.card import explaining_full_card
from recbole_sancf.options.parse import config_paths
from recbole_sancf.options.schema import FRAME, Options
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs import result
from recbole_sancf.runs.configure import configure, configure_from, reopen
from recbole_sancf.runs.launch import follow, leading
from recbole_sancf.runs.log import log_data, run_log
from recbole_sancf.runs.own_options import keys_read
from recbole_sancf.runs.run import Run
from recbole_sancf.training.trainer import ResumableTrainer
from recbole_sancf.writing import write_table

logger = logging.getLogger(__name__)


def train(
    model: str | type | None = None,
    dataset: StrPath | pd.DataFrame | None = None,
    *,
    config_files: StrPath | Iterable[StrPath] | None = None,
    resume: StrPath | bool | None = None,
    **options: Any,
) -> Run:
    """Train and test a model, and write a run folder. `sys.argv` is not read.

    Args:
        model: The name of one of our models or of RecBole's, or a class of your own. By default, SANCF.
        dataset: A name, a file or a DataFrame. By default, ml-100k.
        config_files: YAML files of options. Later files win, and keywords win over files.
        resume: A run folder to continue, or True for `output_dir`.
        options: Any other option of the command, such as `protocol`, `epochs` or `output_dir`.
    """
    frame = dataset if isinstance(dataset, pd.DataFrame) else None
    named = {"model": model, "dataset": dataset if frame is None else FRAME}
    flags: dict[str, Any] = {key: value for key, value in named.items() if value is not None} | options
    files = config_paths(config_files)
    is_new = resume is None or resume is False
    folder = None if is_new else RunFolder(_resumed_path(resume, flags.pop("output_dir", None)))
    # A job script can give its options and --resume from the first start on.
    is_reopened = folder is not None and (folder.config_file.exists() or not ("dataset" in flags or files))
    checked = reopen(folder, flags, files) if folder and is_reopened else configure(flags, files)
    choose_backend(checked.backend, checked.device)  # refuses `cuda` without a GPU, before a folder is made
    folder = folder or RunFolder.for_new_run(checked)
    run = Run(folder.path, {"model": model} if isinstance(model, type) else {})
    if is_reopened and folder.result_file.exists():
        _unchanged_snapshot(checked, folder, frame)
    elif checked.group_offset:
        path, summary = follow(checked)
        run = Run(path, {})
        run.result = summary  # the folder may be on the leader's machine alone
    else:
        with (
            folder.locked() if is_reopened else folder.created(checked.values()),
            resumed(checked, folder, frame) as trainer,
        ):
            finish(trainer)
    return run


def finish(trainer: ResumableTrainer) -> None:
    """Trains to the end, tests, and writes the results."""
    with leading(trainer):
        trainer.train_to_end()
        start = perf_counter()
        test_result = trainer.test()
        test_seconds = perf_counter() - start
        logger.info(f"{'test':>9}  {describe(test_result)}  (weights of epoch {trainer.best_epoch})")
        table = result.per_user_table(trainer.options, trainer.splits.test, trainer.collected)
        write_table([table], trainer.folder.per_user_file)
        trainer.folder.save_result(result.summary(trainer, test_result, test_seconds))


@contextmanager
def resumed(
    options: Options, folder: RunFolder, frame: pd.DataFrame | None = None
) -> Iterator[ResumableTrainer]:
    """The run's trainer, as far as its folder has come, with the log open."""
    try:
        with run_log(folder.log_file, options.state), explaining_full_card():
            logger.info(f"protocol  {protocol_of(options).describe()}")
            if preset := result.describe_preset(options):
                logger.info(f"preset    {preset}")
            logger.info(f"folder    {folder.path}")
            yield _trainer(options.replace(checkpoint_dir=str(folder.path)), folder, frame)
    except KeyboardInterrupt as interruption:
        interruption.add_note(f"continue with --resume={folder.path}")
        raise
    except (RunError, OSError) as error:
        if folder.checkpoint_file.exists():
            error.add_note(f"the last good checkpoint is kept in {folder.path}")
        raise


def _trainer(options: Options, folder: RunFolder, frame: pd.DataFrame | None) -> ResumableTrainer:
    protocol, origin, data = protocol_of(options), options.provenance, _data(options, folder, frame)
    log_data(options, data, protocol.about_dataset)
    if origin.undeclared:
        origin = configure_from(origin.sources, keys_read(options, data)).provenance
    for remark in origin.remarks():
        logger.warning(remark)
    checkpoint = read_tensors(folder.checkpoint_file) if folder.checkpoint_file.exists() else None
    trainer = protocol.trainer(data)
    size = result.count_parameters(trainer.model)
    processes = f", in {options.n_processes} processes" if options.n_processes > 1 else ""
    logger.info(f"model     {trainer.config['model']}, {size:,} parameters, on {options.device}{processes}")
    if checkpoint:
        trainer.restore(checkpoint)
        logger.info(f"resumed   after epoch {trainer.start_epoch}")
    return trainer


def _data(options: Options, folder: RunFolder, frame: pd.DataFrame | None) -> Data:
    if folder.data_file.exists() or folder.checkpoint_file.exists():
        return protocol_of(options).restore(_unchanged_snapshot(options, folder, frame), folder.atomic_dir)
    if frame is None and options.dataset == FRAME:
        raise RunError(
            "the dataset was a DataFrame, and no copy of it is kept here: give it as dataset again"
        )
    data = protocol_of(options).load(frame, folder.atomic_dir)
    save_tensors(folder.data_file, data.snapshot())
    return data


def _unchanged_snapshot(options: Options, folder: RunFolder, frame: pd.DataFrame | None) -> Snapshot:
    snapshot = read_tensors(folder.data_file)
    if change := protocol_of(options).change_since(snapshot, frame):
        raise RunError(f"{change}: restore it, or start a new run")
    return snapshot


def _resumed_path(resume: StrPath | bool | None, output_dir: StrPath | None) -> Path:
    path = output_dir if isinstance(resume, bool) else resume
    if not path or (output_dir and Path(output_dir).resolve() != Path(path).resolve()):
        raise RunError("resume needs the one folder of the run, as in --resume=runs/a")
    return Path(path)
