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

from recbole_sancf.bridge.own_metrics import own_metrics, with_metric_names
from recbole_sancf.bridge.registry import is_users_own
from recbole_sancf.errors import RunError
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.options.schema import Options
from recbole_sancf.processes import core_count, new_process
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure, self_contained
from recbole_sancf.runs.log import without_recbole_warnings
from recbole_sancf.training.checkpoint import deterministic
from recbole_sancf.training.distributed import ProcessGroup
from recbole_sancf.training.trainer import ResumableTrainer

_TIME_TO_JOIN = timedelta(minutes=30)
_LONGEST_VALIDATION = timedelta(days=2)


@dataclass(frozen=True)
class _Rank:
    rank: int
    size: int
    threads: int
    gpu: str  # empty for the CPU
    rendezvous: str | tuple[str, int]  # a file, or the leader's address
    model: type
    metrics: list[type]  # the user's own

    def store(self) -> dist.Store:
        if isinstance(self.rendezvous, str):
            return dist.FileStore(self.rendezvous, self.size)
        try:
            return dist.TCPStore(
                *self.rendezvous, is_master=self.rank == 0, timeout=_TIME_TO_JOIN, wait_for_workers=False
            )
        except RuntimeError as error:
            raise RunError(
                f"cannot meet at {':'.join(map(str, self.rendezvous))}: check --ip, and that --port is free"
            ) from error


@contextmanager
def leading(trainer: ResumableTrainer) -> Iterator[None]:
    """Within the block, the trainer shares its batches out. The block must finish the run."""
    if (options := trainer.options).n_processes == 1:
        yield
        return
    with _on_this_machine(options) as (group, _):
        group.broadcast((options.values(), read_tensors(trainer.folder.data_file), trainer.checkpoint()))
        trainer.group = group
        yield
        group.broadcast((trainer.folder.path.absolute(), trainer.folder.read_result()))


def follow(options: Options) -> tuple[Path, dict[str, Any]]:
    """On a machine with a `group_offset`: train along, and return the leader's folder and result."""
    with _on_this_machine(options) as (group, own):
        return _train_along(group, own)


@contextmanager
def _on_this_machine(options: Options) -> Iterator[tuple[ProcessGroup, _Rank]]:
    """This process is the machine's first rank, and starts the others."""
    count, offset = options.nproc, options.group_offset
    gpus = options.gpus if options.device.type == "cuda" else [""] * count
    if len(gpus) < count:
        raise RunError(f"nproc={count} needs as many GPUs in gpu_id, not {options.gpu_id!r}")
    threads = max(1, core_count() // count)
    with TemporaryDirectory() as scratch, ExitStack() as undo:
        place = f"{scratch}/store" if options.n_processes == count else (options.ip, options.port)
        metrics = own_metrics(options.metrics)
        first = _Rank(offset, options.n_processes, threads, gpus[0], place, options.model_class, metrics)
        store, others = first.store(), []
        for local_rank in range(1, count):
            process = new_process(threads)
            undo.callback(process.shutdown, kill_workers=True)
            own = replace(first, rank=offset + local_rank, gpu=gpus[local_rank])
            others.append(process.submit(_run, own))
        store.add("present", 1)
        deadline = time.monotonic() + _TIME_TO_JOIN.total_seconds()
        while (present := store.add("present", 0)) < first.size:  # torch's own wait ignores Ctrl-C
            failure = next((other.exception() for other in others if other.done()), None)
            if failure or time.monotonic() > deadline:
                raise RunError(f"only {present} of {first.size} processes joined: {failure or 'timed out'}")
            time.sleep(0.05)
        with _joined(first, store) as group:
            yield group, first


@contextmanager
def _joined(own: _Rank, store: dist.Store) -> Iterator[ProcessGroup]:
    if own.gpu:
        torch.cuda.set_device(int(own.gpu))
    backend = "cpu:gloo,cuda:nccl" if own.gpu else "gloo"
    dist.init_process_group(
        backend, store=store, rank=own.rank, world_size=own.size, timeout=_LONGEST_VALIDATION
    )
    try:
        yield ProcessGroup(own.threads)
    finally:
        dist.destroy_process_group()


def _run(own: _Rank) -> None:
    with_metric_names({"metrics": own.metrics})
    store = own.store()
    store.add("present", 1)
    with _joined(own, store) as group:
        _train_along(group, own)


def _train_along(group: ProcessGroup, own: _Rank) -> tuple[Path, dict[str, Any]]:
    """Data, options and weights come from the leader, so no machine can differ."""
    values, snapshot, checkpoint = group.broadcast()
    with TemporaryDirectory() as scratch, without_recbole_warnings():
        folder, model = RunFolder(Path(scratch)), own.model if is_users_own(own.model) else values["model"]
        options = configure({"model": model, "gpu_id": own.gpu}, stored=values)
        options = self_contained(options, folder).replace(checkpoint_dir=scratch, log_wandb=False)
        protocol = protocol_of(options)
        trainer = protocol.trainer(protocol.restore(snapshot, folder.atomic_dir))
        trainer.restore(checkpoint)
        trainer.group = group
        while isinstance(message := group.broadcast(), int):  # an epoch, until the result comes
            # Dropout must differ between processes, and come out the same in a resumed run.
            [seed] = np.random.SeedSequence([options.seed, message, group.rank]).generate_state(1)
            torch.manual_seed(seed)
            with deterministic(bool(options.reproducibility) and not own.gpu):
                trainer.epoch_loop._train_epoch(trainer, trainer.loaders.train, message)
    return message
