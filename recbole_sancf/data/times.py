"""Turns a column's cells into times, and orders them without rounding."""

import re
import warnings
from datetime import datetime
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from recbole_sancf.data.columns import ROUNDED, cast_to_first, is_text, looks_rounded, plain_numbers, refuse
from recbole_sancf.errors import RunError

_DATE = r"\d+[./-]\d\d?[./-]\d{1,2}(\d\d)?([ T,]|$)|\d[ -][A-Za-z]{3}|[A-Za-z]{3}\.? \d+,? |^\d{8}T"
_YEAR_LAST = r"^(\d\d?)[./-](\d\d?)[./-]"
_ABOVE_12 = r"(1[3-9]|[2-9]\d)"
_ZONE = r"\d:\d\d.*(Z|UTC|GMT|[-+]\d\d?(:?\d\d)?)$"
_DIGITS_OF_FLOAT64 = 15
_ASK_FOR_FORMAT = 'name the form with an option such as --time_format="%d/%m/%Y %H:%M"'
_NO_DATE = f"which is no date: {_ASK_FOR_FORMAT}"


class Times(NamedTuple):
    values: np.ndarray  # numbers as they are, and dates as seconds since 1970
    order: np.ndarray  # of the rows. Ties keep theirs
    moments: np.ndarray  # in that order: how many distinct times come earlier


def times(cells: pa.ChunkedArray, time_format: str | None) -> Times:
    if time_format and not pa.types.is_temporal(cells.type):
        exact = _dates(_with_all_digits(cells, time_format), time_format)
    else:
        exact = _parsed(cells) if is_text(cells) else cells
    if pa.types.is_timestamp(exact.type) or pa.types.is_date(exact.type):
        values = exact.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).to_numpy() / 1e6
    else:
        values = exact.cast(pa.float64(), safe=False).to_numpy()
        refuse(~np.isfinite(values) & exact.is_valid().to_numpy(), cells, "which is no time")
        if exact.type == pa.float32():
            refuse(np.abs(values) > 2**24, cells, "a float32 that has lost digits of the time")
        _refuse_mixed_units(values, cells)
        _refuse_year_last(values, cells)
    order = pc.sort_indices(exact).to_numpy().astype(np.int64)
    ordered = exact.take(order)
    is_later = pc.not_equal(ordered[1:], ordered[:-1]).fill_null(False).to_numpy()
    return Times(values, order, np.r_[0, np.cumsum(is_later)][: len(order)])


def _with_all_digits(cells: pa.ChunkedArray, time_format: str) -> pa.ChunkedArray:
    """As a number, 01022020 has lost its first zero, and would be read as the 10th of February."""
    whole = None if is_text(cells) else cast_to_first(cells, [pa.int64()])
    text = (cells if whole is None else whole).cast(pa.string())
    if not re.fullmatch(r"(%[YymdjHMS])+", time_format):
        return text
    width = len(datetime(2000, 1, 1).strftime(time_format))
    digits = pc.replace_substring_regex(text, r"\.0*$", "")
    lacks_one = pc.equal(pc.utf8_length(digits), width - 1)
    return pc.if_else(lacks_one, pc.utf8_lpad(digits, width, "0"), digits)


