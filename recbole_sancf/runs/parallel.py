"""Starts and joins the processes of a run with `nproc` or `world_size`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import distributed as dist

from recbole_sancf.bridge.config import RunConfig
from recbole_sancf.data.loading import stored_data
from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.processes import core_count, new_process
from recbole_sancf.runs.log import without_recbole_warnings
from recbole_sancf.runs.reopening import SELF_CONTAINED
from recbole_sancf.training.protocols import new_trainer
from recbole_sancf.training.state import repeatable
from recbole_sancf.training.team import Team
from recbole_sancf.training.trainers import RecordingTrainer

_TIME_TO_JOIN = timedelta(minutes=30)
_LONGEST_VALIDATION = timedelta(days=2)


@dataclass(frozen=True)
class _Member:
    rank: int
    size: int
    threads: int
    gpu: str  # empty for the CPU
    meeting_place: str | tuple[str, int]  # a file, or the leader's address
    model: str | type

    def store(self) -> dist.Store:
        if isinstance(self.meeting_place, str):
            return dist.FileStore(self.meeting_place, self.size)
        try:
            return dist.TCPStore(
                *self.meeting_place, is_master=self.rank == 0, timeout=_TIME_TO_JOIN, wait_for_workers=False
            )
        except RuntimeError as error:
            raise RunError(f"cannot meet at {':'.join(map(str, self.meeting_place))}: {error}") from error


@contextmanager
def leading(config: RunConfig, trainer: RecordingTrainer) -> Iterator[None]:
    """Within the block, the trainer shares its batches out. The block must finish the run."""
    if config.world_size == 1:
        yield
        return
    with _on_this_machine(config) as (team, _):
        team.tell((config.options, read_tensors(trainer.folder.data_file), trainer.checkpoint()))
        trainer.team = team
        yield
        team.tell((trainer.folder.path.absolute(), trainer.folder.read_result()))


def assist(config: RunConfig) -> tuple[Path, dict[str, Any]]:
    """On a machine with a `group_offset`: train along, and return the leader's folder and result."""
    with _on_this_machine(config) as (team, member):
        return _follow(team, member)


@contextmanager
def _on_this_machine(config: RunConfig) -> Iterator[tuple[Team, _Member]]:
    """This process is the machine's first member, and starts the others."""
    count, offset = config["nproc"] or 1, config["group_offset"] or 0
    gpus = config["gpu_id"].replace(" ", "").split(",") if config["use_gpu"] else [""] * count
    if len(gpus) < count:
        raise RunError(f"nproc={count} needs as many GPUs in gpu_id, not {config['gpu_id']!r}")
    threads = max(1, core_count() // count)
    with TemporaryDirectory() as scratch, ExitStack() as undo:
        address = (config["ip"] or "localhost", config["port"] or 5678)
        place = f"{scratch}/store" if config.world_size == count else address
        first = _Member(offset, config.world_size, threads, gpus[0], place, config.given.run["model"])
        store, others = first.store(), []
        for local_rank in range(1, count):
            process = new_process(threads)
            undo.callback(process.shutdown, kill_workers=True)
            others.append(
                process.submit(_run, replace(first, rank=offset + local_rank, gpu=gpus[local_rank]))
            )
        store.add("present", 1)
        deadline = time.monotonic() + _TIME_TO_JOIN.total_seconds()
        while (present := store.add("present", 0)) < first.size:  # torch's own wait ignores Ctrl-C
            failure = next((other.exception() for other in others if other.done()), None)
            if failure or time.monotonic() > deadline:
                raise RunError(f"only {present} of {first.size} processes joined: {failure or 'timed out'}")
            time.sleep(0.05)
        with _joined(first, store) as team:
            yield team, first


@contextmanager
def _joined(member: _Member, store: dist.Store) -> Iterator[Team]:
    if member.gpu:
        torch.cuda.set_device(int(member.gpu))
    backend = "cpu:gloo,cuda:nccl" if member.gpu else "gloo"
    dist.init_process_group(
        backend, store=store, rank=member.rank, world_size=member.size, timeout=_LONGEST_VALIDATION
    )
    try:
        yield Team(member.threads)
    finally:
        dist.destroy_process_group()


def _run(member: _Member) -> None:
    store = member.store()
    store.add("present", 1)
    with _joined(member, store) as team:
        _follow(team, member)


def _follow(team: Team, member: _Member) -> tuple[Path, dict[str, Any]]:
    """Data, options and weights come from the leader, so no machine can differ."""
    options, record, checkpoint = team.tell()
    options |= {key: value for key, value in SELF_CONTAINED.items() if key in options}
    with TemporaryDirectory() as scratch, without_recbole_warnings():
        model = member.model if isinstance(member.model, type) else options["model"]
        own = {"model": model, "gpu_id": member.gpu, "checkpoint_dir": scratch, "log_wandb": False}
        config, folder = RunConfig(own, stored=options), RunFolder(Path(scratch))
        trainer = new_trainer(config, stored_data(config, record, folder.atomic_dir), folder)
        trainer.restore(checkpoint)
        trainer.team = team
        while isinstance(message := team.tell(), int):
            # Dropout must differ between processes, and come out the same in a resumed run.
            torch.manual_seed(
                np.random.SeedSequence([config["seed"], message, team.rank]).generate_state(1)[0]
            )
            with repeatable(config["reproducibility"] and not member.gpu):
                trainer.steps._train_epoch(trainer, trainer.loaders.train, message)
    return message
