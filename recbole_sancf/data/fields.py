"""Reads the fields that a run asks for from one table."""

import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import union_categoricals
from recbole.utils import FeatureType

from recbole_sancf.data import columns as cells
from recbole_sancf.data.columns import NEGATIVES, columns_for, name_and_type
from recbole_sancf.data.files import File, Hints, Table
from recbole_sancf.data.read import opened
from recbole_sancf.data.times import Times, times
from recbole_sancf.errors import RunError
from recbole_sancf.options.schema import Options

_YES, _NO = r"^(\+?1([.,]0*)?|true|yes)$", r"^((0|-1)([.,]0*)?|false|no)$"
_MOSTLY = 0.9
logger = logging.getLogger(__name__)
_OPTIONS = ("USER_ID_FIELD", "ITEM_ID_FIELD", "TIME_FIELD", "RATING_FIELD")


class Interactions(NamedTuple):
    rows: pd.DataFrame  # in order of time, if that is read
    moments: np.ndarray  # of the rows: a number that rises with each later time, and with each further table
    is_liked: np.ndarray
    undated: pd.DataFrame  # the pairs of rows that were dropped for want of a time
    negatives: pd.Series | None = None  # of each row, by its index, where a column lists them


def verdicts(labels: pa.ChunkedArray) -> np.ndarray | None:
    """Which rows a column of labels calls likes. None if it means something else, as in music."""
    text = pc.utf8_lower(labels.cast(pa.string()))
    is_yes, is_no = (pc.match_substring_regex(text, form).fill_null(False).to_numpy() for form in (_YES, _NO))
    is_verdict = is_yes | is_no
    if np.count_nonzero(is_verdict) <= _MOSTLY * (len(labels) - labels.null_count):
        return None
    advice = "give --threshold.label, or --unload_col.inter=label"
    cells.refuse(~is_verdict, labels, f"where other rows have 0 or 1: {advice}")
    return is_yes


def joined(tables: list[Interactions], id_fields: Iterable[str]) -> Interactions:
    rows = pd.concat([table.rows for table in tables], ignore_index=True)
    for field in id_fields if len(tables) > 1 else ():
        rows[field] = cells.one_spelling(union_categoricals([table.rows[field] for table in tables]))
    starts = np.cumsum([0, *(len(table.rows) for table in tables[:-1])])
    moments = np.concatenate([table.moments + start for table, start in zip(tables, starts, strict=True)])
    is_liked = np.concatenate([table.is_liked for table in tables])
    return Interactions(rows, moments, is_liked, pd.concat([table.undated for table in tables]))


