"""Downloads a dataset. Nothing reaches its place until it is whole and checked."""

import logging
import shutil
import urllib.request
import zlib
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from zipfile import BadZipFile, ZipFile

from tqdm import tqdm

from recbole_sancf.data.archives import is_zip, unpack
from recbole_sancf.data.files import File
from recbole_sancf.data.publishers import Publisher
from recbole_sancf.errors import RunError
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
            if publisher.is_own_zip(received):
                with ZipFile(received) as zipped:
                    check_unpacked_size("it", sum(entry.file_size for entry in zipped.infolist()))
                    if damaged := zipped.testzip():
                        raise RunError(f"its {damaged} is damaged")
                places = {received: folder / f"{publisher.file.removesuffix('.zip')}.zip"}
            elif is_zip(received):
                unpack(received, "it", Path(scratch, folder.name))
                # The interactions mark a dataset as present, so they move last.
                files = sorted(Path(scratch).glob("*.*"), key=lambda path: path.suffix == ".inter")
                _check_text(files[-1], b":token")
                places = {path: folder / path.name for path in files}
            elif publisher.file.endswith(".gz") and File(received, "it", None).codec:
                _check_text(received, b'{"')
                places = {received: folder.parent / publisher.file}
            else:
                raise RunError(_UNEXPECTED)
            for path, target in places.items():
                if not target.exists():  # the user's own, or from a run that downloaded at the same time
                    target.parent.mkdir(exist_ok=True)
                    path.replace(target)
    except (OSError, ValueError, HTTPException, EOFError, zlib.error, BadZipFile) as error:
        raise RunError(f"cannot download {url} ({getattr(error, 'reason', None) or error})") from error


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
