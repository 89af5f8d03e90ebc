"""Parquet files and DataFrames, whose columns have types."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size
from recbole_sancf.tables.base import File, Table
from recbole_sancf.tables.cells import as_text


class Parquet(Table):
    def __init__(self, file: File) -> None:
        self.name = file.name
        self.source = pa.BufferReader(file.bytes().read()) if file.gzipped else file.bytes()
        self.headings = pyarrow.parquet.read_schema(self.source).names

    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        names = [self.headings[column] for column in columns]
        with self.source:
            parquet = pyarrow.parquet.ParquetFile(self.source)
            check_unpacked_size(self.name, 8 * len(columns) * parquet.metadata.num_rows)
            return parquet.read(names).select(names).columns


class Frame(Table):
    name = "the DataFrame"

    def __init__(self, frame: pd.DataFrame, columns: list[str] | None) -> None:
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        if columns and len(columns) != frame.shape[1]:
            raise RunError(f"columns names {len(columns)}, but {self.name} has {frame.shape[1]}")
        self.index = frame.index
        self.cells = [*(column for _, column in frame.items()), *map(frame.index.get_level_values, levels)]
        self.headings = [str(name) for name in (*(columns or frame), *levels)]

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