class FieldReader:
    """Reads tables of one kind: `inter`, `user`, `item` or an additional suffix."""

    def __init__(self, options: Options, kind: str, needs_time: bool = False) -> None:
        self.options, self.kind = options, kind
        self.option_of = {options.get(option): option for option in _OPTIONS if options.get(option)}
        self.user, self.item, self.time = map(options.get, _OPTIONS[:3])
        self.ids = {"inter": [self.user, self.item], "user": [self.user], "item": [self.item]}.get(kind, [])
        self.needs_time = needs_time
        self.listed = "*" if options.load_col is None else options.load_col.get(kind) or []
        self.unlisted = (options.unload_col or {}).get(kind) or []
        self.threshold: dict[str, float] = (kind == "inter" and options.threshold) or {}
        self.types: dict[str, FeatureType] = {}  # of the fields read so far

    @property
    def required(self) -> list[str]:
        return [*self.ids, self.time] if self.needs_time else self.ids

    def read(self, source: File | pd.DataFrame, columns: list[str] | None = None) -> pd.DataFrame:
        """The rows that have their ids, indexed by position, and in order of time if that is read."""
        with self._opened(source, columns) as table:
            return self._read(table, self._positions(table)).rows

    def read_judged(
        self, source: File | pd.DataFrame, columns: list[str] | None, lists_negatives: bool = False
    ) -> Interactions:
        """The same rows, judged by the threshold and by a column of labels, whether or not that is listed."""
        label = self.options.LABEL_FIELD or ""
        with self._opened(source, columns) as table:
            labels = [] if label in [*self.threshold, *self.unlisted] else columns_for(label, table.headings)
            positions = self._positions(table)
            labels = [at for at in labels if at not in [positions[field] for field in self.required]]
            is_wanted = lists_negatives and NEGATIVES not in self.unlisted
            lists = columns_for(NEGATIVES, table.headings) if is_wanted else []
            return self._read(table, positions, next(iter(labels), None), next(iter(lists), None))

    def _opened(
        self, source: File | pd.DataFrame, columns: list[str] | None
    ) -> AbstractContextManager[Table]:
        options = self.options
        layout, escapes = options.layout if self.kind == "inter" else None, options.escaped_quotes
        hints = Hints(options.field_separator, self._is_header, columns, [*self.option_of], layout, escapes)
        return opened(source, hints)

    def _read(
        self,
        table: Table,
        positions: dict[str, int],
        label_position: int | None = None,
        lists_position: int | None = None,
    ) -> Interactions:
        distinct = sorted(
            {*positions.values(), *(at for at in (label_position, lists_position) if at is not None)}
        )
        read = dict(zip(distinct, map(cells.tidy, table.read(distinct)), strict=True))
        complete, is_undated = self._complete(table, positions, read)

        def converted(
            position: int, convert: Callable[[pa.ChunkedArray], Any], rows: np.ndarray = complete
        ) -> Any:
            name = name_and_type(table.headings[position])[0]
            column = read[position] if rows.all() else read[position].filter(rows)
            try:
                return convert(column)
            except cells.CellError as error:
                row = int(np.flatnonzero(rows)[error.row])
                raise RunError(f"{table.name}, {table.place(row)}: {name} {error.problem}") from error
            except pa.ArrowException as error:
                raise RunError(
                    f"{table.name}: column {name} has the type {column.type}: make it text or numbers"
                ) from error

        values, order, moments = {}, None, np.zeros(np.count_nonzero(complete), np.int64)
        for field, position in positions.items():
            self.types[field] = self._type(field, name_and_type(table.headings[position])[1], table.name)
            if field == self.time:
                values[field], order, moments = converted(position, self._times)
            else:
                values[field] = converted(position, partial(self._values, field))
        is_liked = None if label_position is None else converted(label_position, verdicts)
        if is_liked is None:
            is_liked = np.ones(len(moments), bool)
            if label_position is not None and len(moments):
                logger.warning(f"the labels in {table.name} are not 0 and 1, so they mark no dislikes")
        for field, lowest in self.threshold.items():
            is_liked &= converted(positions[field], cells.numbers) >= lowest
        rows = pd.DataFrame(values)
        negatives = None if lists_position is None else pd.Series(converted(lists_position, cells.id_lists))
        undated = pd.DataFrame(
            {field: converted(positions[field], cells.ids, is_undated) for field in self.ids}
        )
        if order is not None:
            rows, is_liked = rows.take(order), is_liked[order]
        return Interactions(rows, moments, is_liked, undated, negatives)

    def _is_header(self, row: list[str]) -> bool:
        is_atomic = len(row) > 1 and all(name_and_type(cell)[1] for cell in row[:2])
        return is_atomic or (len(row) > 1 and all(columns_for(field, row) for field in self.ids))

    def _positions(self, table: Table) -> dict[str, int]:
        names = [name_and_type(heading)[0] for heading in table.headings]
        filtered_on = [*(self.options.val_interval or {}), *self.threshold]
        listed = [] if self.listed == "*" else [field for field in self.listed if field not in self.unlisted]
        positions = {}
        for field in [*self.required, *filtered_on, *listed]:
            found = columns_for(field, table.headings, usual_names=field in self.option_of)
            choose = f"--{self.option_of[field]}" if field in self.option_of else "its exact name"
            if len(found) > 1:
                rivals = " and ".join(repr(names[position]) for position in found)
                raise RunError(f"{table.name}: {rivals} could each be {field}: choose one with {choose}")
            if found:
                positions[field] = found[0]
            elif field in [*self.required, *self.threshold] or (
                self.kind == "inter" and field in filtered_on and self._is_alone()
            ):
                advice = ", or with --columns if it has no header" if field in self.ids else ""
                if field == self.time:
                    advice = ", or hold out at random with --eval_args.order=RO"
                raise RunError(
                    f"{table.name} has no column {field!r} among {[name[:30] for name in names[:20]]}: "
                    f"name it with {choose}{advice}"
                )
        if len({positions[field] for field in self.required}) < len(self.required):
            raise RunError(f"{table.name}: {', '.join(self.required)} must be different columns")
        if self.listed == "*":
            rest = {name: at for at, name in enumerate(names) if name and at not in positions.values()}
            positions = {name: at for name, at in rest.items() if name not in self.unlisted} | positions
        return dict(sorted(positions.items(), key=lambda item: item[1]))

    def _is_alone(self) -> bool:
        """Whether no feature file could hold a column that this table lacks."""
        return set(self.options.load_col or "*") == {"inter"}

    def _complete(
        self, table: Table, positions: dict[str, int], read: dict[int, pa.ChunkedArray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are kept, and which lack only a time."""
        name, present = table.name, {field: read[at].is_valid().to_numpy() for field, at in positions.items()}
        is_row = np.logical_or.reduce(list(present.values()))
        if len(read) > 1 and all(map(cells.is_text, read.values())):  # joined files repeat their header
            echoes = [
                pc.equal(read[at], table.headings[at].strip()).fill_null(False).to_numpy() for at in read
            ]
            is_row &= ~np.logical_and.reduce(echoes)
        needs_time = self.options.drop_rows_without_time and self.time in present
        is_undated = np.zeros_like(is_row)
        for field in [*self.ids, *[self.time] * bool(needs_time)]:
            if lacking := np.count_nonzero(is_row & ~present[field]):
                logger.warning(f"dropped {lacking:,} rows of {name} without {field}")
            is_undated = is_row & ~present[field] & (field == self.time)
            is_row &= present[field]
        return is_row, is_undated

    def _type(self, field: str, declared: str | None, name: str) -> FeatureType:
        if field in self.ids and declared not in (None, "token"):
            raise RunError(f"{name}: column {field!r} holds ids, so it must be '{field}:token'")
        if field == self.time:
            return FeatureType.FLOAT
        options = self.options
        intervals = [key for key, value in (options.val_interval or {}).items() if isinstance(value, str)]
        numeric = [options.RATING_FIELD, options.LABEL_FIELD, *options.numerical_features]
        is_number = field in [*numeric, *intervals, *(self.options.threshold or {})]
        return FeatureType(declared or ("float" if is_number else "token"))

    def _times(self, column: pa.ChunkedArray) -> Times:
        if self.needs_time and column.null_count:
            raise cells.CellError(
                column.is_null().index(True).as_py(),
                f"is empty, as in {column.null_count:,} rows in all: --drop_rows_without_time drops them",
            )
        return times(column, self.options.time_format)

    def _values(self, field: str, column: pa.ChunkedArray) -> Any:
        kind = self.types[field]
        if kind == FeatureType.TOKEN:
            return cells.ids(column)
        if kind == FeatureType.FLOAT:
            return cells.numbers(column)
        dtype = str if kind == FeatureType.TOKEN_SEQ else float
        limit, sequences = (self.options.seq_len or {}).get(field), []
        for row, cell in enumerate(column.cast(pa.string()).fill_null("").to_pylist()):
            parts = [part for part in cell.split(self.options.seq_separator) if part]
            try:
                sequences.append(np.array(parts[:limit], dtype))
            except ValueError as error:
                raise cells.CellError(
                    row, f"is {cell!r}, which is no list of numbers: see seq_separator"
                ) from error
        return pd.Series(sequences, dtype=object)
