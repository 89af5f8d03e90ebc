"""CSV, TSV, atomic and MovieLens files. Arrow parses them, once the separator and the header are found."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbole_sancf.data.columns import columns_for
from recbole_sancf.data.files import MAX_LINE_LENGTH, File, Table
from recbole_sancf.errors import RunError

STAND_IN = "\x1f"  # for a separator of several characters, which no parser here takes
_SEPARATORS = ("\t", ",", ";", "|", "::", " ")
_LINES_TO_SEARCH = 50
_MOVIELENS = ["user_id", "item_id", "rating", "timestamp"]


class Hints(NamedTuple):
    """What the caller knows of a file."""

    separator: str  # tried first
    is_header: Callable[[list[str]], bool]
    columns: list[str] | None  # in place of a header
    fields: list[str]  # the user, the item, the time and the rating

    def renamed(self, name: str, header: list[str]) -> list[str]:
        """The headings of a table that names all of its columns."""
        if self.columns and len(self.columns) != len(header):
            raise RunError(f"columns names {len(self.columns)}, but {name} has {len(header)}")
        self.refuse_contradiction(name, header)
        return self.columns or header

    def refuse_contradiction(self, name: str, header: list[str]) -> None:
        """A shorter header lacks its first cell, as R leaves out that of the row names."""
        columns = (self.columns or [])[-len(header) :]
        by_header = {at: field for field in self.fields for at in columns_for(field, header)}
        for field in self.fields:
            for at in columns_for(field, columns):
                if by_header.get(at, field) != field:
                    raise RunError(
                        f"columns has {columns[at]!r} where the header of {name} has {header[at]!r}: "
                        "leave columns out, and the header is used"
                    )


class Layout(NamedTuple):
    separator: str
    headings: list[str]
    skipped_lines: int
    width: int  # cells in a row


class Record(NamedTuple):
    start: int  # line number
    lines: list[str]
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def records(lines: Iterable[str], separator: str, start: int = 1) -> Iterator[Record]:
    taken: list[str] = []

    def taking() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line if len(separator) == 1 else line.replace(separator, STAND_IN)

    csv.field_size_limit(max(csv.field_size_limit(), _LINES_TO_SEARCH * MAX_LINE_LENGTH))
    for cells in csv.reader(taking(), delimiter=separator if len(separator) == 1 else STAND_IN):
        yield Record(start, taken.copy(), cells)
        start += len(taken)
        taken.clear()


def numeric(cells: list[str]) -> list[bool]:
    """Which cells hold a number or a date."""
    return [bool(re.fullmatch(r"[-+]?\d[\d.,:/ TEZ+-]*", cell.strip())) for cell in cells]


def find_layout(file: File, hints: Hints) -> Layout:
    head = list(islice(file.lines(file.text()), _LINES_TO_SEARCH))
    separator, rows, header = _likeliest_reading(head, hints)
    if not rows:
        raise RunError(f"{file.name} is empty")
    if "\0" in head[0]:
        raise RunError(f"{file.name} is binary, or needs an option such as --encoding=utf-16-le")

    columns = hints.columns
    is_known_form = separator == "::" or ".rating" in file.path.suffixes  # the NCF paper's
    if not header and not columns and is_known_form and rows[0].filled == len(_MOVIELENS):
        columns = _MOVIELENS
    if header:
        hints.refuse_contradiction(
            file.name, header.cells[: len(header.cells) - (not header.cells[-1].strip())]
        )
    else:
        header = _unrecognised_header(file.name, rows, columns)
    headings = columns or (header.cells if header else [])
    skipped_lines = header.start + len(header.lines) - 1 if header else 0
    # Some programs end each row with a separator, but not the header, or the other way round.
    first = next((row.cells for row in rows if row.start > skipped_lines), headings)
    shorter, longer = sorted((first, headings), key=len)
    width = len(headings if "".join(longer[len(shorter) :]).strip() else first)
    return Layout(separator, headings, skipped_lines, width)


def _likeliest_reading(head: list[str], hints: Hints) -> tuple[str, list[Record], Record | None]:
    readings = {
        key: [row for row in records(head, key) if row.filled] for key in (hints.separator, *_SEPARATORS)
    }
    # Failing a header, the first separator that splits most rows: spaces and commas also occur within cells.
    splitting = max(
        readings, key=lambda key: 2 * sum(row.filled > 1 for row in readings[key]) > len(readings[key])
    )
    for key, rows in readings.items():
        if key != " " or key == splitting:  # prose may name a user and a product
            for row in rows:
                if hints.is_header(row.cells):
                    return key, rows, row
    return splitting, readings[splitting], None


def _unrecognised_header(name: str, rows: list[Record], columns: list[str] | None) -> Record | None:
    first, *others = rows
    numbered = first.cells == [str(number) for number in range(len(first.cells))]  # as pandas writes them
    later = [set(column) for column in zip(*(numeric(row.cells) for row in others), strict=False)]
    is_unlike_later = {False} in later if numbered else {True} in later and not any(numeric(first.cells))
    if is_unlike_later if columns else numbered:
        raise RunError(
            f"{name}, line {first.start}: {first.lines[0].strip()[:80]!r} looks like a header. If it is, "
            "name its columns with --USER_ID_FIELD, --ITEM_ID_FIELD and --TIME_FIELD, and not with --columns"
        )
    if columns:
        return None
    widest = max(rows, key=lambda row: row.filled)
    if any(numeric(widest.cells)):
        raise RunError(
            f"{name} has no header (line {widest.start} is {widest.lines[0].strip()[:80]!r}): "
            f"name its columns in their order, such as --columns={','.join(_MOVIELENS)}"
        )
    return widest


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
