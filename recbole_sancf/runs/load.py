"""Opens a run folder, or a checkpoint of stock RecBole."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recbole_sancf.bridge.pickles import read_checkpoint
from recbole_sancf.errors import RunError, explaining_system
from recbole_sancf.files import StrPath
from recbole_sancf.options.schema import MachineOptions, keys_of
from recbole_sancf.runs.adopt import REDRAWN, adopt, is_checkpoint, options_of, run_at
from recbole_sancf.runs.run import Run
from recbole_sancf.runs.work import finish, resumed
from recbole_sancf.training.checkpoint import RandomState
from recbole_sancf.training.trainer import ResumableTrainer

logger = logging.getLogger(__name__)


@explaining_system()
def load(path: StrPath, /, model: type | None = None, **options: Any) -> Run:
    """Open a run folder, or a checkpoint of stock RecBole.

    Args:
        path: The folder, or the `.pth` file.
        model: The model's class, if it is one of your own.
        options: Options of the machine, such as `use_gpu`, `gpu_id`, `backend` or `data_path`.
    """
    if is_checkpoint(path := run_at("path", path)):
        return _StockRun(path, model, options)
    run = Run(path, options | ({"model": model} if model else {}))
    run._check()
    return run


class _StockRun(Run):
    """A checkpoint of stock RecBole, as a run in a temporary folder."""

    def __init__(self, file: Path, model: type | None, flags: dict[str, Any]) -> None:
        self._scratch = TemporaryDirectory()
        for key in flags.keys() - keys_of(MachineOptions) - {"eval_batch_size"}:
            raise RunError(f"the options of {file} are its own, so {key} cannot change")
        options = options_of(file, read_checkpoint(file), [model], flags)
        super().__init__(Path(self._scratch.name, "run"), flags | {"model": options.model_class})
        self.path, self._options = file, options.replace(state="critical")
        with self._folder.created(options.values()), self._trainer() as trainer:
            adopt(trainer, file)
        if options.fixed_negatives:
            logger.warning(f"{file.name}: {REDRAWN}")

    @cached_property
    def result(self) -> dict[str, Any]:
        """What `result.json` would hold. The first use runs the test."""
        with self._trainer() as trainer:
            trainer.notes["checkpoint"] = str(self.path.absolute())
            finish(trainer)
        return self._folder.read_result()

    @contextmanager
    def _trainer(self) -> Iterator[ResumableTrainer]:
        with RandomState(self._options.device).kept(), resumed(self._options, self._folder) as trainer:
            yield trainer
