"""JSON lines, or one JSON list of records. Only the wanted values are ever held."""

import json
from collections.abc import Callable, Iterator
from io import BufferedReader
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa

from recbole_sancf.errors import RunError
from recbole_sancf.tables.base import File, Table
from recbole_sancf.tables.cells import as_text
from recbole_sancf.tables.layout import Hints

_RECORDS_TO_SEARCH = 1000
_RECORDS_AT_ONCE = 2**14


class JsonRecords(Table):
    def __init__(self, file: File, hints: Hints, is_list: bool) -> None:
        self.file, self.name, self.is_list = file, file.name, is_list
        records = islice(self._records(dict), _RECORDS_TO_SEARCH)
        self.keys = list(dict.fromkeys(key for record in records for key in record))
        self.headings = hints.renamed(self.name, self.keys)

    def read(self, columns: list[int]) -> list[pa.ChunkedArray]:
        keys = {f"key{column}": self.keys[column] for column in columns}
        fields = [(name, str | int | float | None, None) for name in keys]
        records = self._records(msgspec.defstruct("Record", fields, rename=keys, gc=False))
        chunks: list[list[pa.Array]] = [[] for _ in columns]
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            for kept, name in zip(chunks, keys, strict=True):
                cells = [
                    value if type(value) is str else _text(value) for value in map(attrgetter(name), batch)
                ]
                kept.append(pa.array(cells, pa.string()))
        return [pa.chunked_array(kept, pa.string()) for kept in chunks]

    def place(self, row: int) -> str:
        return self._where(next(islice(self._texts(), row, None))[0])

    def _where(self, number: int) -> str:
        return f"{'record' if self.is_list else 'line'} {number}"

    def _texts(self) -> Iterator[tuple[int, Any]]:
        if self.is_list:
            with self.file.text() as text:
                yield from enumerate(msgspec.json.decode(text.read(), type=list[msgspec.Raw]), 1)
        else:
            # UTF-8 is left to the parser, which skips the review text without decoding it.
            stream: Any = (
                self.file.text() if self.file.encoding else BufferedReader(self.file.stream(), 2**18)
            )
            yield from (entry for entry in enumerate(self.file.lines(stream), 1) if not entry[1].isspace())

    def _records(self, kind: type) -> Iterator[Any]:
        decode: Callable[[Any], Any] = msgspec.json.Decoder(kind).decode
        for number, text in self._texts():
            try:
                yield decode(text)
            except msgspec.DecodeError:
                try:  # strict JSON has no place for a BOM, for NaN or for half an emoji
                    loose = json.loads(bytes(text) if self.is_list else text, parse_constant=lambda _: None)
                    yield msgspec.convert(loose, kind)
                except (ValueError, msgspec.ValidationError) as error:
                    cause = getattr(error, "msg", error)
                    raise RunError(
                        f"{self.name}, {self._where(number)}: not a whole JSON record ({cause}). "
                        "Each line must hold one, or the file one list of them"
                    ) from error


def _text(value: float | None) -> str:
    return "" if value is None else as_text(value)
