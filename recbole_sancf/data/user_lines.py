"""A user and their items on each line, as the NGCF and LightGCN papers publish their data."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbole_sancf.data.files import File, Hints, Table
from recbole_sancf.errors import RunError


def is_a_table(file: File) -> RunError:
    return RunError(
        f"{file.name} has a header, so it is a table: leave layout=user_lines out, "
        "or save all files in that layout"
    )


def user_lines_table(file: File, hints: Hints) -> Table:
    lines = list(file.lines(file.text()))
    if "\0" in "".join(lines[:1]):
        raise RunError(f"{file.name} is binary, or needs an option such as --encoding=utf-16-le")
    cells = pc.utf8_split_whitespace(
        pc.replace_substring_regex(pa.array(lines, pa.large_string()), '[,;"]', " ")
    )
    ids = cells.flatten()
    is_id = pc.not_equal(ids, "")
    ids, line_of = ids.filter(is_id), pc.list_parent_indices(cells).filter(is_id).to_numpy()
    firsts = np.searchsorted(line_of, line_of)
    items = np.flatnonzero(firsts != np.arange(len(ids)))
    if len(ids) and hints.is_header(ids[: np.count_nonzero(firsts == 0)].to_pylist()):
        raise is_a_table(file)
    columns = [pa.chunked_array([ids.take(rows)]) for rows in (firsts[items], items)]
    return Table(
        file.name,
        hints.fields[:2],
        lambda positions: [columns[at] for at in positions],
        lambda row: f"line {line_of[items[row]] + 1}",
    )
