"""Parquet files and DataFrames, whose columns have types."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from recbole_sancf.files import check_unpacked_size
from recbole_sancf.tables.base import File, Table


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
        self.frame = frame.reset_index(levels) if levels else frame
        self.headings = (columns or [str(label) for label in self.frame])[: self.frame.shape[1]]

    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        return [pa.chunked_array(_cells(self.frame.iloc[:, column])) for column in columns]

    def place(self, row: int) -> str:
        return f"index {self.frame.index[row]}"


def _cells(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object:  # may mix numbers and text
        column = column.astype("string")
    return pa.array(column, from_pandas=True)