def _parsed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    exact = cast_to_first(text, [pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")])
    if exact is not None:
        return exact
    if pc.any(pc.match_substring_regex(text[:100], _DATE)).as_py():
        return _dates(text, None)
    if cast_to_first(text, [pa.float64()]) is None:
        text = plain_numbers(text)
    if pc.mean(rounded := looks_rounded(text)).as_py() > 0.5:
        refuse(rounded, text, ROUNDED)
    is_long = pc.max(pc.binary_length(text)).as_py() > _DIGITS_OF_FLOAT64 + 1
    return cast_to_first(text, [pa.decimal128(38, 18), pa.float64()] if is_long else [pa.float64()])


def _dates(text: pa.ChunkedArray, time_format: str | None) -> pa.ChunkedArray:
    encoded = pc.dictionary_encode(text if time_format else _unambiguous(text)).combine_chunks()
    distinct = encoded.dictionary.to_pandas()
    with warnings.catch_warnings(action="ignore"):  # about the guess, which `_unambiguous` has made safe
        dates = _in_form(distinct, time_format or guess_datetime_format(distinct[0]) or "mixed")
        if not time_format:  # a spreadsheet may leave out a time of midnight
            dates = dates.fillna(_in_form(distinct[dates.isna()], "mixed"))
    parsed = pa.chunked_array([pa.array(dates).take(encoded.indices)])
    reason = f"which is not of the form {time_format}" if time_format else _NO_DATE
    refuse(pc.and_(parsed.is_null(), text.is_valid()), text, reason)
    return parsed


def _in_form(text: pd.Series, form: str) -> pd.Series:
    try:
        return pd.to_datetime(text, format=form, utc=True, errors="coerce").dt.as_unit("ns")
    except ValueError as error:
        raise RunError(f"cannot read dates in the form {form!r}: {_ASK_FOR_FORMAT}") from error


def _unambiguous(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Puts the year first, and refuses whatever would leave the reading of a date to a guess."""
    matches = partial(pc.match_substring_regex, text)
    refuse(pc.or_(pc.invert(matches(_DATE)), matches(rf"^\d{{4}}[./-]{_ABOVE_12}")), text, _NO_DATE)
    if pc.any(zoned := matches(_ZONE)).as_py():
        refuse(pc.invert(zoned), text, "which has no time zone, though other rows have one")
    day_first = pc.any(matches(rf"^{_ABOVE_12}[./-]\d")).as_py()
    month_first = pc.any(matches(rf"^\d\d?[./-]{_ABOVE_12}[./-]")).as_py()
    if day_first == month_first:
        refuse(matches(_YEAR_LAST), text, f"which may be day first or month first: {_ASK_FOR_FORMAT}")
    if day_first:
        refuse(
            matches(rf"{_YEAR_LAST}\d\d\b"), text, f"which may be day first or year first: {_ASK_FOR_FORMAT}"
        )
    month_and_day = r"\2-\1" if day_first else r"\1-\2"
    for year, century in ((r"(\d{4})", ""), (r"([0-6]\d)\b", "20"), (r"(\d\d)\b", "19")):
        text = pc.replace_substring_regex(text, _YEAR_LAST + year, rf"{century}\3-{month_and_day}")
    return pc.replace_substring_regex(text, r" ?(?:GMT|UTC)([-+])", r" \1")  # pandas would turn the sign


def _refuse_year_last(values: np.ndarray, cells: pa.ChunkedArray) -> None:
    """31012020 is a larger number than 01022020, and an earlier date."""
    for year_digits, clock_digits in product((4, 2), (0, 4, 6)):
        # Nearly every other column fails on its first rows.
        if all(_end_in_year(rows // 10**clock_digits, year_digits) for rows in (values[:100], values)):
            reason = "which looks like a date with the year last: name its form, such as --time_format=%d%m%Y"
            refuse(np.isfinite(values), cells, reason)


def _end_in_year(dates: np.ndarray, year_digits: int) -> bool:
    start, years = np.divmod(dates[np.isfinite(dates)], 10**year_digits)
    low, high = np.sort(np.divmod(start, 100), axis=0)
    if not ((low >= 1) & (low <= 12) & (high <= 31)).all():
        return False
    if year_digits == 4:
        return bool(((years >= 1900) & (years < 2100)).all())
    return len(np.unique(years)) < len(np.unique(start // 100))  # a year changes less often than a day


def _refuse_mixed_units(values: np.ndarray, cells: pa.ChunkedArray) -> None:
    """Epoch times from 1985 to 2128, in two of seconds, milliseconds, microseconds and nanoseconds."""
    large = values[values >= 5e8]
    if len(large) and large.max() > 100 * large.min():
        thousands = np.log10(large / 5e8) / 3
        if (thousands % 1 < 1 / 3).all():
            reason = "which is in a finer unit, such as milliseconds, than other rows"
            refuse(values > 100 * large.min(), cells, reason)
