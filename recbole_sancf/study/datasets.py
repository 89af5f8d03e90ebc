"""A study reads each dataset once."""

from pathlib import Path

from recbole_sancf.data.frames import Frames
from recbole_sancf.data.snapshot import Data
from recbole_sancf.folder import save_tensors
from recbole_sancf.options.schema import Options, Values
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.log import log_data
from recbole_sancf.study.cache_key import short_hash


class Datasets:
    def __init__(self) -> None:
        self._latest: dict[str, Data] = {}  # one at a time, to bound the memory
        self._snapshots: dict[str, tuple[Path | None, Values]] = {}
        self._logged: set[str] = set()

    def load(self, name: str, options: Options, frames: Frames | None) -> Data:
        if (key := short_hash(name, protocol_of(options).data_key())) not in self._latest:
            self._latest.clear()
            self._latest[key] = protocol_of(options).load(frames)
        return self._latest[key]

    def snapshot(
        self, name: str, options: Options, frames: Frames | None, scratch: Path
    ) -> tuple[Path | None, Values]:
        """The file that runs copy as their `data.pth`, and the data's digest, fingerprint and counts.

        Sequences and knowledge graphs have no such file: each run prepares its own.
        """
        protocol = protocol_of(options)
        if (key := short_hash(name, protocol.data_key())) not in self._snapshots:
            snapshot = (data := self.load(name, options, frames)).snapshot()
            self._latest.clear()
            if name not in self._logged:
                self._logged.add(name)
                log_data(options, data)
            file = scratch / f"{short_hash(key, snapshot['fingerprint'])}.pth" if snapshot["packed"] else None
            if file:
                save_tensors(file, snapshot)
            self._snapshots[key] = file, data.splits.summary() | {"digest": snapshot["fingerprint"]}
        return self._snapshots[key]
