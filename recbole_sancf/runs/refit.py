"""The first stage of a run with `refit`: an ordinary training, whose validation chooses the epochs."""

import logging

from recbole_sancf.data.snapshot import Data
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.forecast import forecasting

logger = logging.getLogger(__name__)


def choose_epochs(options: Options, data: Data, run: RunFolder) -> tuple[Options, Values]:
    """The options of the second stage, and what the result says of validation."""
    if not (options.refit and options.eval_step and len(data.splits.valid)):
        return options, {}
    folder = RunFolder(run.before_refit_dir)
    folder.path.mkdir(exist_ok=True)
    checkpoint = read_tensors(folder.checkpoint_file) if folder.checkpoint_file.exists() else None
    if not checkpoint or checkpoint["training"]:
        trainer = protocol_of(options.replace(refit=None, checkpoint_dir=str(folder.path))).trainer(data)
        if checkpoint:
            trainer.restore(checkpoint)
        with forecasting(trainer):
            trainer.train_to_end()
        checkpoint = trainer.checkpoint()
    epochs = checkpoint["epoch"]
    rows = "all rows" if options.refit == "all" else "training and validation rows"
    logger.info(f"refit     on {rows}, up to epoch {epochs}")
    validation = {key: checkpoint["progress"][key] for key in ("best_valid_score", "best_valid_result")}
    seconds = sum(epoch["seconds"] for epoch in checkpoint["progress"]["history"][:epochs])
    return options.replace(epochs=epochs, eval_step=0), validation | {"seconds_before_refit": seconds}
