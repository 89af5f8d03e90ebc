"""Parquet files and DataFrames, whose columns have types."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_sancf.files import check_unpacked_size
from recbole_sancf.tables.base import File, Table
from recbole_sancf.tables.cells import as_text
from recbole_sancf.tables.layout import Hints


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
