"""A run that has a folder: its result, and its model put to use."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import pyarrow as pa
from recbole.evaluator import DataStruct
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import ModelType

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.loading import Data, describe_change, has_changed, stored_data
from recbole_sancf.defaults import read_properties
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.audit import Audit, audit
from recbole_sancf.evaluation.evaluator import HeldOut
from recbole_sancf.evaluation.metrics import averages
from recbole_sancf.evaluation.recommending import Recommender
from recbole_sancf.files import StrPath
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.runs import results
from recbole_sancf.runs.inspecting import Inspection, inspect
from recbole_sancf.runs.log import without_recbole_warnings
from recbole_sancf.runs.reopening import CIRCUMSTANCES, reopened_config
from recbole_sancf.tables.cells import as_text
from recbole_sancf.tables.writing import check_suffix, write_table
from recbole_sancf.training.protocols import new_model, new_trainer
from recbole_sancf.training.state import RandomState

logger = logging.getLogger(__name__)
Ids = str | int | Iterable[str | int] | None
_SCORING = (*CIRCUMSTANCES, "eval_batch_size")
_EVALUATION = (
    *(*_SCORING, "protocol", "eval_args", "eval_seed"),
    *("metrics", "topk", "valid_metric", "metric_decimal_place", "tail_ratio"),
)


def _names(ids: Ids) -> list[str] | None:
    if ids is None:
        return None
    return [
        as_text(name) for name in ([ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids)
    ]


def load(path: StrPath, /, **options: Any) -> "Run":
    """Open a run folder. The options choose a device, or give the class of a model of your own."""
    run = Run(Path(path), options)
    run.check()
    return run


class Run:
    def __init__(self, path: Path, options: Mapping[str, Any]) -> None:
        self.path, self._folder, self._options = path, RunFolder(path.expanduser().absolute()), dict(options)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def result(self) -> dict[str, Any]:
        """The contents of `result.json`."""
        return self._folder.read_result()

    @property
    def test_result(self) -> dict[str, float]:
        return self.result["test_result"]

    def evaluate(self, /, *, output: StrPath | None = None, **options: Any) -> dict[str, Any]:
        """Test the stored weights again. `output` names a file for the metrics of each user."""
        target = self._writable(output) if output else None
        with self._opened(self._evaluation(options), _EVALUATION) as (config, data):
            test_result, collected = self._test(config, data)
            if target:
                write_table([results.per_user_table(config, data.splits.test, collected)], target)
        return results.heading(config) | {"best_epoch": self._checkpoint["epoch"], "test_result": test_result}

    def _test(self, config: RunConfig, data: Data) -> tuple[dict[str, float], DataStruct]:
        if config["protocol"] != "recbole":
            collected = HeldOut(config, data.splits, "test").collect(
                self._model(config, data), config.shows_progress
            )
            return averages(config, collected), collected
        trainer = new_trainer(config, data, self._folder)
        trainer.state.load(self._checkpoint, config["device"])
        trainer.random.load(self._checkpoint["random"])  # RecBole's evaluation draws its negatives anew
        return trainer.test(), trainer.collected

    def _model(self, config: RunConfig, data: Data) -> GeneralRecommender:
        state = new_model(config, data)
        state.load(self._checkpoint, config["device"])
        return state.model

    def recommend(self, users: Ids = None, k: int = 10, unknown: str = "error") -> pd.DataFrame:
        """Each user's k best items among those that they do not have: user_id, rank, item_id and score."""
        return pa.concat_tables(self.recommendations(users, k, unknown)).to_pandas()

    def write_recommendations(
        self, output: StrPath, users: Ids = None, k: int = 10, unknown: str = "error"
    ) -> None:
        """The same, streamed to a CSV or Parquet file."""
        target = self._writable(output)
        write_table(self.recommendations(users, k, unknown), target)

    def recommendations(self, users: Ids = None, k: int = 10, unknown: str = "error") -> Iterator[pa.Table]:
        """The same, as Arrow tables of a few users each."""
        if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
            raise RunError(f"k must be a whole number of at least 1, not {k!r}")
        if unknown not in ("error", "popular"):
            raise RunError(f"unknown must be error or popular, not {unknown!r}")
        return self._recommender.parts(_names(users), int(k), popular_for_unknown=unknown == "popular")

    def inspect(self, users: Ids = None, items: Ids = None) -> Inspection:
        """The attention of these pairs, and the layers' importance. Items default to the test items."""
        with self._opened({}, _SCORING) as (config, data):
            return inspect(
                self._model(config, data), data.splits, self._checkpoint, _names(users), _names(items)
            )

    def audit(self) -> Audit:
        """Whether the stored model's scores depend on the batch."""
        with self._opened({}, _SCORING) as (config, data):
            return audit(self._model(config, data), data.splits.train, config["eval_batch_size"])

    def check(self) -> None:
        config = reopened_config(self._folder, self._options, may_change=_SCORING)
        if self._checkpoint["training"]:
            logger.warning(
                f"{self.path} is not finished: these are the weights of epoch {self._checkpoint['epoch']}"
            )
        with self._undisturbing(config):
            if has_changed(config, self._record):
                logger.warning(f"{describe_change(self._record)}: the run's own copy is used")

    @cached_property
    def _checkpoint(self) -> dict[str, Any]:
        return read_tensors(self._folder.checkpoint_file)

    @cached_property
    def _record(self) -> dict[str, Any]:
        return read_tensors(self._folder.data_file)

    @cached_property
    def _recommender(self) -> Recommender:
        with self._opened({}, _SCORING) as (config, data):
            if config["MODEL_TYPE"] == ModelType.SEQUENTIAL:
                raise RunError(
                    f"{config['model']} scores sequences, and recommend needs a model that scores users"
                )
            return Recommender(config, self._model(config, data), data.splits)

    @contextmanager
    def _opened(
        self, options: dict[str, Any], may_change: tuple[str, ...]
    ) -> Iterator[tuple[RunConfig, Data]]:
        config = reopened_config(self._folder, self._options | options, may_change=may_change)
        with self._undisturbing(config):
            yield config, stored_data(config, self._record, self._folder.atomic_dir)

    @contextmanager
    def _undisturbing(self, config: RunConfig) -> Iterator[None]:
        """Leaves the folder and the caller's random generators as they were."""
        random = RandomState(config["device"])
        before = random.capture()
        with TemporaryDirectory() as scratch, without_recbole_warnings():
            config["checkpoint_dir"], config["log_wandb"] = scratch, False
            try:
                yield
            finally:
                random.load(before)

    def _evaluation(self, options: dict[str, Any]) -> dict[str, Any]:
        """Another protocol brings its candidates. The split belongs to the weights."""
        stored = self._folder.read_options()["protocol"]
        protocol = options.get("protocol", stored)
        if protocol == stored or protocol not in ("paper", "full", "recbole"):
            return options
        if "recbole" in (stored, protocol):
            raise RunError(
                f"this run was split under protocol {stored}, so it cannot be tested under {protocol}: "
                "--eval_args.mode=full ranks all items under its own"
            )
        return {"eval_args.mode": read_properties("protocol", protocol)["eval_args"]["mode"], **options}

    def _writable(self, output: StrPath) -> Path:
        path = Path(output).expanduser()
        check_suffix(path)
        neighbour = RunFolder(path.resolve().parent)
        # By name, since the data may have moved with the run.
        is_data = path.resolve().name in [Path(name).resolve().name for name in self._record["stamps"]]
        if path.exists() and (
            is_data or (neighbour.config_file.exists() and path.resolve() in neighbour.entries)
        ):
            raise RunError(f"{path} is this run's data, or a file of a run: choose another output")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
