"""A run that has a folder: its result, and its model put to use."""

import html
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from recbole.model.abstract_recommender import GeneralRecommender

from recbole_sancf.bridge.failures import explaining_failures
from recbole_sancf.data.snapshot import Data
from recbole_sancf.errors import RunError, explaining_system
from recbole_sancf.evaluation.audit import Audit, audit
from recbole_sancf.files import StrPath, as_path
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs import result
from recbole_sancf.runs.attention import Inspection, inspect
from recbole_sancf.runs.configure import for_evaluation
from recbole_sancf.runs.export import export
from recbole_sancf.runs.log import without_recbole_warnings
from recbole_sancf.runs.lookup import Ids, Lookup, checked_k, names_of, rows_of, with_id_types
from recbole_sancf.runs.recommend import TopLists
from recbole_sancf.training.checkpoint import RandomState
from recbole_sancf.writing import check_suffix, unescaped, write_table

logger = logging.getLogger(__name__)


class Run:
    """A run folder, as `train` and `load` return it. Nothing here changes the folder."""

    def __init__(self, path: Path, flags: Mapping[str, Any]) -> None:
        self.path, self._folder, self._flags = path, RunFolder(as_path("path", path).absolute()), dict(flags)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        if not self._folder.result_file.exists():
            return html.escape(f"{self!r}, without a result yet")
        own = self.result
        scores = pd.DataFrame({"valid": own["best_valid_result"] or {}, "test": own["test_result"]})
        title = f"{own['model']} on {own['dataset']}, protocol {own['evaluation']}, epoch {own['best_epoch']}"
        return f"<p>{html.escape(title)}<br>{html.escape(str(self.path))}</p>{scores.to_html(na_rep='-')}"

    @cached_property
    def result(self) -> dict[str, Any]:
        """The contents of `result.json`."""
        return self._folder.read_result()

    @property
    def test_result(self) -> dict[str, float]:
        """The test metrics, with keys such as `hit@10`."""
        return self.result["test_result"]

    @cached_property
    def config(self) -> Mapping[str, Any]:
        """The values that trained the model, also those that a preset derives from the data. Read-only."""
        values = self.result.get("config") if self._folder.result_file.exists() else None
        if values is None:
            with self._opened() as (options, data):
                values = result.values_in_force(self._folder, protocol_of(options).model(data).model)
        return _read_only(self._folder.read_options() | values)

    @explaining_system()
    def evaluate(self, /, *, output: StrPath | None = None, **options: Any) -> dict[str, Any]:
        """Test the stored weights again, and return a dict with the `test_result`.

        Args:
            output: A .csv or .parquet file for the metrics of each user.
            options: Options of the evaluation, such as `protocol="full"`, `metrics` or `topk`.
        """
        return self.evaluate_into(self._writable(output) if output else None, None, options)

    def evaluate_into(self, per_user: Path | None, per_pair: Path | None, options: Values) -> dict[str, Any]:
        with self._opened(options) as (checked, data):
            if checked.refit == "all":
                raise RunError(f"{self.path} was trained on all rows, so none are left to test on")
            test_result, collected = protocol_of(checked).test(data, self._checkpoint)
            if per_user:
                result.write_details(checked, data.splits, collected, per_user, per_pair)
        scores = {"best_epoch": self._checkpoint["epoch"], "test_result": test_result}
        return result.heading(checked, data.splits) | scores

    @cached_property
    def model(self) -> GeneralRecommender:
        """The torch module, with its tested weights, in evaluation mode."""
        with self._opened() as (options, data):
            return protocol_of(options).stored_model(data, self._checkpoint).eval()

    @cached_property
    def splits(self) -> dict[str, pd.DataFrame]:
        """The rows of "train", "valid" and "test"."""
        with self._opened() as (_, data):
            return {name: rows_of(part, self._id_types) for name, part in data.splits._asdict().items()}

    @cached_property
    def per_user(self) -> pd.DataFrame:
        """The test metrics of each user."""
        types = {"user_id": unescaped, "item_id": unescaped}
        table = self._details(self._folder.per_user_file.name, partial(pd.read_csv, converters=types))
        return with_id_types(table, self._id_types)

    @cached_property
    def per_pair(self) -> pd.DataFrame:
        """The rank of each held-out pair, and the training rows of its user and of its item."""
        table = self._details(self._folder.per_pair_file.name, pd.read_parquet)
        return with_id_types(table.drop(columns="list"), self._id_types)

    def score(self, users: Ids, items: Ids) -> np.ndarray:
        """One score for each pair. A single user or item goes with all of the others."""
        return self._lookup.score(users, items)

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Those of users and of items, indexed by id."""
        return self._lookup.embeddings()

    def similar_items(self, items: Ids = None, k: int = 10) -> pd.DataFrame:
        """Each item's nearest, by the cosine of embeddings: item_id, rank, similar_item_id and score."""
        return self._lookup.similar_items(items, checked_k(k))

    def recommend(self, users: Ids = None, k: int = 10, unknown: str = "error") -> pd.DataFrame:
        """Each user's best items among those that they do not have: user_id, rank, item_id and score.

        Args:
            users: Your own ids. By default, all users.
            k: Items for each user.
            unknown: "popular" gives unknown users the most popular items, and "error" refuses them.
        """
        table = pa.concat_tables(self.recommendations(users, k, unknown)).to_pandas()
        return with_id_types(table, self._id_types)

    @explaining_system()
    def write_recommendations(
        self, output: StrPath, users: Ids = None, k: int = 10, unknown: str = "error"
    ) -> None:
        """The same, streamed to a CSV or Parquet file."""
        target = self._writable(output)
        write_table(self.recommendations(users, k, unknown), target)

    def recommendations(self, users: Ids = None, k: int = 10, unknown: str = "error") -> Iterator[pa.Table]:
        """The same, as Arrow tables of a few users each."""
        k = checked_k(k)
        if unknown not in ("error", "popular"):
            raise RunError(f"unknown must be error or popular, not {unknown!r}")
        return self._top_lists.parts(names_of(users), k, popular_for_unknown=unknown == "popular")

    def inspect(self, users: Ids = None, items: Ids = None) -> Inspection:
        """The attention of these pairs, and the layers' importance. Items default to the test items."""
        with self._opened() as (_, data):
            return inspect(self._lookup, data.splits, self._checkpoint, names_of(users), names_of(items))

    def audit(self) -> Audit:
        """Whether the stored model's scores depend on the batch."""
        with self._opened() as (options, data):
            return audit(self.model, data.splits.train, options.eval_batch_size)

    @explaining_system()
    def export(self, output_dir: StrPath) -> list[Path]:
        """Write the split and the test's negatives as CSV files, in your own ids, and return their paths."""
        with self._opened() as (options, data):
            sampled = protocol_of(options).sampled_candidates(data, self._checkpoint)
            return export(data.splits, sampled, as_path("output_dir", output_dir))

    @cached_property
    def _checkpoint(self) -> dict[str, Any]:
        return read_tensors(self._folder.checkpoint_file)

    @cached_property
    def _snapshot(self) -> dict[str, Any]:
        return read_tensors(self._folder.data_file)

    @property
    def _id_types(self) -> dict[str, str]:
        return self._snapshot.get("id_types", {})

    @cached_property
    def _lookup(self) -> Lookup:
        with self._opened() as (options, data):
            return Lookup(options, self.model, data.splits.refitted(options.refit), self._id_types)

    @cached_property
    def _top_lists(self) -> TopLists:
        return TopLists(self._lookup)

    def _details(self, name: str, read: Callable[[Path], pd.DataFrame]) -> pd.DataFrame:
        """From the folder, or where that lacks the file, from a new test."""
        with TemporaryDirectory() as scratch:
            if not (folder := self._folder).path.joinpath(name).exists():
                folder = RunFolder(Path(scratch))
                self.evaluate_into(folder.per_user_file, folder.per_pair_file, {})
            if not (folder.path / name).exists():
                raise RunError(f"{self.path} has value metrics, which rank nothing")
            try:
                return read(folder.path / name)
            except (ValueError, OSError) as error:
                raise RunError(
                    f"{folder.path / name} is damaged: remove it, and the run is tested anew"
                ) from error

    def _check(self) -> None:
        """Opens the folder, and warns of what a reader of its results should know."""
        with self._isolated({}) as checked:
            if self._checkpoint["training"]:
                epoch = self._checkpoint["epoch"]
                logger.warning(f"{self.path} is not finished: these are the weights of epoch {epoch}")
            if change := protocol_of(checked).change_since(self._snapshot):
                logger.warning(f"{change}: the run's own copy is used")

    @contextmanager
    def _opened(self, evaluation: dict[str, Any] | None = None) -> Iterator[tuple[Options, Data]]:
        with self._isolated(evaluation or {}) as options:
            yield options, protocol_of(options).restore(self._snapshot, self._folder.atomic_dir)

    @contextmanager
    def _isolated(self, evaluation: dict[str, Any]) -> Iterator[Options]:
        """Leaves the folder and the caller's random generators as they were."""
        options = for_evaluation(self._folder, self._flags, evaluation)
        with (
            options.in_scratch() as options,
            RandomState(options.device).kept(),
            without_recbole_warnings(),
            explaining_failures(options),
        ):
            yield options

    def _writable(self, output: StrPath) -> Path:
        path = as_path("output", output)
        check_suffix(path)
        neighbour = RunFolder(path.resolve().parent)
        # By name, since the data may have moved with the run.
        is_data = path.resolve().name in [Path(name).resolve().name for name in self._snapshot["stamps"]]
        is_of_a_run = neighbour.config_file.exists() and path.resolve() in neighbour.entries
        if path.exists() and (is_data or is_of_a_run):
            raise RunError(f"{path} is this run's data, or a file of a run: choose another output")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _read_only(values: dict[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType({k: _read_only(v) if isinstance(v, dict) else v for k, v in values.items()})
