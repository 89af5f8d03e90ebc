"""Data that Python hands over in place of files."""

from typing import Any

import pandas as pd
from scipy import sparse

from recbole_sancf.data.columns import columns_for
from recbole_sancf.data.read import frame_columns
from recbole_sancf.errors import RunError
from recbole_sancf.options.schema import FRAME, DataFiles, Options, Values, keys_of

Frames = dict[str, pd.DataFrame]  # by the option that each is given as


def is_data(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or sparse.issparse(value)


def take_frames(values: Values) -> tuple[Frames, Values]:
    """Leaves a name in the place of each. Also returns the defaults that they imply."""
    given = {key: values[key] for key in keys_of(DataFiles) if is_data(values.get(key))}
    values |= dict.fromkeys(given, FRAME)
    implied = {"eval_args.order": "RO"} if sparse.issparse(given.get("dataset")) else {}  # it has no time
    return {key: _cells(key, data) if sparse.issparse(data) else data for key, data in given.items()}, implied


def id_types(options: Options, frames: Frames) -> dict[str, str]:
    """Of `user_id` and `item_id`, where a DataFrame gives them as numbers."""
    if (frame := frames.get("dataset")) is None:
        return {}
    headings, columns = frame_columns(frame)
    headings[: len(options.columns or [])] = options.columns or []
    types = {}
    for name, field in {"user_id": options.USER_ID_FIELD, "item_id": options.ITEM_ID_FIELD}.items():
        distinct = pd.Series(columns[columns_for(field, headings)[0]].dropna().unique().tolist())
        if distinct.dtype.kind in "iuf":
            types[name] = distinct.dtype.name
    return types


def _cells(key: str, matrix: Any) -> pd.DataFrame:
    """Rows are users, and columns are items. As in `implicit`, a value below zero is a dislike."""
    if matrix.ndim != 2:
        raise RunError(f"{key} must be a matrix of users by items, not one of shape {matrix.shape}")
    users, items, values = sparse.find(matrix)
    return pd.DataFrame({"user_id": users, "item_id": items, "rating": values, "label": values > 0})
