"""What the readers of all formats share: a file as a stream, and a table of cells."""

import gzip
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, AnyStr, NamedTuple

import pyarrow as pa

from recbole_sancf.data.columns import columns_for
from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size

GZIP_MARK = b"\x1f\x8b"
MAX_LINE_LENGTH = 2**22
_GZIP_SAMPLE_BYTES = 2**25


class Table(NamedTuple):
    name: str
    headings: list[str]
    read: Callable[[list[int]], list[pa.ChunkedArray]]  # the cells under the headings at these positions
    place: Callable[[int], str]  # where the user finds a row of those


class Hints(NamedTuple):
    """What the caller knows of a file."""

    separator: str  # tried first
    is_header: Callable[[list[str]], bool]
    columns: list[str] | None  # in place of a header
    fields: list[str]  # the user, the item, the time and the rating

    def renamed(self, name: str, header: list[str]) -> list[str]:
        """The headings of a table that names all of its columns."""
        if self.columns and len(self.columns) != len(header):
            raise RunError(f"columns names {len(self.columns)}, but {name} has {len(header)}")
        self.refuse_contradiction(name, header)
        return self.columns or header

    def refuse_contradiction(self, name: str, header: list[str]) -> None:
        """A shorter header lacks its first cell, as R leaves out that of the row names."""
        columns = (self.columns or [])[-len(header) :]
        by_header = {at: field for field in self.fields for at in columns_for(field, header)}
        for field in self.fields:
            for at in columns_for(field, columns):
                if by_header.get(at, field) != field:
                    raise RunError(
                        f"columns has {columns[at]!r} where the header of {name} has {header[at]!r}: "
                        "leave columns out, and the header is used"
                    )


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
