"""Zip and tar archives. A member is read as a stream; only RecBole's own zips are unpacked."""

import io
import shutil
import tarfile
import zlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import IO, Any
from zipfile import BadZipFile, ZipFile, ZipInfo, is_zipfile

import pyarrow as pa

from recbole_sancf.data.files import GZIP_MARK, File
from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size, replacing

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


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def unpack(archive: Path, label: object, target: Path, kinds: Collection[str] | None = None) -> None:
    """Writes the dataset's files as `target.inter` and so on. No path inside the archive is followed."""
    try:
        with ZipFile(archive) as zipped:
            members = _by_suffix(files_of(zipped), label, [target.name, archive.stem])
            check_unpacked_size(label, sum(member.file_size for member in members.values()))
            for suffix, member in members.items():
                if kinds is None or suffix.rpartition(".")[2] in ("inter", *kinds):
                    with zipped.open(member) as packed, replacing(Path(f"{target}.{suffix}")) as file:
                        shutil.copyfileobj(packed, file)
    except (BadZipFile, EOFError, zlib.error, RuntimeError) as error:
        raise RunError(f"{label} is damaged, or no zip that Python reads ({error})") from error


def _by_suffix(
    files: list[tuple[str, ZipInfo]], label: object, likely_stems: list[str]
) -> dict[str, ZipInfo]:
    if len(files) == 1:
        return {"inter": files[0][1]}
    inters = [name for name, _ in files if name.endswith(".inter")]
    stems = {name.partition(".")[0] for name in inters}
    stems = stems.intersection(likely_stems) or stems
    if len(stems) != 1 or len(set(inters)) < len(inters):
        advice = (
            "save it as CSV" if "workbook.xml" in dict(files) else "unpack it, and give one file as --dataset"
        )
        raise RunError(f"{label} holds {'several .inter files' if stems else 'several files'}: {advice}")
    prefix = f"{stems.pop()}."
    return {name.removeprefix(prefix): member for name, member in files if name.startswith(prefix)}
