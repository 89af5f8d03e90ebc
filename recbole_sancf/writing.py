"""Writes tables part by part, as CSV or Parquet."""

import gzip
import re
from collections.abc import Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from recbole_sancf.errors import RunError
from recbole_sancf.files import replacing

# A spreadsheet runs a cell that starts with one of these. The apostrophe is here to keep escaping reversible.
_FORMULA_START = r"^[=+\-@\t\r']"


def unescaped(cell: str) -> str:
    """The text that `write_csv` was given."""
    return cell[1:] if cell.startswith("'") and re.match(_FORMULA_START, cell[1:]) else cell


def check_suffix(path: Path) -> None:
    if not path.name.lower().endswith((".csv", ".csv.gz", ".parquet")):
        raise RunError(f"cannot write {path}: its name must end in .csv, .csv.gz or .parquet")


def write_table(parts: Iterable[pa.Table], path: Path) -> None:
    """The file appears once it is whole. There must be at least one part."""
    suffix = path.suffix.lower()
    with replacing(path) as file:
        if suffix == ".parquet":
            first = next(parts := iter(parts))
            with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
                for part in chain([first], parts):
                    writer.write_table(part)
        else:
            with gzip.GzipFile("", "wb", 6, file) if suffix == ".gz" else nullcontext(file) as stream:
                write_csv(parts, stream)


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """A column of mixed values becomes text."""
    mixed = {name: "string" for name, kind in frame.dtypes.items() if pd.api.types.is_object_dtype(kind)}
    write_table([pa.Table.from_pandas(frame.astype(mixed), preserve_index=False)], path)


def write_csv(parts: Iterable[pa.Table], stream: IO[bytes] | gzip.GzipFile) -> None:
    for number, part in enumerate(parts):
        if number == 0:
            stream.write(f"{','.join(part.column_names)}\n".encode())
        columns = [
            pc.replace_substring_regex(cells, _FORMULA_START, r"'\0")
            if cells.type in (pa.string(), pa.large_string())
            else cells
            for cells in part.columns
        ]
        text = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(pa.table(columns, part.column_names), text, options)
        stream.write(text.getvalue())
