"""A sheet of an Excel workbook, as the CSV file that it stands for."""

import csv
import io
from pathlib import Path
from typing import IO
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineError, CalamineWorkbook

from recbole_sancf.data.columns import as_text
from recbole_sancf.data.files import File, InMemory
from recbole_sancf.errors import RunError
from recbole_sancf.files import check_unpacked_size

_EXACT_BELOW = 1e15  # Excel keeps 15 digits of a number
_MAX_BYTES = 2 * 10**9  # of XML, since a sheet is held in memory whole


def is_workbook(source: Path | IO[bytes]) -> bool:
    if not is_zipfile(source):
        return False
    with ZipFile(source) as zipped:
        return "xl/workbook.xml" in zipped.namelist()


def sheet_as_text(file: File) -> File:
    """Its lines are the sheet's rows."""
    with ZipFile(packed := io.BytesIO(file.stream().read())) as zipped:
        check_unpacked_size(file.name, sum(entry.file_size for entry in zipped.infolist()), _MAX_BYTES)
    if not is_workbook(packed):
        raise RunError(f"{file.name} is an archive within an archive: unpack it")
    try:
        packed.seek(0)
        book = CalamineWorkbook.from_filelike(packed)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names}
    except CalamineError as error:
        raise RunError(f"{file.name} is a damaged workbook: open it, and save it again") from error
    filled = [name for name, sheet in sheets.items() if sheet.height] or list(sheets)[:1]
    book_name = file.name.removesuffix(f"/{file.sheet}")
    if len(chosen := [name for name in filled if file.sheet in ("", name)]) != 1:
        raise RunError(f"{file.name}: name one of the sheets {filled}, as in {book_name}/{filled[0]}")
    rows = sheets[chosen[0]].to_python(skip_empty_area=False)
    csv.writer(text := io.StringIO(), delimiter="\t").writerows(map(_cell, row) for row in rows)
    return InMemory(file.path, file.name, None, contents=text.getvalue().encode())


def _cell(value: object) -> str:
    """A longer number is spelled as Excel shows it, which is refused as an id or a time."""
    return f"{value:.5E}" if isinstance(value, float) and value >= _EXACT_BELOW else as_text(value)
