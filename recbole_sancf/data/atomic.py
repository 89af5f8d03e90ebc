"""Reads RecBole's atomic files, keeping ids as text and numbers at full precision."""

from collections.abc import Callable

import pandas as pd
from recbole.config import Config
from recbole.utils import FeatureType

from recbole_sancf.errors import RunError

_FIRST_DATA_LINE = 2


def read_atomic(
    path: str, config: Config, wanted: Callable[[str], bool]
) -> tuple[pd.DataFrame, dict[str, FeatureType]]:
    """The wanted columns, indexed by line number, and their types. Only an empty cell is missing."""
    separator = config["field_separator"]
    try:
        table = pd.read_csv(
            path,
            sep=separator,
            encoding=config["encoding"] or "utf-8-sig",
            dtype=str,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
        )
    except (OSError, ValueError, LookupError) as error:
        raise RunError(f"cannot read {path}: {error}") from error
    if not isinstance(table.index, pd.RangeIndex):
        raise RunError(f"{path}, line {_FIRST_DATA_LINE}: more columns than the header has")
    table.index += _FIRST_DATA_LINE
    table = table.dropna(how="all")

    columns, types = {}, {}
    for heading, column in table.items():
        if heading.startswith("Unnamed: "):  # what pandas calls an empty heading
            continue
        field, _, kind = heading.strip().partition(":")
        if kind not in [member.value for member in FeatureType]:
            raise RunError(
                f"{path}, line 1: {heading!r} is not a heading such as 'user_id:token' or 'timestamp:float' "
                f"(the field_separator is {separator!r})"
            )
        broken = column[column.str.contains("\n", regex=False, na=False)]
        if swallowing := [line for line, cell in broken.items() if separator in cell]:
            raise RunError(f"{path}, line {swallowing[0]}: an unclosed quote in {field} swallows later rows")
        if wanted(field):
            types[field] = FeatureType(kind)
            columns[field] = _numbers(column, path, field) if kind == "float" else column
    return pd.DataFrame(columns), types


def _numbers(column: pd.Series, path: str, field: str) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce")
    if (wrong := numbers.isna() & column.notna()).any():
        line = wrong.idxmax()
        raise RunError(f"{path}, line {line}: {field} is {column[line]!r}, which is not a number")
    return numbers
