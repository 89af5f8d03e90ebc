"""Another tool's lists or scores, as a model."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from recbole.config import Config
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from scipy.sparse import csr_array
from torch import Tensor

from recbole_sancf.data import columns as cells
from recbole_sancf.data.files import File, Hints
from recbole_sancf.data.read import opened
from recbole_sancf.data.split import Splits
from recbole_sancf.errors import RunError
from recbole_sancf.models.base import FittedModel
from recbole_sancf.options.schema import ModelOptions
from recbole_sancf.pairs import pair_matrix
from recbole_sancf.writing import unescaped

logger = logging.getLogger(__name__)
_REVIEW = (
    "lists     {users_without_list:,} test users have no list and score 0, and {users_with_short_list:,} "
    "have one shorter than topk. Left out: {seen_items:,} items that their user has in training or "
    "validation, and {unknown_ids:,} rows with an unknown id"
)


class ListsOptions(ModelOptions):
    lists_path: str | None


class Lists(FittedModel):
    """A pair scores minus its place in its list. One that is not listed is never recommended."""

    options: ListsOptions
    prefers_rows, leaves_out = False, True
    keys: Tensor  # user * n_items + item, ascending, and then one beyond any pair
    scores: Tensor
    strangers: Tensor  # rows with an unknown user or item

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.encoding = config["encoding"]
        super().__init__(config, dataset)
        self.trainer_options["eval_step"] = 0  # the lists are for the test

    def fit(self, train: Dataset) -> None:
        path = self.options.lists_path  # None in a stored run, whose checkpoint holds the lists
        users, items, scores = self._read(path, train) if path else np.zeros((3, 0))
        is_known = (users > 0) & (items > 0)
        best = pd.Series(scores[is_known]).groupby((users * self.n_items + items)[is_known]).max()
        places = best.groupby(best.index // self.n_items).rank(method="min", ascending=False)  # fit float32
        self.register_buffer("keys", torch.tensor(np.r_[best.index, self.n_users * self.n_items]).long())
        self.register_buffer("scores", torch.tensor(np.r_[-places, -np.inf], dtype=torch.float32))
        self.register_buffer("strangers", torch.tensor(np.count_nonzero(~is_known)))

    def _read(self, path: str, train: Dataset) -> list[np.ndarray]:
        fields, file = [self.USER_ID, self.ITEM_ID], File(Path(path), path, self.encoding)
        with opened(file, Hints(",", lambda row: True, None, fields)) as table:
            names = [[self.USER_ID, "user_id"], [self.ITEM_ID, "item_id"], ["score", "rank"]]
            found = [[at for name in own for at in cells.columns_for(name, table.headings)] for own in names]
            if not all(found):
                raise RunError(f"{path} needs a header with user_id, item_id, and score or rank")
            *ids, values = map(cells.tidy, table.read([positions[0] for positions in found]))
            try:
                scores = np.asarray(cells.numbers(values), float)
                cells.refuse(np.isnan(scores), values, "which is no number")
            except cells.CellError as error:
                raise RunError(f"{path}, {table.place(error.row)}: the score {error.problem}") from error
            sign = 1 if cells.columns_for("score", table.headings) else -1
        return [
            *(_rows(own, train.field2id_token[f]) for own, f in zip(ids, fields, strict=True)),
            sign * scores,
        ]

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], *arguments: Any) -> None:
        self.keys, self.scores = (
            state_dict[name].to(self.keys.device, copy=True) for name in ("keys", "scores")
        )
        super()._load_from_state_dict(state_dict, *arguments)

    def predict(self, interaction: Interaction) -> Tensor:
        return self._score(interaction[self.USER_ID], interaction[self.ITEM_ID])

    def full_sort_predict(self, interaction: Interaction) -> Tensor:
        users = interaction[self.USER_ID]
        return self._score(users[:, None], torch.arange(self.n_items, device=users.device)).flatten()

    def _score(self, users: Tensor, items: Tensor) -> Tensor:
        at = torch.searchsorted(self.keys, asked := users * self.n_items + items)
        return self.scores[at].where(self.keys[at] == asked, -torch.inf)

    def review(self, splits: Splits, sampled: csr_array | None, k: int) -> dict[str, int]:
        """Counts what the lists lack, and what they should not hold. Refuses those that cannot be tested."""
        keys, test = self.keys[:-1].cpu(), pair_matrix(splits.test)
        listed = pair_matrix(splits.test, torch.stack([keys // self.n_items, keys % self.n_items]))
        seen, is_tested = pair_matrix(splits.train) + pair_matrix(splits.valid), test.sum(axis=1) > 0
        lengths = (listed > seen).sum(axis=1)[is_tested]
        if not lengths.any():
            raise RunError(
                "Lists needs a lists_path with lists for the test users, in the ids of the dataset"
            )
        if sampled is not None:
            asked = sampled[np.flatnonzero(listed.sum(axis=1))]
            if (share := sampled.multiply(listed).count_nonzero() / asked.nnz) < 0.9:
                raise RunError(
                    f"the lists score only {share:.0%} of the sampled candidates: score each pair of the "
                    "exported test.csv and negatives.csv, or rank all items with --eval_args.mode=full"
                )
        counts: dict[str, Any] = {
            "users_without_list": np.count_nonzero(lengths == 0),
            "users_with_short_list": np.count_nonzero((lengths > 0) & (lengths < k)),
            "seen_items": listed.multiply(seen).count_nonzero(),
            "unknown_ids": self.strangers,
        }
        counts = {name: int(count) for name, count in counts.items()}
        logger.log(logging.WARNING if any(counts.values()) else logging.INFO, _REVIEW.format_map(counts))
        return counts


def _rows(ids: pa.ChunkedArray, tokens: np.ndarray) -> np.ndarray:
    """0 for an unknown id. One from a CSV file of ours may still be escaped for spreadsheets."""
    (codes, names), known = pd.factorize(ids.to_numpy()), cells.rows_by_id(tokens)
    rows = [known.get(name) or known.get(unescaped(name), 0) for name in map(cells.as_id, names)]
    return np.array([*rows, 0], np.int64)[codes]
