"""Ranks each user's candidates. Ties fall at random, and a NaN score is an error."""

from typing import NamedTuple

import numpy as np
import torch
from pandas.util import hash_array
from scipy.sparse import csr_array
from torch import Tensor
from tqdm import tqdm

from recbole_sancf.errors import RunError
from recbole_sancf.evaluation.candidates import Candidates
from recbole_sancf.evaluation.pair_ranks import mean_ranks
from recbole_sancf.evaluation.scorer import Scorer

_USERS_PER_BATCH = 2048
_LARGEST_GROUP = 64


class Ranking(NamedTuple):
    top_items: np.ndarray  # (users, k), padded with item 0 where a user has fewer candidates
    pairs: tuple[np.ndarray, ...]  # on request: the row, item and rank of each held-out item, ties averaged
    n_candidates: np.ndarray


def rank(
    scorer: Scorer,
    candidates: Candidates,
    k: int,
    seed: int,
    *,
    with_pairs: bool = False,
    progress: bool = False,
) -> Ranking:
    n_users, n_items = candidates.held_out.shape
    if candidates.sampled is None:
        n_candidates = n_items - 1 - np.diff(candidates.other_items.indptr)
    else:
        n_candidates = np.diff(candidates.sampled.indptr)
    width = n_items if candidates.sampled is None or scorer.prefers_rows else n_candidates.max()
    step = _users_per_batch(scorer, width)

    tops, pairs = [], []
    for start in tqdm(range(0, n_users, step), "ranking", leave=False, disable=not progress):
        batch = slice(start, start + step)
        score = _score_all if candidates.sampled is None else _score_sampled
        items, scores = score(scorer, candidates, batch)
        tops.append(top_items(candidates.users[batch], items, scores, k, seed))
        if with_pairs:
            held_out = candidates.held_out[batch]
            if candidates.sampled is not None:
                held_out = held_out[np.arange(len(items))[:, None], items]
            rows, columns = held_out.nonzero()
            pairs.append((start + rows, items[rows, columns], mean_ranks(scores, rows, columns)))
    return Ranking(np.concatenate(tops), tuple(map(np.concatenate, zip(*pairs, strict=True))), n_candidates)


def best_unseen(
    scorer: Scorer, users: np.ndarray, seen: csr_array, k: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The items (users, k) and their scores, padded with item 0 where a user has fewer left."""
    step = _users_per_batch(scorer, seen.shape[1])
    tops, top_scores = [], []
    for batch in np.split(users, range(step, len(users), step)):
        items, scores = _score_rows(scorer, batch, seen[batch])
        tops.append(top_items(batch, items, scores, k, seed))
        top_scores.append(scores.gather(1, torch.from_numpy(tops[-1]).to(scores.device)).cpu().numpy())
    return np.concatenate(tops), np.concatenate(top_scores)


def _users_per_batch(scorer: Scorer, scores_per_user: int) -> int:
    return max(1, min(scorer.scores_per_batch // scores_per_user, _USERS_PER_BATCH))


def _score_all(scorer: Scorer, candidates: Candidates, batch: slice) -> tuple[np.ndarray, Tensor]:
    return _score_rows(scorer, candidates.users[batch], candidates.other_items[batch])


def _score_rows(scorer: Scorer, users: np.ndarray, excluded: csr_array) -> tuple[np.ndarray, Tensor]:
    scores = _as_candidates(scorer, scorer.rows(users))
    scores[:, 0] = -torch.inf
    scores[excluded.nonzero()] = -torch.inf
    return np.broadcast_to(np.arange(scores.shape[1]), scores.shape), scores


def _score_sampled(scorer: Scorer, candidates: Candidates, batch: slice) -> tuple[np.ndarray, Tensor]:
    assert candidates.sampled is not None
    users, sampled = candidates.users[batch], candidates.sampled[batch]
    lengths = np.diff(sampled.indptr)
    rows, columns = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
    if scorer.prefers_rows:
        flat = scorer.rows(users)[rows, sampled.indices]
    else:
        flat = scorer.pairs(users[rows], sampled.indices)
    items = np.zeros((len(users), lengths.max()), np.int64)
    scores = flat.new_full(items.shape, -torch.inf)
    items[rows, columns], scores[rows, columns] = sampled.indices, _as_candidates(scorer, flat)
    return items, scores


def _as_candidates(scorer: Scorer, scores: Tensor) -> Tensor:
    return scores if scorer.leaves_out else _above_excluded(scores)


def _above_excluded(scores: Tensor) -> Tensor:
    """-inf marks what is no candidate, so a model's own -inf becomes the lowest finite score."""
    return scores.clamp(min=torch.finfo(scores.dtype).min)


def top_items(users: np.ndarray, items: np.ndarray, scores: Tensor, k: int, seed: int) -> np.ndarray:
    """The k best of each row of `items`, leaving out those that score -inf."""
    rows, columns = (side.cpu().numpy() for side in _contending_cells(scores, k))
    values = scores[rows, columns].cpu().numpy()
    if np.isnan(values).any():
        raise RunError("the model gave a NaN score, so its ranking means nothing")
    contenders = items[rows, columns]
    order = np.lexsort((_tie_break_keys(users[rows], contenders, seed), -values, rows))
    rows = rows[order]
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept = places < k
    top = np.zeros((len(users), k), np.int64)
    top[rows[kept], places[kept]] = contenders[order[kept]]
    return top


def _contending_cells(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The rows and columns of each row's top k, of all their ties, of any NaN, and of a few more.

    The maxima of groups of cells cost far less than a topk, and the kth largest of them is a lower bound.
    """
    size = max(1, min(_LARGEST_GROUP, scores.shape[1] // (8 * k)))
    n_groups = scores.shape[1] // size
    groups = scores[:, : size * n_groups].unflatten(1, (size, n_groups))
    maxima = groups.amax(dim=1)
    bounds = _above_excluded(maxima.topk(min(k, n_groups)).values[:, -1:])
    rows, group = (~(maxima < bounds)).nonzero().T
    found, member = (~(groups[rows, :, group] < bounds[rows])).nonzero().T
    last_rows, last = (~(scores[:, size * n_groups :] < bounds)).nonzero().T
    columns = torch.cat([member * n_groups + group[found], size * n_groups + last])
    return torch.cat([rows[found], last_rows]), columns


def _tie_break_keys(users: np.ndarray, items: np.ndarray, seed: int) -> np.ndarray:
    """A random number for each pair that depends on no batch, model or pass."""
    state = np.full(len(users), seed, np.uint64)
    for ids in (users, items):
        state = hash_array(state) ^ ids.astype(np.uint64)
    return hash_array(state)
