"""Opens a file or a DataFrame as a table. The contents tell the format."""

import csv
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import islice
from operator import attrgetter
from tarfile import TarError
from typing import Any
from zipfile import BadZipFile

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_sancf.data.columns import as_text
from recbole_sancf.data.delimited import Delimited, Hints
from recbole_sancf.data.files import File, Table
from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size

_RECORDS_TO_SEARCH = 1000
_RECORDS_AT_ONCE = 2**14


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


class JsonRecords(Table):
    def __init__(self, file: File, hints: Hints, is_list: bool) -> None:
        self.file, self.name, self.is_list = file, file.name, is_list
        records = islice(self._records(dict), _RECORDS_TO_SEARCH)
        self.keys = list(dict.fromkeys(key for record in records for key in record))
        self.headings = hints.renamed(self.name, self.keys)

    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        keys = {f"key{column}": self.keys[column] for column in columns}
        fields = [(name, str | int | float | None, None) for name in keys]
        records = self._records(msgspec.defstruct("Record", fields, rename=keys, gc=False))
        chunks: list[list[pa.Array]] = [[] for _ in columns]
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            for kept, name in zip(chunks, keys, strict=True):
                cells = [
                    value if type(value) is str else _text(value) for value in map(attrgetter(name), batch)
                ]
                kept.append(pa.array(cells, pa.string()))
        return [pa.chunked_array(kept, pa.string()) for kept in chunks]

    def place(self, row: int) -> str:
        return self._where(next(islice(self._texts(), row, None))[0])

    def _where(self, number: int) -> str:
        return f"{'record' if self.is_list else 'line'} {number}"

    def _texts(self) -> Iterator[tuple[int, Any]]:
        if self.is_list:
            with self.file.text() as text:
                yield from enumerate(msgspec.json.decode(text.read(), type=list[msgspec.Raw]), 1)
        else:
            # UTF-8 is left to the parser, which skips the review text without decoding it.
            stream: Any = (
                self.file.text() if self.file.encoding else BufferedReader(self.file.stream(), 2**18)
            )
            yield from (entry for entry in enumerate(self.file.lines(stream), 1) if not entry[1].isspace())

    def _records(self, kind: type) -> Iterator[Any]:
        decode: Callable[[Any], Any] = msgspec.json.Decoder(kind).decode
        for number, text in self._texts():
            try:
                yield decode(text)
            except msgspec.DecodeError:
                try:  # strict JSON has no place for a BOM, for NaN or for half an emoji
                    loose = json.loads(bytes(text) if self.is_list else text, parse_constant=lambda _: None)
                    yield msgspec.convert(loose, kind)
                except (ValueError, msgspec.ValidationError) as error:
                    cause = getattr(error, "msg", error)
                    raise RunError(
                        f"{self.name}, {self._where(number)}: not a whole JSON record ({cause}). "
                        "Each line must hold one, or the file one list of them"
                    ) from error


def _text(value: float | None) -> str:
    return "" if value is None else as_text(value)


class Parquet(Table):
    def __init__(self, file: File, hints: Hints) -> None:
        self.name = file.name
        self.source = pa.BufferReader(file.stream().read()) if file.gzipped else file.stream()
        self.keys = pyarrow.parquet.read_schema(self.source).names
        self.headings = hints.renamed(self.name, self.keys)

    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        names = [self.keys[column] for column in columns]
        with self.source:
            parquet = pyarrow.parquet.ParquetFile(self.source)
            check_unpacked_size(self.name, 8 * len(columns) * parquet.metadata.num_rows)
            return parquet.read(names).select(names).columns


class Frame(Table):
    name = "the DataFrame"

    def __init__(self, frame: pd.DataFrame, hints: Hints) -> None:
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        self.index = frame.index
        self.cells = [*(column for _, column in frame.items()), *map(frame.index.get_level_values, levels)]
        self.headings = [*hints.renamed(self.name, list(map(str, frame))), *map(str, levels)]

    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        return [pa.chunked_array(_cells(self.cells[column])) for column in columns]

    def place(self, row: int) -> str:
        return f"index {self.index[row]}"


def _cells(column: pd.Series | pd.Index) -> pa.Array | pa.ChunkedArray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":  # may mix numbers and text
        column = column.map(as_text, na_action="ignore").astype("string")
    return pa.array(column, from_pandas=True)
