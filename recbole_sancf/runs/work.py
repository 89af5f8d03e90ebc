"""The work in a run's folder: opening its trainer, and taking that to a result."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

from recbole_sancf.bridge.failures import explaining_failures
from recbole_sancf.data.frames import Frames
from recbole_sancf.data.snapshot import Data, Snapshot
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.faults import describe_faults, of_data
from recbole_sancf.evaluation.metrics import describe
from recbole_sancf.folder import RunFolder, read_tensors, save_tensors
from recbole_sancf.memory import PeakMemory
from recbole_sancf.options.schema import Options
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs import result
from recbole_sancf.runs.configure import configure_from
from recbole_sancf.runs.forecast import forecasting, log_forecast
from recbole_sancf.runs.launch import leading
from recbole_sancf.runs.log import log_data, run_log
from recbole_sancf.runs.own_options import keys_read
from recbole_sancf.runs.refit import choose_epochs
from recbole_sancf.training.trainer import ResumableTrainer

logger = logging.getLogger(__name__)


def finish(trainer: ResumableTrainer, forecast: Callable[[str], object] = log_forecast) -> None:
    """Trains to the end, tests, and writes the results."""
    with leading(trainer):
        with forecasting(trainer, forecast):
            trainer.train_to_end()
        if trainer.options.refit == "all":
            trainer.folder.save_result(result.summary(trainer, {}, 0.0))
            return
        start = perf_counter()
        test_result = trainer.test()
        test_seconds = perf_counter() - start
        logger.info(f"{'test':>9}  {describe(test_result)}  (weights of epoch {trainer.best_epoch})")
        if not protocol_of(trainer.options).is_corrected:
            trainer.notes["faults"] = of_data(trainer.splits) | trainer.faults
            if found := describe_faults(trainer.notes["faults"]):
                logger.warning(f"faults    of stock RecBole, which this protocol keeps: {found}")
        scores = (trainer.options, trainer.splits, trainer.collected)
        result.write_details(*scores, trainer.folder.per_user_file, trainer.folder.per_pair_file)
        trainer.folder.save_result(result.summary(trainer, test_result, test_seconds))


@contextmanager
def resumed(options: Options, folder: RunFolder, frames: Frames | None = None) -> Iterator[ResumableTrainer]:
    """The run's trainer, as far as its folder has come, with the log open."""
    try:
        with (
            run_log(folder.log_file, options.state),
            explaining_failures(options),
            PeakMemory(options.device) as peak,
        ):
            if preset := result.describe_preset(options):
                logger.info(f"preset    {preset}")
            logger.info(f"folder    {folder.path}")
            trainer = _trainer(options.replace(checkpoint_dir=str(folder.path)), folder, frames)
            trainer.peak_memory = peak.bytes
            yield trainer
    except KeyboardInterrupt as interruption:
        interruption.add_note(f"continue with --resume={folder.path}")
        raise
    except (RunError, OSError) as error:
        if folder.checkpoint_file.exists():
            error.add_note(f"the last good checkpoint is kept in {folder.path}")
        raise


def _trainer(options: Options, folder: RunFolder, frames: Frames | None) -> ResumableTrainer:
    protocol, origin, data = protocol_of(options), options.provenance, _data(options, folder, frames)
    log_data(options, data)
    if origin.undeclared:
        origin = configure_from(origin.sources, keys_read(options, data)).provenance
    for remark in origin.remarks():
        logger.warning(remark)
    options, validation = choose_epochs(options, data, folder)
    checkpoint = read_tensors(folder.checkpoint_file) if folder.checkpoint_file.exists() else None
    trainer = protocol_of(options).trainer(data)
    size = result.count_parameters(trainer.model)
    processes = f", in {options.n_processes} processes" if options.n_processes > 1 else ""
    logger.info(f"model     {trainer.config['model']}, {size:,} parameters, on {options.device}{processes}")
    if checkpoint:
        trainer.restore(checkpoint)
        logger.info(f"resumed   after epoch {trainer.start_epoch}")
    trainer.notes |= validation | protocol.review(data, trainer.model)
    return trainer


def _data(options: Options, folder: RunFolder, frames: Frames | None) -> Data:
    if folder.data_file.exists() or folder.checkpoint_file.exists():
        return protocol_of(options).restore(unchanged_snapshot(options, folder, frames), folder.atomic_dir)
    data = protocol_of(options).load(frames, folder.atomic_dir)
    save_tensors(folder.data_file, data.snapshot())
    return data


def unchanged_snapshot(options: Options, folder: RunFolder, frames: Frames | None) -> Snapshot:
    snapshot = read_tensors(folder.data_file)
    if change := protocol_of(options).change_since(snapshot, frames):
        raise RunError(f"{change}: restore it, or start a new run")
    return snapshot
