"""Finds the separator and the header of a delimited file from its first lines."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from recbole_sancf.errors import RunError
from recbole_sancf.tables.base import MAX_LINE_LENGTH, File
from recbole_sancf.tables.headings import columns_for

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
