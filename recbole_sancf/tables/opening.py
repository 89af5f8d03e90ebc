"""Tells a table's format from its contents."""

import csv
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tarfile import TarError
from zipfile import BadZipFile

import msgspec
import pandas as pd
import pyarrow as pa

from recbole_sancf.errors import RunError
from recbole_sancf.tables.base import File, Table
from recbole_sancf.tables.columnar import Frame, Parquet
from recbole_sancf.tables.delimited import Delimited
from recbole_sancf.tables.json_records import JsonRecords
from recbole_sancf.tables.layout import Hints


@contextmanager
def opened(source: File | pd.DataFrame, hints: Hints) -> Iterator[Table]:
    with explaining_faults(source.name if isinstance(source, File) else Frame.name):
        yield _table(source, hints) if isinstance(source, File) else Frame(source, hints)


@contextmanager
def explaining_faults(name: str) -> Iterator[None]:
    """Within the block, whatever is wrong with a file becomes one message that names it."""
    try:
        yield
    except UnicodeError as error:
        raise RunError(
            f"{name} is binary (and no Parquet, gzip or zip), or is text in another encoding: "
            "name that with an option such as --encoding=cp1252 or --encoding=utf-16"
        ) from error
    except (BadZipFile, TarError) as error:
        raise RunError(f"cannot read {name}: the archive is damaged or cut short ({error})") from error
    except (OSError, EOFError, zlib.error, pa.ArrowException, msgspec.DecodeError, csv.Error) as error:
        raise RunError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _table(file: File, hints: Hints) -> Table:
    file.check_size()
    with file.stream() as stream:
        if stream.read(4) == b"PAR1":
            return Parquet(file, hints)
    with file.text() as text:
        start = text.read(1000).lstrip()
    if re.search(r'\A\[?\s*\{|\n\{"\w+":', start):
        return JsonRecords(file, hints, is_list=start[0] == "[")
    return Delimited(file, hints)
