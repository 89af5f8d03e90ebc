"""A file inside a zip, a tar, or a tar in a zip. It is read as a stream, and never unpacked to disk."""

import io
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import IO, Any
from zipfile import ZipFile, ZipInfo, is_zipfile

import pyarrow as pa

from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size
from recbole_sancf.tables.base import GZIP_MARK, File

_CHUNK_BYTES = 2**22
_TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz")


@dataclass
class Member(File):
    """`path` is the archive."""

    wanted: str  # the file's name, in whichever folder

    @cached_property
    def start(self) -> bytes:
        """Kept, since a reader looks at it several times, and a tar may hold gigabytes before it."""
        with ExitStack() as stack:
            return self._streams(stack)[-1].read(_CHUNK_BYTES)

    def stream(self) -> pa.NativeFile:
        return _unpacked(io.BufferedReader(_Joined(self._chunks())), self.gzipped)

    def check_size(self) -> None:
        """An archive lists its sizes, which `_streams` checks."""

    def may_be_cut(self) -> bool:
        return False

    def _chunks(self) -> Iterator[bytes]:
        yield self.start
        with ExitStack() as stack:
            streams = self._streams(stack)
            outermost, member = streams[0], streams[-1]
            member.read(len(self.start))
            # zlib releases the GIL, so the next chunk is unpacked while this one is parsed.
            ahead = stack.enter_context(ThreadPoolExecutor(1))
            coming = ahead.submit(member.read, _CHUNK_BYTES)
            while chunk := coming.result():
                coming = ahead.submit(member.read, _CHUNK_BYTES)
                yield chunk
            while outermost.read(_CHUNK_BYTES):  # zip and gzip check their sums at the end
                pass

    def _streams(self, stack: ExitStack) -> list[Any]:
        """From the outermost that has a checksum to the member's own."""
        streams: list[Any] = []
        if self.path.name.endswith(_TAR_SUFFIXES):
            packed: Any = stack.enter_context(self.path.open("rb"))
        else:
            zipped = stack.enter_context(ZipFile(self.path))
            if not (entry := _entry(zipped, self.wanted)):
                raise RunError(f"{self.path} holds no {self.wanted}")
            check_unpacked_size(self.name, entry.file_size)
            streams.append(packed := stack.enter_context(zipped.open(entry)))
            if not entry.filename.endswith(_TAR_SUFFIXES):
                return streams
        streams.append(stack.enter_context(closing(_unpacked(packed, packed.peek(2)[:2] == GZIP_MARK))))
        tar = stack.enter_context(tarfile.open(fileobj=streams[-1], mode="r|", bufsize=_CHUNK_BYTES))  # noqa: SIM115
        for member in tar:
            check_unpacked_size(self.name, member.offset_data + member.size)
            if member.isfile() and base_name(member.name) == self.wanted:
                return [*streams, tar.extractfile(member)]
        raise RunError(f"{self.path} holds no {self.wanted}")


def may_hold(archive: Path, name: str) -> bool:
    """A tar has no index. A zip that was cut off has lost its own, and reading it will say so."""
    if archive.name.endswith(_TAR_SUFFIXES) or not is_zipfile(archive):
        return True
    with ZipFile(archive) as zipped:
        return _entry(zipped, name) is not None


def files_of(zipped: ZipFile) -> list[tuple[str, ZipInfo]]:
    """By their names, and without those that macOS adds, which start with a dot."""
    files = [(base_name(entry.filename), entry) for entry in zipped.infolist() if not entry.is_dir()]
    return [(name, entry) for name, entry in files if not name.startswith(".")]


def base_name(path: str) -> str:
    return PureWindowsPath(path).name  # both kinds of slash end a folder


def _entry(zipped: ZipFile, wanted: str) -> ZipInfo | None:
    """The file itself, or the tar that should hold it."""
    files = files_of(zipped)
    if len(files) == 1 and Path(str(zipped.filename)).stem == wanted:
        return files[0][1]
    named = [entry for name, entry in files if name == wanted]
    return next(iter(named or [entry for name, entry in files if name.endswith(_TAR_SUFFIXES)]), None)


def _unpacked(stream: IO[bytes], is_gzipped: bool) -> pa.NativeFile:
    return pa.input_stream(stream, compression="gzip" if is_gzipped else None)


class _Joined(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks, self.chunk = chunks, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self.chunk.readinto(buffer):
            return count
        self.chunk = io.BytesIO(next(self.chunks, b""))
        return self.chunk.readinto(buffer)
