"""A planned run, as it is sent to a worker process, and the tasks that are done with one."""

import json
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import filelock

from recbole_sancf.bridge.own_metrics import own_metrics, with_metric_names
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.metrics import describe
from recbole_sancf.files import replacing, write_text
from recbole_sancf.folder import RunFolder
from recbole_sancf.options.parse import parse
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.runs.adopt import adopt
from recbole_sancf.runs.configure import configure, for_evaluation, reopen
from recbole_sancf.runs.run import Run
from recbole_sancf.runs.work import finish, resumed
from recbole_sancf.study.cache_key import short_hash
from recbole_sancf.training.trainer import ResumableTrainer

Task = Callable[["RunSpec", str], Any]  # also takes a GPU's number, or "". The log shows its result


@dataclass(frozen=True, eq=False)
class RunSpec:
    """It holds its options as resolved, so a worker needs none of the user's files."""

    title: str
    task: Task
    folder: Path
    scratch: Path
    model: str | type
    values: Values
    data_file: Path | None = None
    metrics: list[type] = field(default_factory=list)  # the user's own, which a worker has yet to meet

    def __post_init__(self) -> None:
        self.metrics.extend(own_metrics(self.values["metrics"]))

    @classmethod
    def of(
        cls, options: Options, title: str, task: Task, folder: Path, scratch: Path, data: Path | None
    ) -> "RunSpec":
        model = options.provenance.sources.first("model")  # a name, or a class of the user's own
        return cls(title, task, folder, scratch, model, options.values(), data)

    def __call__(self, gpu: str) -> Any:
        with_metric_names({"metrics": self.metrics})
        return self.task(self, gpu)

    @property
    def status(self) -> str:
        with suppress(OSError):
            return f"{self.title} epoch {self._beside('epoch').read_text()}"
        return self.title

    def take_forecast(self) -> str | None:
        """What its worker expects of a long run, once."""
        with suppress(OSError):
            line = (file := self._beside("forecast")).read_text("utf-8")
            file.unlink()
            return line
        return None

    def _beside(self, suffix: str) -> Path:
        return self.scratch / f"{short_hash(self.folder)}.{suffix}"

    @contextmanager
    def trainer(self, gpu: str) -> Iterator[ResumableTrainer]:
        if not self.scratch.is_dir():
            raise RunError(f"this worker cannot see {self.scratch.parent}: the study folder must be shared")
        folder, error_file = RunFolder(self.folder), self.folder / "error.txt"
        flags = {"model": self.model, "gpu_id": gpu, "backend": self.values["backend"]}
        with filelock.FileLock(self._beside("lock")):  # a worker that was given up for dead may still write
            error_file.unlink(missing_ok=True)
            is_new = not folder.config_file.exists()
            options = configure(flags, stored=self.values) if is_new else reopen(folder, flags)
            try:
                with folder.created(options.values()) if is_new else folder.locked():
                    if self.data_file and not folder.data_file.exists():
                        with replacing(folder.data_file) as file:
                            file.write(self.data_file.read_bytes())
                    with resumed(options.replace(state="critical", show_progress=False), folder) as trainer:
                        trainer.after_epoch = lambda epoch: self._beside("epoch").write_text(str(epoch))
                        yield trainer
            except Exception:
                self.folder.mkdir(parents=True, exist_ok=True)
                write_text(error_file, traceback.format_exc())
                raise


def train_and_test(spec: RunSpec, gpu: str) -> str:
    with spec.trainer(gpu) as trainer:
        if not trainer.folder.result_file.exists():
            finish(trainer, partial(write_text, spec._beside("forecast")))
        return describe(trainer.folder.read_result()["test_result"])


def adopt_and_test(checkpoint: Path, spec: RunSpec, gpu: str) -> str:
    with spec.trainer(gpu) as trainer:
        if not trainer.folder.result_file.exists():
            adopt(trainer, checkpoint)
            finish(trainer)
        return f"{describe(trainer.folder.read_result()['test_result'])}, from {checkpoint.name}"


def rank_again(options: Values, target: Path, spec: RunSpec, gpu: str) -> str:
    """Writes `target`, and beside it the metrics of each user and the rank of each pair."""
    run = Run(spec.folder, {"model": spec.model, "gpu_id": gpu, "show_progress": False})
    target.parent.mkdir(exist_ok=True)
    result = run.evaluate_into(target.with_suffix(".csv"), target.with_suffix(".parquet"), options)
    for key, place in (("metrics", 0), ("topk", 2)):  # a run adds those of the metric that chose its epoch
        if key in options:
            added = {str(own).lower() for own in spec.values[key][len(parse(key, options[key], list)) :]}
            scores = result["test_result"].items()
            result["test_result"] = {
                name: own for name, own in scores if name.partition("@")[place] not in added
            }
    eval_args = for_evaluation(RunFolder(spec.folder), {"model": spec.model}, options).eval_args
    write_text(target, json.dumps(result | {"eval_args": eval_args}, indent=2))
    return describe(result["test_result"])
