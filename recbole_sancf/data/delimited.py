"""CSV, TSV, atomic and MovieLens files. Arrow parses them, once the separator and the header are found."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice, tee

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recbole_sancf.data.files import MAX_LINE_LENGTH, File, Hints, Table
from recbole_sancf.errors import RunError

_STAND_IN = "\x1f"  # for a separator of several characters, which neither Arrow nor csv takes
_SEPARATORS = ("\t", ",", ";", "|", "::", " ")
_LINES_TO_SEARCH = 50
_MOVIELENS = ["user_id", "item_id", "rating", "timestamp"]
Lines = dict[int, list[str]]  # the cells of each row, by the number of its last line


def delimited_table(file: File, hints: Hints) -> Table:
    head = list(islice(file.lines(file.text()), _LINES_TO_SEARCH))
    escape = "\\" if hints.escaped_quotes else None
    separator, lines, header = _likeliest_reading(head, hints, escape)
    if not lines:
        raise RunError(f"{file.name} is empty")
    if "\0" in head[0]:
        raise RunError(f"{file.name} is binary, or needs an option such as --encoding=utf-16-le")
    columns, is_known_form = hints.columns, separator == "::" or ".rating" in file.path.suffixes  # NCF's
    if header:
        hints.refuse_contradiction(file.name, lines[header][: None if lines[header][-1].strip() else -1])
    else:
        columns = columns or (_MOVIELENS if is_known_form and _filled(lines[min(lines)]) == 4 else None)
        header = _unrecognised_header(file.name, lines, separator, columns)
    headings = columns or lines[header]
    # Some programs end each row with a separator, but not the header, or the other way round.
    first = next((cells for number, cells in lines.items() if number > header), headings)
    shorter, longer = sorted((first, headings), key=len)
    body = _Body(file, separator, header, len(headings if _filled(longer[len(shorter) :]) else first), escape)
    return Table(file.name, headings, body.read, body.place)


def _rows(
    lines: Iterable[str], separator: str, escape: str | None, start: int = 1
) -> Iterator[tuple[int, list[str], list[str]]]:
    """The number of each row's first line, its lines, and its cells. Arrow tells neither of the first two."""
    read = 0
    csv.field_size_limit(max(csv.field_size_limit(), _LINES_TO_SEARCH * MAX_LINE_LENGTH))
    lines, copies = tee(line.replace(separator, _STAND_IN) for line in lines)
    for cells in (reader := csv.reader(lines, delimiter=_STAND_IN, escapechar=escape)):
        yield start, (text := list(islice(copies, reader.line_num - read))), cells
        start, read = start + len(text), reader.line_num


def _likeliest_reading(head: list[str], hints: Hints, escape: str | None) -> tuple[str, Lines, int]:
    """The separator, the lines that are not blank, and the number of the header's, or 0."""
    readings = {
        separator: {
            start + len(text) - 1: cells
            for start, text, cells in _rows(head, separator, escape)
            if _filled(cells)
        }
        for separator in (hints.separator, *_SEPARATORS)
    }
    # Failing a header, the first separator that splits most lines: spaces and commas also occur within cells.
    splitting = max(
        readings, key=lambda k: 2 * sum(_filled(c) > 1 for c in readings[k].values()) > len(readings[k])
    )
    for separator, lines in readings.items():
        for number, cells in lines.items():
            if (separator != " " or splitting == " ") and hints.is_header(cells):  # prose may name a user
                return separator, lines, number
    return splitting, readings[splitting], 0


def _unrecognised_header(name: str, lines: Lines, separator: str, columns: list[str] | None) -> int:
    first, *others = lines.values()
    is_numbered = first == list(map(str, range(len(first))))  # as pandas writes them
    later = [set(column) for column in zip(*map(_numeric, others), strict=False)]
    is_unlike_later = {False} in later if is_numbered else {True} in later and not any(_numeric(first))
    if is_unlike_later if columns else is_numbered:
        raise RunError(
            f"{name}, line {min(lines)}: {separator.join(first)[:80]!r} looks like a header. If it is, "
            "name its columns with --USER_ID_FIELD, --ITEM_ID_FIELD and --TIME_FIELD, and not with --columns"
        )
    widest = max(lines, key=lambda number: _filled(lines[number]))
    if not columns and any(_numeric(lines[widest])):
        raise RunError(
            f"{name} has no header (line {widest} is {separator.join(lines[widest])[:80]!r}): "
            f"name its columns in their order, such as --columns={','.join(_MOVIELENS)}. "
            "For a user and their items on each line, give --layout=user_lines"
        )
    return 0 if columns else widest


