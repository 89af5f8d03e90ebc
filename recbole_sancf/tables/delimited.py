"""CSV, TSV, atomic and MovieLens files."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbole_sancf.errors import RunError
from recbole_sancf.tables.base import MAX_LINE_LENGTH, File, Table

_SEPARATORS = ("\t", ",", ";", "|", "::", " ")
_STAND_IN = "\x1f"  # for a separator of several characters, which neither parser takes
_LINES_TO_SEARCH = 50
_MOVIELENS = ["user_id", "item_id", "rating", "timestamp"]


class Layout(NamedTuple):
    """What the caller knows of a file."""

    separator: str  # tried first
    is_header: Callable[[list[str]], bool]
    columns: list[str] | None  # for a file without a header


class _Record(NamedTuple):
    start: int  # line number
    lines: list[str]
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Delimited(Table):
    def __init__(self, file: File, layout: Layout) -> None:
        self.file, self.name = file, file.name
        head = list(islice(file.lines(file.text()), _LINES_TO_SEARCH))
        readings = {
            separator: [row for row in self._records(head, separator) if row.filled]
            for separator in (layout.separator, *_SEPARATORS)
        }
        headers = (
            (key, row) for key, rows in readings.items() for row in rows if layout.is_header(row.cells)
        )
        self.separator, header = next(headers, (_likeliest(readings), None))
        rows = readings[self.separator]
        if not rows:
            raise RunError(f"{self.name} is empty")
        if "\0" in head[0]:
            raise RunError(f"{self.name} is binary, or needs an option such as --encoding=utf-16-le")

        columns = layout.columns
        is_known_form = self.separator == "::" or ".rating" in file.path.suffixes  # the NCF paper's
        if not header and not columns and is_known_form and rows[0].filled == len(_MOVIELENS):
            columns = _MOVIELENS
        if not header and not columns:
            header = self._unrecognised_header(rows)
        self.headings = columns or (header.cells if header else [])
        self.skipped_lines = header.start + len(header.lines) - 1 if header else 0
        # Some programs end each row with a separator, but not the header, or the other way round.
        first = next((row.cells for row in rows if row.start > self.skipped_lines), self.headings)
        shorter, longer = sorted((first, self.headings), key=len)
        self.width = len(self.headings if "".join(longer[len(shorter) :]).strip() else first)

    def _unrecognised_header(self, rows: list[_Record]) -> _Record:
        widest = max(rows, key=lambda row: row.filled)
        if any(re.fullmatch(r"[-+]?\d[\d.,:/ TEZ+-]*", cell.strip()) for cell in widest.cells):
            raise RunError(
                f"{self.name} has no header (line {widest.start} is {widest.lines[0].strip()[:80]!r}): "
                f"name its columns in their order, such as --columns={','.join(_MOVIELENS)}"
            )
        return widest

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
        source, separator, encoding = self.file.bytes(), self.separator, self.file.encoding or "utf8"
        if len(separator.encode()) > 1:
            with self.file.text() as text:
                source = pa.BufferReader(text.read().replace(separator, _STAND_IN).encode())
            separator, encoding = _STAND_IN, "utf8"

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

    def _records(self, lines: Iterable[str], separator: str, start: int = 1) -> Iterator[_Record]:
        taken: list[str] = []

        def taking() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield line if len(separator) == 1 else line.replace(separator, _STAND_IN)

        try:
            for cells in csv.reader(taking(), delimiter=separator if len(separator) == 1 else _STAND_IN):
                yield _Record(start, taken.copy(), cells)
                start += len(taken)
                taken.clear()
        except csv.Error as error:
            raise RunError(f"{self.name}, line {start}: an unclosed quote, or no table ({error})") from error

    def _rows(self) -> Iterator[_Record]:
        """The rows of `read`, from a slower parser that knows their lines and names their faults."""
        body = islice(self.file.lines(self.file.text()), self.skipped_lines, None)
        for row in self._records(body, self.separator, self.skipped_lines + 1):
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
        return not well_quoted or all(line.count(self.separator) == self.width - 1 for line in lines)

    def _check_last_cell(self, cells: pa.ChunkedArray) -> None:
        """A file that was cut within its last cell is still well-formed. Only gzip would notice."""
        with self.file.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if self.file.gzipped or file.read() in (b"\n", b"\r", b"\0") or len(cells) < 10:
                return
        lengths = pc.utf8_length(pc.utf8_trim_whitespace(cells)).to_numpy()
        others = lengths[:-1][lengths[:-1] > 0]
        if len(others) and 0 < lengths[-1] < others.min() == others.max() >= 8:
            raise RunError(f"{self.name} seems cut short: it ends in the middle of {cells[-1].as_py()!r}")


def _likeliest(readings: dict[str, list[_Record]]) -> str:
    """The first separator that splits most rows. Spaces and commas also occur within cells."""
    return max(
        readings, key=lambda key: 2 * sum(row.filled > 1 for row in readings[key]) > len(readings[key])
    )


def _holds_line_break(cells: pa.StringArray) -> bool:
    text = cells.buffers()[2].to_pybytes()
    return b"\n" in text or b"\r" in text


def _unquoted(cells: pa.StringArray) -> pa.StringArray:
    """After a separator and a space, Arrow takes quotes for text."""
    if not pc.any(pc.starts_with(cells, ' "')).as_py():
        return cells
    return pc.replace_substring_regex(cells, r'^ "(.*)"\s*$', r"\1")
