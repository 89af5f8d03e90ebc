"""Turns a column's cells into times, and orders them without rounding."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from recbole_sancf.errors import RunError
from recbole_sancf.tables.cells import cast_to_first, is_text, plain_numbers, refuse

_DATE = r"\d+[./-]\d\d?[./-]\d{1,2}(\d\d)?([ T,]|$)|\d[ -][A-Za-z]{3}|[A-Za-z]{3}\.? \d+,? |^\d{8}T"
_YEAR_LAST = r"^(?P<first>\d\d?)[./-](?P<second>\d\d?)[./-]\d\d"
_ZONE = r"\d:\d\d.*(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$"
_DIGITS_OF_FLOAT64 = 15
_ASK_FOR_FORMAT = 'name the form with an option such as --time_format="%d/%m/%Y %H:%M"'


class Times(NamedTuple):
    values: np.ndarray  # numbers as they are, and dates as seconds since 1970
    order: np.ndarray  # of the rows. Ties keep theirs


def times(cells: pa.ChunkedArray, time_format: str | None) -> Times:
    exact = _parsed(cells, time_format) if is_text(cells) else cells
    if pa.types.is_timestamp(exact.type) or pa.types.is_date(exact.type):
        values = exact.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).to_numpy() / 1e6
    else:
        values = exact.cast(pa.float64(), safe=False).to_numpy()
        refuse(~np.isfinite(values) & exact.is_valid().to_numpy(), cells, "which is no time")
        _refuse_mixed_units(values, cells)
    return Times(values, pc.sort_indices(exact).to_numpy().astype(np.int64))


def _parsed(text: pa.ChunkedArray, time_format: str | None) -> pa.ChunkedArray:
    if time_format:
        return _dates(text, time_format)
    exact = cast_to_first(text, [pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")])
    if exact is not None:
        return exact
    if pc.any(pc.match_substring_regex(text[:100], _DATE)).as_py():
        return _dates(text, None)
    if cast_to_first(text, [pa.float64()]) is None:
        text = plain_numbers(text)
    if pc.any(pc.match_substring(text, "E+")).as_py():
        shortened = pc.match_substring_regex(text, r"^\d\.\d{1,5}E\+1\d$")
        if pc.mean(shortened).as_py() > 0.5:
            refuse(shortened, text, "which a spreadsheet has rounded: export the column as whole numbers")
    is_long = pc.max(pc.binary_length(text)).as_py() > _DIGITS_OF_FLOAT64 + 1
    return cast_to_first(text, [pa.decimal128(38, 18), pa.float64()] if is_long else [pa.float64()])


def _dates(text: pa.ChunkedArray, time_format: str | None) -> pa.ChunkedArray:
    encoded = pc.dictionary_encode(text).combine_chunks()
    distinct = encoded.dictionary.to_pandas()
    day_first = False if time_format else _is_day_first(text)
    with warnings.catch_warnings(action="ignore"):  # about the guess, which is checked here
        form = time_format or guess_datetime_format(distinct[0], day_first) or "mixed"
        dates = _in_form(distinct, form, day_first)
        if not time_format:  # a spreadsheet may leave out a time of midnight
            dates = dates.fillna(_in_form(distinct[dates.isna()], "mixed", day_first))
    parsed = pa.chunked_array([pa.array(dates).take(encoded.indices)])
    reason = (
        f"which is not of the form {time_format}" if time_format else f"which is no date: {_ASK_FOR_FORMAT}"
    )
    refuse(pc.and_(parsed.is_null(), text.is_valid()), text, reason)
    return parsed


def _in_form(text: pd.Series, form: str, day_first: bool) -> pd.Series:
    try:
        return pd.to_datetime(text, format=form, dayfirst=day_first, utc=True, errors="coerce").dt.as_unit(
            "ns"
        )
    except ValueError as error:
        raise RunError(f"cannot read dates in the form {form!r}: {error}") from error


def _is_day_first(text: pa.ChunkedArray) -> bool:
    """Also refuses whatever would leave the reading of a date to a guess."""
    refuse(pc.invert(pc.match_substring_regex(text, _DATE)), text, f"which is no date: {_ASK_FOR_FORMAT}")
    zoned = pc.match_substring_regex(text, _ZONE)
    if pc.any(zoned).as_py():
        refuse(pc.invert(zoned), text, "which has no time zone, though other rows have one")
    parts = pc.extract_regex(text, _YEAR_LAST)
    first, second = (pc.struct_field(parts, name).cast(pa.int8()) for name in ("first", "second"))
    day_first, month_first = (bool(pc.any(pc.greater(part, 12)).as_py()) for part in (first, second))
    if day_first == month_first:
        refuse(pc.not_equal(first, second), text, f"which may be day first or month first: {_ASK_FOR_FORMAT}")
    return day_first


def _refuse_mixed_units(values: np.ndarray, cells: pa.ChunkedArray) -> None:
    """Epoch times from 1985 to 2128, some in seconds and some in milliseconds, with nothing between."""
    seconds, between, milliseconds = (
        (low <= values) & (values < high) for low, high in ((5e8, 5e9), (5e9, 5e11), (5e11, 5e12))
    )
    if seconds.any() and not between.any():
        refuse(milliseconds, cells, "which is in milliseconds, though other rows are in seconds")
