"""The work that is sent to a worker process. Each function takes that process's GPU last."""

import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.bridge.values import Options
from recbole_sancf.errors import RunError
from recbole_sancf.files import replacing, write_text
from recbole_sancf.folder import RunFolder
from recbole_sancf.runs.reopening import reopened_config
from recbole_sancf.runs.run import Run
from recbole_sancf.runs.training import finish
from recbole_sancf.study.naming import short_hash


@dataclass(frozen=True)
class Job:
    """One run. It holds its options as resolved, so a worker needs none of the user's files."""

    model: str | type
    options: Options
    data: Path | None
    folder: Path
    scratch: Path

    @classmethod
    def of(cls, config: RunConfig, data: Path | None, folder: Path, scratch: Path, **changes: int) -> "Job":
        return cls(config.given.run["model"], config.options | changes, data, folder, scratch)

    @contextmanager
    def opened(self, gpu: str) -> Iterator[tuple[RunConfig, RunFolder]]:
        if not self.scratch.is_dir():
            raise RunError(f"this worker cannot see {self.scratch.parent}: the study folder must be shared")
        folder, own = RunFolder(self.folder), {"model": self.model, "gpu_id": gpu}
        error_file = self.folder / "error.txt"
        # A worker that was given up for dead may still be at it.
        with filelock.FileLock(self.scratch / f"{short_hash(self.folder)}.lock"):
            error_file.unlink(missing_ok=True)
            is_new = not folder.config_file.exists()
            config = RunConfig(own, stored=self.options) if is_new else reopened_config(folder, own)
            config["state"], config["show_progress"] = "critical", False
            try:
                with folder.created(config.options) if is_new else folder.locked():
                    if self.data and not folder.data_file.exists():
                        with replacing(folder.data_file) as file:
                            file.write(self.data.read_bytes())
                    yield config, folder
            except Exception:
                self.folder.mkdir(parents=True, exist_ok=True)
                write_text(error_file, traceback.format_exc())
                raise


def train_and_test(job: Job, gpu: str) -> None:
    with job.opened(gpu) as (config, folder):
        if not folder.result_file.exists():
            finish(config, folder)


def rank_again(run: Path, model: type | None, mode: str, target: Path, gpu: str) -> None:
    """Writes `target`, and beside it the metrics of each user."""
    opened = Run(run, {"gpu_id": gpu, "show_progress": False} | ({"model": model} if model else {}))
    result = opened.evaluate(output=target.with_suffix(".csv"), **{"eval_args.mode": mode})
    write_text(target, json.dumps(result, indent=2))
