"""A run's split and negatives as files, for other tools."""

import json
from pathlib import Path

import pyarrow as pa
from scipy.sparse import csr_array

from recbole_sancf.data.presplit import IDS_SUFFIX
from recbole_sancf.data.split import Splits
from recbole_sancf.errors import RunError
from recbole_sancf.files import write_text
from recbole_sancf.pairs import fingerprint, pair_matrix, pairs_of
from recbole_sancf.writing import write_table


def export(splits: Splits, sampled: csr_array | None, folder: Path) -> list[Path]:
    """`sampled` holds the test's candidates, unless it ranks all items. Rows keep their order."""
    if sampled is not None and splits.ranks_each_row():
        raise RunError(
            "each test row of this run has its own negatives, so give other tools your own test file"
        )
    ids, drawn = splits.ids(), splits.exported_negatives()
    pairs = {name: pairs_of(part).numpy() for name, part in splits._asdict().items() if len(part)}
    if sampled is not None:
        pairs["negatives"] = (negatives := sampled > pair_matrix(splits.test)).nonzero()
        drawn = fingerprint(splits.test, negatives) if splits.given_negatives() is None else drawn
    ids_file = folder / f"train{IDS_SUFFIX}"
    for file in [ids_file, *(folder / f"{name}.csv" for name in (*splits._fields, "negatives"))]:
        if file.exists():
            raise RunError(f"{folder} already holds {file.name}: choose another output_dir")
    folder.mkdir(parents=True, exist_ok=True)
    without_padding = {side: names[1:] for side, names in ids.items()}
    write_text(ids_file, json.dumps(without_padding | {"drawn_negatives": drawn}))
    users, items = (pa.array(names, pa.string()) for names in ids.values())
    for name, (rows, columns) in pairs.items():
        table = pa.table({"user_id": users.take(rows), "item_id": items.take(columns)})
        write_table([table], folder / f"{name}.csv")
    return [*(folder / f"{name}.csv" for name in pairs), ids_file]
