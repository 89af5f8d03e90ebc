"""What the readers of all formats share: a file as a stream, and a table of cells."""

import csv
import errno
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from tarfile import TarError
from typing import IO, AnyStr, NamedTuple
from zipfile import BadZipFile

import pyarrow as pa

from recbole_sancf.data.columns import columns_for
from recbole_sancf.errors import RunError, cannot
from recbole_sancf.files import check_unpacked_size

MAX_LINE_LENGTH = 2**22
_SAMPLE_BYTES = 2**25
_MARKS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh\d1AY&SY", "xz": rb"\xfd7zXZ\0", "zstd": rb"\x28\xb5\x2f\xfd"}
_DAMAGE = (OSError, EOFError, NotImplementedError, csv.Error, pa.ArrowException)
_DAMAGE_OF_PACKING = (BadZipFile, TarError, zlib.error, lzma.LZMAError)


@contextmanager
def explaining_faults(name: object) -> Iterator[None]:
    """Within the block, whatever is wrong with a file becomes one message that names it."""
    try:
        yield
    except UnicodeError as error:
        raise RunError(
            f"{name} is binary (and no Parquet, workbook or archive), or is text in another encoding: "
            "name that with an option such as --encoding=cp1252 or --encoding=utf-16"
        ) from error
    except _DAMAGE + _DAMAGE_OF_PACKING as error:
        # EINVAL comes from a damaged zip, whose index points before the start of the file.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise cannot("read", name, error) from error
        raise RunError(
            f"cannot read {name}: it is damaged or cut short. Get it again, or save it again"
        ) from error


def codec_of(start: bytes) -> str | None:
    return next((codec for codec, mark in _MARKS.items() if re.match(mark, start)), None)


def decompressed(source: Path | IO[bytes], codec: str | None) -> pa.NativeFile:
    if codec == "xz":  # which Arrow lacks
        return pa.input_stream(lzma.open(source), compression=None)
    return pa.input_stream(source, compression=codec)


class _SmallReads(io.FileIO):
    """No decompressor can read far ahead in it, so its position tells what has been used."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(min(size or 0, 256))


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
    layout: str | None = None
    escaped_quotes: bool = False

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
    """A file that may be compressed, whatever its name says."""

    path: Path
    name: str  # as the user knows it
    encoding: str | None
    _: KW_ONLY
    sheet: str = ""  # of a workbook

    @cached_property
    def start(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(2**14)

    @property
    def codec(self) -> str | None:
        return codec_of(self.start)

    def may_be_cut(self) -> bool:
        """Whether it ends within a line, and has no checksum to show that this is its end."""
        with self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return not self.codec and file.read() not in (b"\n", b"\r", b"\0")

    def check_size(self) -> None:
        """A stream need not record its size, so its start stands for the rest."""
        if self.codec:
            with _SmallReads(self.path) as packed, decompressed(packed, self.codec) as unpacked:
                ratio = len(unpacked.read(_SAMPLE_BYTES)) / packed.tell()
            check_unpacked_size(self.name, ratio * self.path.stat().st_size)

    def mark(self) -> bytes:
        """The first bytes once it is unpacked, which tell a binary format."""
        self.check_size()
        with self.stream() as stream:
            return stream.read(4)

    def stream(self) -> pa.NativeFile:
        return decompressed(self.path, self.codec)

    def seekable(self) -> Path | pa.NativeFile:
        return pa.BufferReader(self.stream().read()) if self.codec else self.path

    def text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self.stream(), self.encoding or "utf-8-sig")

    def lines(self, stream: IO[AnyStr]) -> Iterator[AnyStr]:
        """Closes the stream after the last line."""
        with stream:
            while line := stream.readline(MAX_LINE_LENGTH):
                if len(line) == MAX_LINE_LENGTH:
                    raise RunError(f"{self.name} has a line of over {MAX_LINE_LENGTH:,} characters")
                yield line


@dataclass(kw_only=True)
class InMemory(File):
    contents: bytes

    @cached_property
    def start(self) -> bytes:
        return self.contents[: 2**14]

    def may_be_cut(self) -> bool:
        return False

    def stream(self) -> pa.NativeFile:
        return pa.BufferReader(self.contents)


class ParquetFolder(File):
    """As Spark and Dask write a table."""

    start = b"PAR1"

    def mark(self) -> bytes:
        return self.start

    @cached_property
    def paths(self) -> list[Path]:
        """Names that start with a dot or an underscore hold no rows. Those of parts count up."""
        paths = [path for path in self.path.rglob("*.parquet") if path.is_file()]
        paths = [p for p in paths if not any(name[0] in "._" for name in p.relative_to(self.path).parts)]
        return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
