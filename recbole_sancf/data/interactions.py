"""The rows of one or more tables of interactions, with what decides their order and which are positives."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import union_categoricals

from recbole_sancf.tables.cells import one_spelling, refuse

_YES, _NO = r"^(\+?1([.,]0*)?|true|yes)$", r"^((0|-1)([.,]0*)?|false|no)$"
_MOSTLY = 0.9


class Interactions(NamedTuple):
    rows: pd.DataFrame  # in order of time, if that is read
    moments: np.ndarray  # of the rows: a number that rises with each later time, and with each further table
    is_liked: np.ndarray


def verdicts(labels: pa.ChunkedArray) -> np.ndarray | None:
    """Which rows a column of labels calls likes. None if it means something else, as in music."""
    text = pc.utf8_lower(labels.cast(pa.string()))
    is_yes, is_no = (pc.match_substring_regex(text, form).fill_null(False).to_numpy() for form in (_YES, _NO))
    is_verdict = is_yes | is_no
    if np.count_nonzero(is_verdict) <= _MOSTLY * (len(labels) - labels.null_count):
        return None
    refuse(
        ~is_verdict,
        labels,
        "where other rows have 0 or 1: give --threshold.label, or --unload_col.inter=label",
    )
    return is_yes


def joined(tables: list[Interactions], id_fields: Iterable[str]) -> Interactions:
    rows = pd.concat([table.rows for table in tables], ignore_index=True)
    for field in id_fields if len(tables) > 1 else ():
        rows[field] = one_spelling(union_categoricals([table.rows[field] for table in tables]))
    starts = np.cumsum([0, *(len(table.rows) for table in tables[:-1])])
    moments = np.concatenate([table.moments + start for table, start in zip(tables, starts, strict=True)])
    return Interactions(rows, moments, np.concatenate([table.is_liked for table in tables]))
