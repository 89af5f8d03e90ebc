"""Loss and validation curves for TensorBoard."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import scalar


class Curves:
    """What trainers use of `SummaryWriter`, whose thread dies with a traceback on a full disk."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / f"events.out.tfevents.{time.time_ns()}"

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        event = Event(wall_time=time.time(), step=step, summary=scalar(tag, value))
        self.file.parent.mkdir(exist_ok=True)
        with self.file.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def add_hparams(self, *_: object) -> None:
        """`config.yaml` holds them."""
