"""What goes on between the layers of a trained SANCF or MLP: section 5 of the paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset

from recbole_sancf.data.split import Splits
from recbole_sancf.errors import RunError, explaining_system
from recbole_sancf.files import StrPath, as_path
from recbole_sancf.models.mlp import MLP
from recbole_sancf.pairs import pairs_of
from recbole_sancf.runs.lookup import Lookup

_DEFAULT_PAIRS = 2
_MOST_PAIRS = 24  # that one figure can show


@dataclass(frozen=True)
class Inspection:
    title: str
    attends: bool  # False for an MLP, whose matrices are computed in the same way, but feed no score
    pairs: list[tuple[str, str]]
    attention: np.ndarray  # (pairs, layers, layers); each row sums to 1
    importance: np.ndarray  # (layers,): how many training pairs attend most to each
    importance_by_epoch: np.ndarray | None  # (epochs, layers), if training recorded it
    best_epoch: int

    @explaining_system()
    def save(self, output_dir: StrPath) -> list[Path]:
        """Writes each figure as PNG and PDF, with its data as CSV."""
        from recbole_sancf.reporting.attention_figures import save_inspection  # matplotlib is slow to import

        if len(self.pairs) > _MOST_PAIRS:
            raise RunError(f"a figure shows at most {_MOST_PAIRS} pairs, not {len(self.pairs)}")
        return save_inspection(self, as_path("output_dir", output_dir))


def inspect(
    lookup: Lookup,
    splits: Splits,
    checkpoint: dict[str, Any],
    users: Sequence[str] | None,
    items: Sequence[str] | None,
) -> Inspection:
    if not isinstance(model := lookup.model, MLP):
        raise RunError(
            f"inspect needs a run of SANCF or MLP, whose layers are equally wide, not {checkpoint['model']}"
        )
    train, ids, pairs = splits.train, splits.ids(), _chosen_pairs(lookup, splits.test, users, items)
    recorded = [epoch.get("layer_importance") for epoch in checkpoint["progress"]["history"]]
    return Inspection(
        title=f"{checkpoint['model']} with {len(model.hidden.layers) + 1} layers on {train.dataset_name}",
        attends=model.attends,
        pairs=[(ids["users"][user], ids["items"][item]) for user, item in pairs],
        attention=model.layer_attention(*torch.tensor(pairs).T).cpu().numpy(),
        importance=np.array(model.layer_importance(train)),
        importance_by_epoch=np.array(recorded) if recorded and all(recorded) else None,
        best_epoch=checkpoint["epoch"],
    )


def _chosen_pairs(
    lookup: Lookup, test: Dataset, users: Sequence[str] | None, items: Sequence[str] | None
) -> list[tuple[int, int]]:
    tested, held_out = pairs_of(test).numpy()
    first_items = pd.Series(held_out).groupby(tested).first()
    if users is None and items is None:
        return list(first_items[:_DEFAULT_PAIRS].items())
    if not users or (items is not None and len(items) != len(users)):
        raise RunError("inspect needs one or more users, and with items, as many of those")
    rows = lookup.find("user", users)
    if items is not None:
        return list(zip(rows, lookup.find("item", items), strict=True))
    for user, row in zip(users, rows, strict=True):
        if row not in first_items:
            raise RunError(f"user {user!r} has no test item: choose one with items")
    return [(row, first_items[row]) for row in rows]
