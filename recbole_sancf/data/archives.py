"""Zip and tar archives. A publisher's large member is read as a stream, and any other is unpacked."""

import io
import shutil
import tarfile
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any
from zipfile import ZipFile, ZipInfo, is_zipfile

import pyarrow as pa

from recbole_sancf.data.files import File, codec_of, decompressed, explaining_faults
from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size, replacing

MAX_MEMBERS = 100_000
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
        return decompressed(io.BufferedReader(_Joined(self._chunks())), self.codec)

    def check_size(self) -> None:
        """An archive lists its sizes, which `_streams` checks."""

    def seekable(self) -> pa.NativeFile:
        return pa.BufferReader(self.stream().read())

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
            streams.append(packed := stack.enter_context(_opened(zipped, entry)))
            if not entry.filename.endswith(_TAR_SUFFIXES):
                return streams
        streams.append(stack.enter_context(closing(decompressed(packed, codec_of(packed.peek(16))))))
        for name, _, contents in _tar_files(streams[-1], self.name):
            if base_name(name) == self.wanted:
                return [*streams, contents]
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


def _opened(zipped: ZipFile, entry: ZipInfo) -> IO[bytes]:
    try:
        return zipped.open(entry)
    except RuntimeError as error:
        raise RunError(f"{zipped.filename} has a password, or a rare compression: unpack it") from error


def base_name(path: str) -> str:
    return PureWindowsPath(path).name  # both kinds of slash end a folder


def _entry(zipped: ZipFile, wanted: str) -> ZipInfo | None:
    """The file itself, or the tar that should hold it."""
    files = files_of(zipped)
    if len(files) == 1 and Path(str(zipped.filename)).stem == wanted:
        return files[0][1]
    named = [entry for name, entry in files if name == wanted]
    return next(iter(named or [entry for name, entry in files if name.endswith(_TAR_SUFFIXES)]), None)


def _tar_files(stream: Any, label: object) -> Iterator[tuple[str, int, Any]]:
    """The name, size and contents of each. Closing a tar that is only read frees nothing."""
    tar = tarfile.open(fileobj=stream, mode="r|", bufsize=_CHUNK_BYTES)  # noqa: SIM115
    for number, member in enumerate(tar):
        check_unpacked_size(label, member.offset_data + member.size)
        if number == MAX_MEMBERS:
            raise RunError(f"{label} holds over {MAX_MEMBERS:,} files: unpack the one that you need")
        if member.isfile() and not base_name(member.name).startswith("."):
            yield member.name, member.size, tar.extractfile(member)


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


def is_archive(path: Path) -> bool:
    with explaining_faults(str(path)), File(path, str(path), None).stream() as stream:
        return is_zip(path) or stream.read(265)[257:] in (b"ustar\x0000", b"ustar  \0")


def _files(archive: Path, label: object) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    """The name and size of each, and what opens it."""
    if is_zip(archive):
        with ZipFile(archive) as zipped:
            yield from ((e.filename, e.file_size, partial(_opened, zipped, e)) for _, e in files_of(zipped))
        return
    (file := File(archive, str(label), None)).check_size()
    with file.stream() as stream:
        for name, size, contents in _tar_files(stream, label):
            yield name, size, partial(closing, contents)
        while stream.read(_CHUNK_BYTES):  # the checksum comes last
            pass


def listing(archive: Path, label: object) -> dict[str, int]:
    """The size of each file, by its path."""
    with explaining_faults(label):
        return {name: size for name, size, _ in _files(archive, label)}


def extract(archive: Path, targets: dict[str, Path], label: object) -> None:
    """No path inside the archive is followed."""
    total = 0
    with explaining_faults(label):
        for name, size, opened in _files(archive, label):
            if name in targets:
                check_unpacked_size(label, total := total + size)
                with opened() as packed, replacing(targets[name]) as file:
                    shutil.copyfileobj(packed, file)


def unpack(archive: Path, label: object, target: Path, kinds: Collection[str] | None = None) -> None:
    """Writes the dataset's files as `target.inter` and so on."""
    sizes = listing(archive, label)
    members = _by_suffix(list(sizes), label, [target.name, archive.stem])
    check_unpacked_size(label, sum(sizes[name] for name in members.values()))
    wanted = [suffix for suffix in members if kinds is None or suffix.rpartition(".")[2] in ("inter", *kinds)]
    extract(archive, {members[suffix]: Path(f"{target}.{suffix}") for suffix in wanted}, label)


def _by_suffix(paths: list[str], label: object, likely_stems: list[str]) -> dict[str, str]:
    if not paths:
        raise RunError(f"{label} is empty")
    if len(paths) == 1:
        return {"inter": paths[0]}
    inters = [base_name(path) for path in paths if path.endswith(".inter")]
    stems = {name.partition(".")[0] for name in inters}
    stems = stems.intersection(likely_stems) or stems
    if len(stems) != 1 or len(set(inters)) < len(inters):
        raise RunError(
            f"{label} holds {'several .inter files' if stems else 'several files'}{choice(label, paths)}"
        )
    prefix = f"{stems.pop()}."
    return {
        base_name(path).removeprefix(prefix): path for path in paths if base_name(path).startswith(prefix)
    }


def choice(archive: object, paths: list[str]) -> str:
    return f". It has {', '.join(paths[:10])}: name one, as in {archive}/{paths[0]}" if paths else ""
