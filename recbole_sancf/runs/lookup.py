"""A run's model and data, looked up by the user's own ids."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import GeneralRecommender, SequentialRecommender
from recbole.utils import FeatureType
from torch.nn.functional import normalize

from recbole_sancf.data.columns import as_id, as_text, rows_by_id
from recbole_sancf.data.split import Splits
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.ranking import top_items
from recbole_sancf.evaluation.scorer import Scorer, scoring
from recbole_sancf.models.base import EmbeddingModel
from recbole_sancf.options.schema import Options

Ids = str | int | Iterable[str | int] | None
UNKNOWN = "not in this run's training data, or dropped by its filters"
_COSINES_AT_ONCE = 2**21


def listed(ids: Ids) -> list[Any]:
    if isinstance(ids, torch.Tensor | np.ndarray | pd.DataFrame):
        ids = (ids.to_numpy() if isinstance(ids, pd.DataFrame) else ids).squeeze().tolist()
    values = [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids)
    for kind in set(map(type, values)):
        if issubclass(kind, Iterable) and not issubclass(kind, str):
            raise RunError(
                f"users and items take one id or a flat list of ids, not a list of {kind.__name__}"
            )
    return values


def names_of(ids: Ids) -> list[str] | None:
    return None if ids is None else list(map(as_text, listed(ids)))


def checked_k(k: int) -> int:
    if not isinstance(k, Integral) or isinstance(k, bool) or k < 1:
        raise RunError(f"k must be a whole number of at least 1, not {k!r}")
    return int(k)


def as_given(names: Any, kind: str | None) -> Any:
    """Ids in the type that a DataFrame gave them, unless one of them is no such value."""
    if kind:
        with suppress(ValueError, OverflowError):
            return names.astype(kind)
    return names


def with_id_types(table: pd.DataFrame, types: dict[str, str]) -> pd.DataFrame:
    return table.assign(**{key: as_given(table[key], kind) for key, kind in types.items() if key in table})


def rows_of(part: Dataset, types: dict[str, str]) -> pd.DataFrame:
    """With the other fields that hold one value."""
    columns, roles = {}, {part.uid_field: "user_id", part.iid_field: "item_id"}
    for field in dict.fromkeys([*roles, *part.inter_feat]):
        if (values := part.inter_feat[field].numpy()).ndim == 1:
            name = roles.get(field, field)
            if part.field2type[field] == FeatureType.TOKEN:
                values = _index(part, field, types.get(name))[values - 1].where(values > 0)
            columns[name] = values
    return pd.DataFrame(columns)


def _index(dataset: Dataset, field: str, kind: str | None) -> pd.Index:
    """Without padding, so row n of a model is at n - 1."""
    return as_given(pd.Index(dataset.field2id_token[field][1:], dtype="str"), kind)


class Lookup:
    def __init__(
        self, options: Options, model: GeneralRecommender, splits: Splits, types: dict[str, str]
    ) -> None:
        if isinstance(model, SequentialRecommender):
            raise RunError(f"{options.model} scores sequences, and this needs a model that scores users")
        self.options, self.model, self.splits, train = options, model, splits, splits.train
        self.scorer = Scorer(model, train, options.device, options.eval_batch_size)
        self.users = _index(train, train.uid_field, types.get("user_id")).rename("user_id")
        self.items = _index(train, train.iid_field, types.get("item_id")).rename("item_id")
        self.is_trained = ~splits.is_cold()[1:]

    @cached_property
    def rows(self) -> dict[str, dict[str, int]]:
        """Of each "item", and of each "user" that the model was trained on."""
        users, items = map(rows_by_id, self.splits.ids().values())
        return {"user": {name: row for name, row in users.items() if self.is_trained[row - 1]}, "item": items}

    def find(self, side: str, ids: Ids) -> np.ndarray:
        codes, distinct = pd.factorize(pd.Series(listed(ids), dtype=object), use_na_sentinel=False)
        rows = np.array([self.rows[side].get(as_id(name), 0) for name in distinct], np.int64)
        if not rows.all():
            raise RunError(f"unknown {side} {distinct[rows.argmin()]!r}: {UNKNOWN}")
        return rows[codes]

    def score(self, users: Ids, items: Ids) -> np.ndarray:
        sides = self.find("user", users), self.find("item", items)
        if len(sizes := {len(side) for side in sides} - {1}) > 1:
            raise RunError(f"score needs as many users as items, or one of either, not {sorted(sizes)}")
        if 0 in sizes:
            return np.zeros(0, np.float32)
        users_rows, items_rows = np.broadcast_arrays(*sides)
        order, scores = np.argsort(users_rows, kind="stable"), np.empty(len(users_rows), np.float32)
        with scoring(self.scorer, self.options.eval_seed):  # some models compute a whole row for each user
            scores[order] = self.scorer.pairs(users_rows[order], items_rows[order]).cpu().numpy()
        return scores

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        users, items = (table[1:].numpy() for table in self._tables())
        return pd.DataFrame(users, self.users)[self.is_trained], pd.DataFrame(items, self.items)

    def _tables(self) -> list[torch.Tensor]:
        model = self.model
        with scoring(self.scorer, self.options.eval_seed):
            if isinstance(model, EmbeddingModel):
                tables: Any = model.embeddings()
            elif hasattr(model, "restore_user_e"):  # RecBole's graph models fill these as they rank
                self.scorer.rows(np.ones(1, np.int64))
                tables = model.restore_user_e, model.restore_item_e
            else:
                sides = (getattr(model, f"{side}_embedding", None) for side in ("user", "item"))
                tables = [getattr(side, "weight", None) for side in sides]
        if not all(map(torch.is_tensor, tables)):
            raise RunError(f"{self.options.model} has no single table of embeddings for users and for items")
        return [table.detach().cpu() for table in tables]

    def similar_items(self, items: Ids, k: int) -> pd.DataFrame:
        vectors = normalize(self._tables()[1])
        asked = np.arange(1, len(vectors)) if items is None else pd.unique(self.find("item", items))
        k, step = min(k, len(vectors) - 2), 1 + _COSINES_AT_ONCE // len(vectors)
        nearest, cosines = np.zeros((len(asked), k), np.int64), np.zeros((len(asked), k), np.float32)
        for start in range(0, len(asked), step):
            own = torch.tensor(asked[batch := slice(start, start + step)])
            scores = vectors[own] @ vectors.T
            scores[:, 0] = scores[torch.arange(len(own)), own] = -torch.inf
            everything = np.broadcast_to(np.arange(len(vectors)), scores.shape)
            nearest[batch] = top = top_items(asked[batch], everything, scores, k, self.options.eval_seed)
            cosines[batch] = np.take_along_axis(scores.numpy(), top, axis=1)
        columns = {
            "item_id": self.items[asked.repeat(k) - 1],
            "rank": np.tile(np.arange(1, k + 1), len(asked)),
        }
        return pd.DataFrame(
            columns | {"similar_item_id": self.items[nearest.ravel() - 1], "score": cosines.ravel()}
        )
