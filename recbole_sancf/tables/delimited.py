"""CSV, TSV, atomic and MovieLens files."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbole_sancf.errors import RunError
from recbole_sancf.tables.base import MAX_LINE_LENGTH, File, Table
from recbole_sancf.tables.layout import STAND_IN, Hints, Record, find_layout, numeric, records


class Delimited(Table):
    def __init__(self, file: File, hints: Hints) -> None:
        self.file, self.name = file, file.name
        self.separator, self.headings, self.skipped_lines, self.width = find_layout(file, hints)

    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        chunks: list[list[pa.Array]] = [[] for _ in columns]
        spans_lines = False
        try:
            for batch in self._batches():
                spans_lines = spans_lines or any(map(_holds_line_break, batch.columns))
                for kept, column in zip(chunks, columns, strict=True):
                    kept.append(_unquoted(batch[column]))
        except pa.ArrowInvalid:
            if self._check_rows():  # Arrow also refuses a header without rows
                raise
        if spans_lines:
            self._check_rows()
        read = [pa.chunked_array(kept, pa.string()) for kept in chunks]
        if self.width - 1 in columns:
            self._check_last_cell(read[columns.index(self.width - 1)])
        return read

    def place(self, row: int) -> str:
        return f"line {next(islice(self._rows(), row, None)).start}"

    def _batches(self) -> Iterator[pa.RecordBatch]:
        source, separator, encoding = self.file.stream(), self.separator, self.file.encoding or "utf8"
        if len(separator.encode()) > 1:
            with self.file.text() as text:
                source = pa.BufferReader(text.read().replace(separator, STAND_IN).encode())
            separator, encoding = STAND_IN, "utf8"

        def unless_blank(row: pyarrow.csv.InvalidRow) -> str:
            return "error" if row.text.replace(separator, "").replace('""', "").strip() else "skip"

        names = [str(position) for position in range(self.width)]
        reading = {"block_size": MAX_LINE_LENGTH, "skip_rows": self.skipped_lines, "encoding": encoding}
        yield from pyarrow.csv.open_csv(
            source,
            pyarrow.csv.ReadOptions(column_names=names, **reading),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=unless_blank
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _rows(self) -> Iterator[Record]:
        """The rows of `read`, from a slower parser that knows their lines and names their faults."""
        body = islice(self.file.lines(self.file.text()), self.skipped_lines, None)
        for row in records(body, self.separator, self.skipped_lines + 1):
            if len(row.lines) > 1 and self._swallows_rows(row.lines):
                raise RunError(f"{self.name}, line {row.start}: an unclosed quote swallows later rows")
            if len(row.cells) == self.width:
                yield row
            elif row.filled:
                problem = f"{len(row.cells)} columns where there should be {self.width}"
                raise RunError(f"{self.name}, line {row.start}: {problem}")

    def _check_rows(self) -> int:
        return sum(1 for _ in self._rows())

    def _swallows_rows(self, lines: list[str]) -> bool:
        """Whether a cell runs over these lines by mistake."""
        separator = re.escape(self.separator)
        cell = rf'(?:"(?:[^"]|"")*+"|(?!")(?:(?!{separator}).)*+)'
        well_quoted = re.fullmatch(rf"{cell}(?:{separator}{cell})*+\n?", "".join(lines))
        # Two stray quotes are well-formed. Each line then looks like a row, with numbers in the same places.
        first, *others = (
            numeric(line.replace('"', "").split(self.separator)) for line in lines if line.strip()
        )
        alike = len(first) == self.width and others.count(first) == len(others) > 0
        return not well_quoted or (alike and (any(first) or self.separator != ","))

    def _check_last_cell(self, cells: pa.ChunkedArray) -> None:
        """A file that was cut within its last cell is still well-formed."""
        if len(cells) < 10 or not self.file.may_be_cut():
            return
        lengths = pc.utf8_length(pc.utf8_trim_whitespace(cells)).to_numpy()
        others = lengths[:-1][lengths[:-1] > 0]
        if len(others) and 0 < lengths[-1] < others.min() == others.max() >= 8:
            raise RunError(f"{self.name} seems cut short: it ends in the middle of {cells[-1].as_py()!r}")


def _holds_line_break(cells: pa.StringArray) -> bool:
    text = cells.buffers()[2].to_pybytes()
    return b"\n" in text or b"\r" in text


def _unquoted(cells: pa.StringArray) -> pa.StringArray:
    """After a separator and a space, Arrow takes quotes for text."""
    if not pc.any(pc.starts_with(cells, ' "')).as_py():
        return cells
    return pc.replace_substring_regex(cells, r'^ "(.*)"\s*$', r"\1")
