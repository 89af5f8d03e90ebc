"""Downloads a dataset. Nothing reaches its place until it is whole and checked."""

import logging
import shutil
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from ssl import SSLError
from tempfile import TemporaryDirectory
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from zipfile import ZipFile

from tqdm import tqdm

from recbole_sancf.data.archives import is_zip, unpack
from recbole_sancf.data.files import File, explaining_faults
from recbole_sancf.data.publishers import Publisher
from recbole_sancf.errors import RunError, cannot
from recbole_sancf.files import check_unpacked_size
from recbole_sancf.version import __version__

logger = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**20
_USER_AGENT = f"Mozilla/5.0 (compatible; recbole-sancf/{__version__})"  # many hosts refuse Python's own
_UNEXPECTED = "it is not the archive that was expected"


def download(url: str, folder: Path, publisher: Publisher, progress: bool) -> None:
    """RecBole's zip is unpacked into the folder, as RecBole does. The publisher's file stays packed."""
    logger.info(f"download  {url}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            received = Path(scratch, "received", Path(urlsplit(url).path).name[-100:] or "file")
            received.parent.mkdir()
            _fetch(url, received, progress)
            with explaining_faults("it"):
                places = _checked(received, Path(scratch), folder, publisher)
            for path, target in places.items():
                if not target.exists():  # the user's own, or from a run that downloaded at the same time
                    target.parent.mkdir(exist_ok=True)
                    path.replace(target)
    except (OSError, RunError) as error:
        cause = error if isinstance(error, RunError) else cannot("write", folder, error)
        raise RunError(f"cannot download {url} ({cause})") from error


def _checked(received: Path, scratch: Path, folder: Path, publisher: Publisher) -> dict[Path, Path]:
    """Each file, with the place that it is to move to."""
    if publisher.is_own_zip(received):
        with ZipFile(received) as zipped:
            check_unpacked_size("it", sum(entry.file_size for entry in zipped.infolist()))
            if damaged := zipped.testzip():
                raise RunError(f"its {damaged} is damaged")
        return {received: folder / f"{publisher.file.removesuffix('.zip')}.zip"}
    if is_zip(received):
        unpack(received, "it", scratch / folder.name)
        # The interactions mark a dataset as present, so they move last.
        files = sorted(scratch.glob("*.*"), key=lambda path: path.suffix == ".inter")
        _check_text(files[-1], b":token")
        return {path: folder / path.name for path in files}
    if publisher.file.endswith(".gz") and File(received, "it", None).codec:
        _check_text(received, b'{"')
        return {received: folder.parent / publisher.file}
    raise RunError(_UNEXPECTED)


@contextmanager
def _explaining_network() -> Iterator[None]:
    try:
        yield
    except HTTPError as error:
        raise RunError(f"the server refuses, with status {error.code}") from error
    except (URLError, HTTPException, ConnectionError, TimeoutError, SSLError, UnicodeError) as error:
        raise RunError("the connection fails: check the address, the network and any proxy") from error


@_explaining_network()
def _fetch(url: str, path: Path, progress: bool) -> None:
    request = urllib.request.Request(url, headers={"User-Agent": _USER_AGENT})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0))
        check_unpacked_size("it", size)
        bar = {"total": size or None, "desc": path.name, "leave": False, "disable": not progress}
        with tqdm.wrapattr(response, "read", **bar) as counted:
            shutil.copyfileobj(counted, file, _CHUNK_BYTES)
        if file.tell() < size:
            raise RunError(f"it was cut off after {file.tell():,} of {size:,} bytes")


def _check_text(path: Path, expected_start: bytes) -> None:
    """Reads it through, since gzip has its checksum at the end."""
    (file := File(path, "it", None)).check_size()
    with file.stream() as stream:
        if expected_start not in stream.read(100):
            raise RunError(_UNEXPECTED)
        while stream.read(_CHUNK_BYTES):
            pass
