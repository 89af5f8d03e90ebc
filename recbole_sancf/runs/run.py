"""A run that has a folder: its result, and its model put to use."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from typing import Any

import pandas as pd
import pyarrow as pa
from recbole.model.abstract_recommender import GeneralRecommender, SequentialRecommender

from recbole_sancf.bridge.pickles import read_checkpoint
from recbole_sancf.data.columns import as_text
from recbole_sancf.data.snapshot import Data
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.audit import Audit, audit
from recbole_sancf.files import StrPath
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.options.properties import read_properties
from recbole_sancf.options.schema import EvaluationOptions, MachineOptions, Options, keys_of
from recbole_sancf.protocols import PROTOCOLS, protocol_of
from recbole_sancf.runs import result
from recbole_sancf.runs.adopt import REDRAWN, adopt, is_checkpoint, options_of
from recbole_sancf.runs.attention import Inspection, inspect
from recbole_sancf.runs.configure import reopen
from recbole_sancf.runs.export import export
from recbole_sancf.runs.failures import explaining_failures
from recbole_sancf.runs.log import without_recbole_warnings
from recbole_sancf.runs.recommend import TopLists
from recbole_sancf.runs.work import finish, resumed
from recbole_sancf.training.checkpoint import RandomState
from recbole_sancf.training.trainer import ResumableTrainer
from recbole_sancf.writing import check_suffix, write_table

logger = logging.getLogger(__name__)
Ids = str | int | Iterable[str | int] | None


def _names(ids: Ids) -> list[str] | None:
    if ids is None:
        return None
    return list(map(as_text, [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids))


def load(path: StrPath, /, model: type | None = None, **options: Any) -> "Run":
    """Open a run folder, or a checkpoint of stock RecBole.

    Args:
        path: The folder, or the `.pth` file.
        model: The model's class, if it is one of your own.
        options: Options of the machine, such as `use_gpu`, `gpu_id`, `backend` or `data_path`.
    """
    if is_checkpoint(Path(path).expanduser()):
        return _StockRun(Path(path).expanduser(), model, options)
    run = Run(Path(path), options | ({"model": model} if model else {}))
    with run._isolated({}) as checked:
        if run._checkpoint["training"]:
            epoch = run._checkpoint["epoch"]
            logger.warning(f"{path} is not finished: these are the weights of epoch {epoch}")
        if change := protocol_of(checked).change_since(run._snapshot):
            logger.warning(f"{change}: the run's own copy is used")
    return run


class Run:
    """A run folder, as `train` and `load` return it. Nothing here changes the folder."""

    def __init__(self, path: Path, flags: Mapping[str, Any]) -> None:
        self.path, self._folder, self._flags = path, RunFolder(path.expanduser().absolute()), dict(flags)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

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

    def evaluate(self, /, *, output: StrPath | None = None, **options: Any) -> dict[str, Any]:
        """Test the stored weights again, and return a dict with the `test_result`.

        Args:
            output: A .csv or .parquet file for the metrics of each user.
            options: Options of the evaluation, such as `protocol="full"`, `metrics` or `topk`.
        """
        target = self._writable(output) if output else None
        with self._opened(self._with_candidates(options)) as (checked, data):
            if checked.refit == "all":
                raise RunError(f"{self.path} was trained on all rows, so none are left to test on")
            test_result, collected = protocol_of(checked).test(data, self._checkpoint)
            if target:
                write_table([result.per_user_table(checked, data.splits, collected)], target)
        return result.heading(checked, data.splits) | {
            "best_epoch": self._checkpoint["epoch"],
            "test_result": test_result,
        }

    def recommend(self, users: Ids = None, k: int = 10, unknown: str = "error") -> pd.DataFrame:
        """Each user's best items among those that they do not have: user_id, rank, item_id and score.

        Args:
            users: Your own ids. By default, all users.
            k: Items for each user.
            unknown: "popular" gives unknown users the most popular items, and "error" refuses them.
        """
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
        return self._top_lists.parts(_names(users), int(k), popular_for_unknown=unknown == "popular")

    def inspect(self, users: Ids = None, items: Ids = None) -> Inspection:
        """The attention of these pairs, and the layers' importance. Items default to the test items."""
        with self._opened() as (options, data):
            model = self._model(options, data)
            return inspect(model, data.splits, self._checkpoint, _names(users), _names(items))

    def audit(self) -> Audit:
        """Whether the stored model's scores depend on the batch."""
        with self._opened() as (options, data):
            return audit(self._model(options, data), data.splits.train, options.eval_batch_size)

    def export(self, output_dir: StrPath) -> list[Path]:
        """Write the split and the test's negatives as CSV files, in your own ids, and return their paths."""
        with self._opened() as (options, data):
            sampled = protocol_of(options).sampled_candidates(data, self._checkpoint)
            return export(data.splits, sampled, Path(output_dir).expanduser())

    @cached_property
    def _checkpoint(self) -> dict[str, Any]:
        return read_tensors(self._folder.checkpoint_file)

    @cached_property
    def _snapshot(self) -> dict[str, Any]:
        return read_tensors(self._folder.data_file)

    @cached_property
    def _top_lists(self) -> TopLists:
        with self._opened() as (options, data):
            if issubclass(options.model_class, SequentialRecommender):
                raise RunError(
                    f"{options.model} scores sequences, and recommend needs a model that scores users"
                )
            return TopLists(options, self._model(options, data), data.splits.refitted(options.refit))

    def _model(self, options: Options, data: Data) -> GeneralRecommender:
        return protocol_of(options).stored_model(data, self._checkpoint)

    @contextmanager
    def _opened(self, evaluation: dict[str, Any] | None = None) -> Iterator[tuple[Options, Data]]:
        with self._isolated(evaluation or {}) as options:
            yield options, protocol_of(options).restore(self._snapshot, self._folder.atomic_dir)

    @contextmanager
    def _isolated(self, evaluation: dict[str, Any]) -> Iterator[Options]:
        """Leaves the folder and the caller's random generators as they were."""
        may_change = keys_of(EvaluationOptions) if evaluation else ["eval_batch_size"]
        options = reopen(self._folder, self._flags | evaluation, may_change=may_change)
        with (
            TemporaryDirectory() as scratch,
            RandomState(options.device).kept(),
            without_recbole_warnings(),
            explaining_failures(options),
        ):
            yield options.replace(checkpoint_dir=scratch, log_wandb=False)

    def _with_candidates(self, options: dict[str, Any]) -> dict[str, Any]:
        """Another protocol brings its candidates. The split belongs to the weights."""
        stored = self._folder.read_options()["protocol"]
        protocol = options.get("protocol", stored)
        if protocol == stored or protocol not in PROTOCOLS:
            return options
        if PROTOCOLS[protocol] is not PROTOCOLS[stored]:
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
        is_data = path.resolve().name in [Path(name).resolve().name for name in self._snapshot["stamps"]]
        if path.exists() and (
            is_data or (neighbour.config_file.exists() and path.resolve() in neighbour.entries)
        ):
            raise RunError(f"{path} is this run's data, or a file of a run: choose another output")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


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


def _read_only(values: dict[str, Any]) -> Mapping[str, Any]:
    return MappingProxyType({k: _read_only(v) if isinstance(v, dict) else v for k, v in values.items()})
