"""Downloads a dataset. Nothing reaches its place until it is whole and checked."""

import gzip
import logging
import shutil
import urllib.request
import zlib
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from tqdm import tqdm

from recbole_sancf.data.archives import is_zip, unpack
from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size
from recbole_sancf.tables.base import File

logger = logging.getLogger(__name__)
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 2**20
_UNEXPECTED = "it is not the archive that was expected"


def download(url: str, folder: Path, publishers_file: str | None, progress: bool) -> None:
    """A zip is unpacked into the folder, as RecBole does. The publisher's file goes beside the folder."""
    logger.info(f"download  {url}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            received = Path(scratch, "received", Path(urlsplit(url).path).name[-100:] or "file")
            received.parent.mkdir()
            _fetch(url, received, progress)
            if is_zip(received):
                unpack(received, "it", Path(scratch, folder.name))
                for path in Path(scratch).glob("*.inter"):
                    _check_start(path, b":token")
                folder.mkdir(exist_ok=True)
                unpacked = filter(Path.is_file, Path(scratch).iterdir())
                # The interactions mark a dataset as present, so they move last.
                for path in sorted(unpacked, key=lambda path: path.suffix == ".inter"):
                    _place(path, folder / path.name)
            elif publishers_file and File(received, "it", None).gzipped:
                _check_start(received, b'{"')
                _read_through(received)
                _place(received, folder.parent / publishers_file)
            else:
                raise RunError(_UNEXPECTED)
    except (OSError, ValueError, HTTPException, EOFError, zlib.error) as error:
        raise RunError(f"cannot download {url} ({getattr(error, 'reason', None) or error})") from error


def _fetch(url: str, path: Path, progress: bool) -> None:
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0))
        check_unpacked_size("it", size)
        bar = {"total": size or None, "desc": path.name, "leave": False, "disable": not progress}
        with tqdm.wrapattr(response, "read", **bar) as counted:
            shutil.copyfileobj(counted, file, _CHUNK_BYTES)
        if file.tell() < size:
            raise RunError(f"it was cut off after {file.tell():,} of {size:,} bytes")


def _check_start(path: Path, expected: bytes) -> None:
    with File(path, "it", None).bytes() as stream:
        if expected not in stream.read(100):
            raise RunError(_UNEXPECTED)


def _read_through(path: Path) -> None:
    """gzip checks its sum at the end."""
    File(path, "it", None).check_size()
    with gzip.open(path) as unpacked:
        while unpacked.read(_CHUNK_BYTES):
            pass


def _place(path: Path, target: Path) -> None:
    if not target.exists():  # the user's own, or from a run that downloaded at the same time
        path.replace(target)