class _Body:
    """The rows below the header."""

    def __init__(
        self, file: File, separator: str, skipped_lines: int, width: int, escape: str | None
    ) -> None:
        self.escape, self.reads_backslash = escape, False
        self.file, self.separator, self.skipped_lines, self.width = file, separator, skipped_lines, width
        self.delimiter = separator if len(separator.encode()) == 1 else _STAND_IN

    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        chunks: list[list[pa.Array]] = [[] for _ in columns]
        is_doubtful = False
        try:
            for batch in self._batches():
                is_doubtful = is_doubtful or any(map(self._may_hold_rows, batch.columns))
                for kept, column in zip(chunks, columns, strict=True):
                    kept.append(_unquoted(batch[column]))
                    self.reads_backslash |= b"\\" in batch[column].buffers()[2].to_pybytes()
        except pa.ArrowInvalid:
            if list(self._checked_rows()):  # Arrow also refuses a header without rows
                raise
        if is_doubtful or self.reads_backslash:
            list(self._checked_rows())
        read = [pa.chunked_array(kept, pa.string()) for kept in chunks]
        if self.width - 1 in columns and self.file.may_be_cut():
            self._refuse_cut_cell(read[columns.index(self.width - 1)])
        return read

    def place(self, row: int) -> str:
        return f"line {next(islice(self._checked_rows(), row, None))}"

    def _batches(self) -> pyarrow.csv.CSVStreamingReader:
        source, encoding = self.file.stream(), self.file.encoding or "utf8"
        if self.delimiter != self.separator:
            with self.file.text() as text:
                source = pa.BufferReader(text.read().replace(self.separator, _STAND_IN).encode())
                encoding = "utf8"

        def unless_blank(row: pyarrow.csv.InvalidRow) -> str:
            return "error" if row.text.replace(self.delimiter, "").replace('""', "").strip() else "skip"

        names = list(map(str, range(self.width)))
        return pyarrow.csv.open_csv(
            source,
            pyarrow.csv.ReadOptions(
                column_names=names,
                block_size=MAX_LINE_LENGTH,
                skip_rows=self.skipped_lines,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                escape_char=self.escape or False,
                newlines_in_values=True,
                invalid_row_handler=unless_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )

    def _checked_rows(self) -> Iterator[int]:
        """The line of each row, by the slower parser, which names a row's fault."""
        lines = islice(self.file.lines(self.file.text()), self.skipped_lines, None)
        for start, text, cells in _rows(lines, self.separator, self.escape, self.skipped_lines + 1):
            is_broken = len(text) > 1 or len(cells) != self.width or self.reads_backslash
            if is_broken and not self.escape and '\\"' in text[0] and not self._is_well_formed(text):
                raise RunError(
                    f"{self.file.name}, line {start}: a backslash stands before a quote. "
                    "If it escapes that, add --escaped_quotes"
                )
            if len(text) > 1 and self._swallows_rows(text):
                raise RunError(f"{self.file.name}, line {start}: an unclosed quote swallows later rows")
            if len(cells) == self.width:
                yield start
            elif _filled(cells):
                problem = f"{len(cells)} columns where there should be {self.width}"
                raise RunError(f"{self.file.name}, line {start}: {problem}")

    def _may_hold_rows(self, cells: pa.StringArray) -> bool:
        """Whether a cell has at least half a row's separators for each of its line breaks."""
        if b"\n" not in (raw := cells.buffers()[2].to_pybytes()) and b"\r" not in raw:
            return False
        breaks = pc.count_substring_regex(cells, r"[\r\n]+[^\r\n]").to_numpy()
        separators = pc.count_substring(cells, self.delimiter).to_numpy()
        return ((breaks > 0) & (2 * separators >= breaks * (self.width - 1))).any()

    def _is_well_formed(self, text: list[str]) -> bool:
        try:
            list(csv.reader(text, delimiter=_STAND_IN, escapechar=self.escape, strict=True))
        except csv.Error:
            return False
        return True

    def _swallows_rows(self, text: list[str]) -> bool:
        """Whether a cell runs over these lines by mistake."""
        if not self._is_well_formed(text):
            return True
        # Two stray quotes are well-formed. Each line then looks like a row, with numbers in the same places.
        first, *others = (_numeric(line.replace('"', "").split(_STAND_IN)) for line in text if line.strip())
        is_alike = len(first) == self.width and others.count(first) == len(others) > 0
        return is_alike and (any(first) or self.separator != ",")

    def _refuse_cut_cell(self, cells: pa.ChunkedArray) -> None:
        """A file that was cut within its last cell is still well-formed."""
        lengths = pc.utf8_length(pc.utf8_trim_whitespace(cells)).to_numpy()
        others = lengths[:-1][lengths[:-1] > 0]
        if len(others) >= 9 and 0 < lengths[-1] < others.min() == others.max() >= 8:
            raise RunError(
                f"{self.file.name} seems cut short: it ends in the middle of {cells[-1].as_py()!r}"
            )


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _numeric(cells: list[str]) -> list[bool]:
    """Which cells hold a number or a date."""
    return [bool(re.fullmatch(r"[-+]?\d[\d.,:/ TEZ+-]*", cell.strip())) for cell in cells]


def _unquoted(cells: pa.StringArray) -> pa.StringArray:
    """After a separator and a space, Arrow takes quotes for text."""
    if not pc.any(pc.starts_with(cells, ' "')).as_py():
        return cells
    return pc.replace_substring_regex(cells, r'^ "(.*)"\s*$', r"\1")
