"""Opens a file or a DataFrame as a table. The contents tell the format."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from recbole_sancf.data.columns import NEGATIVES, as_text, columns_for
from recbole_sancf.data.delimited import delimited_table
from recbole_sancf.data.files import File, Hints, ParquetFolder, Table, explaining_faults
from recbole_sancf.data.user_lines import is_a_table, user_lines_table
from recbole_sancf.data.workbook import sheet_as_text
from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size

FRAME_NAME = "the DataFrame"
_RECORDS_TO_SEARCH = 1000
_RECORDS_AT_ONCE = 2**14
_NO_RECORD = "not a whole JSON record. Give one on each line, or one list of them"
_Cell = str | int | float | None


@contextmanager
def opened(source: File | pd.DataFrame, hints: Hints) -> Iterator[Table]:
    with explaining_faults(source.name if isinstance(source, File) else FRAME_NAME):
        yield _file_table(source, hints) if isinstance(source, File) else _frame_table(source, hints)


def _file_table(file: File, hints: Hints) -> Table:
    mark = file.mark()
    if mark == b"PAR1":
        if hints.layout:
            raise is_a_table(file)
        return _parts_table(file, hints) if isinstance(file, ParquetFolder) else _parquet_table(file, hints)
    if mark == b"PK\x03\x04":
        file = sheet_as_text(file)
    if hints.layout:
        return user_lines_table(file, hints)
    with file.text() as text:
        start = text.read(1000).lstrip()
    is_json = re.search(r'\A\[?\s*\{|\n\{"\w+":', start)
    return _json_table(file, hints, is_list=start[0] == "[") if is_json else delimited_table(file, hints)


def _json_table(file: File, hints: Hints, is_list: bool) -> Table:
    """JSON lines, or one list of records. msgspec skips the values that are not wanted, such as reviews."""
    unit = "record" if is_list else "line"

    def texts() -> Iterator[tuple[int, Any]]:
        stream: Any = file.text() if is_list or file.encoding else BufferedReader(file.stream(), 2**18)
        with stream:
            if is_list:
                yield from enumerate(_json_list(file.name, stream.read()), 1)
            else:
                yield from (entry for entry in enumerate(file.lines(stream), 1) if not entry[1].isspace())

    def records(kind: type) -> Iterator[Any]:
        decode: Any = msgspec.json.Decoder(kind).decode
        for number, text in texts():
            try:
                yield decode(text)
            except msgspec.DecodeError:
                try:  # strict JSON has no place for a BOM, for NaN or for half an emoji
                    loose = json.loads(bytes(text) if is_list else text, parse_constant=lambda _: None)
                    yield msgspec.convert(loose, kind)
                except (ValueError, msgspec.ValidationError) as error:
                    is_nested = isinstance(error, msgspec.ValidationError) and isinstance(loose, dict)
                    problem = (
                        "each field that is read must be one text or number" if is_nested else _NO_RECORD
                    )
                    raise RunError(f"{file.name}, {unit} {number}: {problem}") from error

    def read(columns: list[int]) -> list[pa.ChunkedArray]:
        names = {f"key{column}": keys[column] for column in columns}
        lists = [f"key{column}" for column in columns_for(NEGATIVES, headings)]
        fields = [(name, _Cell | list[_Cell] if name in lists else _Cell, None) for name in names]
        rows = records(msgspec.defstruct("Record", fields, rename=names, gc=False))
        chunks: list[list[pa.Array]] = [[] for _ in columns]
        while batch := list(islice(rows, _RECORDS_AT_ONCE)):
            for kept, name in zip(chunks, names, strict=True):
                values = map(attrgetter(name), batch)
                cells = [v if type(v) is str else "" if v is None else as_text(v) for v in values]
                kept.append(pa.array(cells, pa.string()))
        return [pa.chunked_array(kept, pa.string()) for kept in chunks]

    keys = list(dict.fromkeys(key for record in islice(records(dict), _RECORDS_TO_SEARCH) for key in record))
    headings = hints.renamed(file.name, keys)
    return Table(file.name, headings, read, lambda row: f"{unit} {next(islice(texts(), row, None))[0]}")


def _json_list(name: str, text: str) -> list[msgspec.Raw]:
    try:
        return msgspec.json.decode(text, type=list[msgspec.Raw])
    except msgspec.DecodeError as error:
        raise RunError(
            f"{name} is cut short, or no JSON list: save it again, with a record on each line"
        ) from error


def _parquet_table(file: File, hints: Hints) -> Table:
    parquet = pyarrow.parquet.ParquetFile(file.seekable())
    keys = parquet.schema_arrow.names

    def read(columns: list[int]) -> list[pa.ChunkedArray]:
        check_unpacked_size(file.name, 8 * len(columns) * parquet.metadata.num_rows)
        with parquet:
            return parquet.read(names := [keys[column] for column in columns]).select(names).columns

    return Table(file.name, hints.renamed(file.name, keys), read, lambda row: f"row {row + 1}")


def _parts_table(folder: ParquetFolder, hints: Hints) -> Table:
    """A folder such as `year=2024` holds a column too, which stays text."""
    schemas = {path: pyarrow.parquet.read_schema(path) for path in folder.paths}
    first, *others = schemas
    for other in others:
        if set(schemas[other].names) != set(schemas[first].names):
            raise RunError(f"{first} and {other} differ in their columns, so they are no parts of one table")
    places = first.relative_to(folder.path).parent.parts
    by_folder = pa.schema((name.partition("=")[0], pa.string()) for name in places if "=" in name)
    by_folder = pa.schema(field for field in by_folder if field.name not in schemas[first].names)
    try:
        schema = pa.unify_schemas([*schemas.values(), by_folder], promote_options="permissive")
    except pa.ArrowException as error:
        raise RunError(f"the parts of {folder.name} differ in a column's type: save them alike") from error
    parts = pyarrow.dataset.dataset(
        list(map(str, schemas)),
        schema,
        partitioning=pyarrow.dataset.partitioning(by_folder, flavor="hive"),
        partition_base_dir=str(folder.path),
    )
    keys = parts.schema.names

    def read(columns: list[int]) -> list[pa.ChunkedArray]:
        check_unpacked_size(folder.name, 8 * len(columns) * parts.count_rows())
        return parts.to_table([keys[column] for column in columns]).columns

    return Table(folder.name, hints.renamed(folder.name, keys), read, lambda row: f"row {row + 1}")


def frame_columns(frame: pd.DataFrame) -> tuple[list[str], list[pd.Series | pd.Index]]:
    """With their headings. Named levels of the index come last."""
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    series = [*(column for _, column in frame.items()), *map(frame.index.get_level_values, levels)]
    return list(map(str, [*frame, *levels])), series


def _frame_table(frame: pd.DataFrame, hints: Hints) -> Table:
    headings, series = frame_columns(frame)

    def cells(column: pd.Series | pd.Index) -> pa.ChunkedArray:
        if isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
            column = column.astype(object)
        may_be_mixed = column.dtype == object and pd.api.types.infer_dtype(column) != "string"
        if may_be_mixed or column.dtype.kind == "c":  # Arrow has no complex numbers
            column = column.map(as_text, na_action="ignore").astype("string")
        return pa.chunked_array(pa.array(column, from_pandas=True))

    headings[: frame.shape[1]] = hints.renamed(FRAME_NAME, headings[: frame.shape[1]])
    return Table(
        FRAME_NAME, headings, lambda at: [cells(series[n]) for n in at], lambda n: f"index {frame.index[n]}"
    )
