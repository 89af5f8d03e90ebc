"""What the readers of all formats share: a file as a stream, and a table of cells."""

import gzip
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, AnyStr

import pyarrow as pa

from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size

GZIP_MARK = b"\x1f\x8b"
MAX_LINE_LENGTH = 2**22
_GZIP_SAMPLE_BYTES = 2**25


class Table(ABC):
    """Knows its headings at once, and reads columns on request."""

    name: str
    headings: list[str]

    @abstractmethod
    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        """The cells under the headings at these positions."""

    def place(self, row: int) -> str:
        """Where the user finds a row of `read`."""
        return f"row {row + 1}"


@dataclass
class File:
    """A file that may be gzipped, whatever its name says."""

    path: Path
    name: str  # as the user knows it
    encoding: str | None

    @cached_property
    def start(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(2**14)

    @property
    def gzipped(self) -> bool:
        return self.start.startswith(GZIP_MARK)

    def may_be_cut(self) -> bool:
        """Whether it ends within a line, and has no checksum to show that this is its end."""
        with self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return not self.gzipped and file.read() not in (b"\n", b"\r", b"\0")

    def check_size(self) -> None:
        """gzip records no size above 4 GB, so the start of the file stands for the rest."""
        if self.gzipped:
            with self.path.open("rb") as packed, gzip.open(packed) as unpacked:
                ratio = len(unpacked.read(_GZIP_SAMPLE_BYTES)) / packed.tell()
            check_unpacked_size(self.name, ratio * self.path.stat().st_size)

    def stream(self) -> pa.NativeFile:
        return pa.input_stream(self.path, compression="gzip" if self.gzipped else None)

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.stream(), self.encoding or "utf-8-sig")

    def lines(self, stream: IO[AnyStr]) -> Iterator[AnyStr]:
        """Closes the stream after the last line."""
        with stream:
            while line := stream.readline(MAX_LINE_LENGTH):
                if len(line) == MAX_LINE_LENGTH:
                    raise RunError(f"{self.name} has a line of over {MAX_LINE_LENGTH:,} characters")
                yield line
