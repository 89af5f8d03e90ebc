"""Top-k lists with the user's own ids."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from recbole_sancf.data.columns import as_id
from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.ranking import best_unseen
from recbole_sancf.evaluation.scorer import scoring
from recbole_sancf.ops.card import explaining_full_card
from recbole_sancf.runs.lookup import UNKNOWN, Lookup

_ROWS_PER_PART = 2**16
_SCORES_PER_PART = 2**24


class TopLists:
    def __init__(self, lookup: Lookup) -> None:
        self.options, self.scorer, self.rows = lookup.options, lookup.scorer, lookup.rows["user"]
        self.users, self.items = (pa.array(ids, pa.string()) for ids in lookup.splits.ids().values())
        self.known, self.trained = lookup.splits.known_pairs(), 1 + np.flatnonzero(lookup.is_trained)

    def parts(self, users: list[str] | None, k: int, popular_for_unknown: bool) -> Iterator[pa.Table]:
        """Checks the users at once, and ranks as the parts are asked for."""
        if users is None:
            return self._parts(self.users.take(self.trained), self.trained, k)
        spellings = {as_id(user): user for user in users}
        rows = np.array([self.rows.get(spelling, 0) for spelling in spellings], np.int64)
        names = pa.array(list(spellings.values()), pa.string())
        if (unknown := names.filter(rows == 0).to_pylist()) and not popular_for_unknown:
            others = f" and {len(unknown) - 1:,} more" if len(unknown) > 1 else ""
            raise RunError(
                f"unknown user {unknown[0]!r}{others}: {UNKNOWN}. "
                "--unknown=popular gives such users the most popular items"
            )
        return self._parts(names, rows, k)

    def _parts(self, names: pa.Array, rows: np.ndarray, k: int) -> Iterator[pa.Table]:
        k = min(k, len(self.items) - 1)
        step = max(1, min(_ROWS_PER_PART // k, _SCORES_PER_PART // len(self.items)))
        with tqdm(
            desc="ranking", total=len(rows), leave=False, disable=not self.options.shows_progress
        ) as bar:
            for start in range(0, max(len(rows), 1), step):
                items, scores = self._lists(rows[start : start + step], k)
                owners, places = items.nonzero()
                yield pa.table(
                    {
                        "user_id": names.take(start + owners),
                        "rank": places + 1,
                        "item_id": self.items.take(items[owners, places]),
                        "score": scores[owners, places],
                    }
                )
                bar.update(len(items))

    def _lists(self, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        items, scores = np.zeros((len(rows), k), np.int64), np.zeros((len(rows), k), np.float32)
        seed, is_known = self.options.eval_seed, rows > 0
        if is_known.any():
            with scoring(self.scorer, seed), explaining_full_card():
                items[is_known], scores[is_known] = best_unseen(
                    self.scorer, rows[is_known], self.known, k, seed
                )
        if not is_known.all():
            counts = self.known.sum(axis=0)
            popular = 1 + np.argsort(-counts[1:], kind="stable")[:k]
            items[~is_known], scores[~is_known] = popular, counts[popular]
        return items, scores
