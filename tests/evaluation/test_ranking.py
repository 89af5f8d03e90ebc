"""Candidates, ties and metrics, each against a plain computation."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.stats import rankdata

from recbole_sancf import RunError
from recbole_sancf.evaluation.candidates import Candidates
from recbole_sancf.evaluation.metrics import PaperNDCG
from recbole_sancf.evaluation.pair_ranks import mean_ranks
from recbole_sancf.evaluation.ranking import rank, top_items


@st.composite
def histories(draw):
    """Held-out and touched pairs. Users range from having nothing to having every item."""
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    shape = draw(st.integers(2, 12)), draw(st.integers(2, 40))
    touched = rng.random(shape) < rng.uniform(0, 1.2, (shape[0], 1))
    held_out = touched & (rng.random(shape) < 0.2)
    touched[1, 1] = held_out[1, 1] = True
    touched[:, 0] = held_out[:, 0] = False
    return held_out, touched


def draw(held_out, touched, mode, seed=0):
    return Candidates.draw(csr_array(held_out), csr_array(touched), mode, seed)


def table_scorer(scores, prefers_rows=False):
    scores = torch.tensor(scores)
    return SimpleNamespace(
        rows=lambda users: scores[users],
        pairs=lambda users, items: scores[users, items],
        prefers_rows=prefers_rows,
        leaves_out=False,
        scores_per_batch=1,
    )


@given(histories(), st.sampled_from(["uni", "pop"]), st.integers(1, 30))
def test_negatives_are_distinct_untouched_and_as_many_as_are_left(history, kind, n):
    held_out, touched = history
    candidates = draw(held_out, touched, f"{kind}{n}")
    assert candidates.users.tolist() == np.flatnonzero(held_out.any(axis=1)).tolist()
    drawable = np.arange(touched.shape[1]) > 0 if kind == "uni" else touched.any(axis=0)
    for user, row in zip(candidates.users, candidates.sampled.toarray(), strict=True):
        free = drawable & ~touched[user]
        assert (row & ~free == held_out[user]).all()
        assert (row & free).sum() == min(n * held_out[user].sum(), free.sum())
    assert candidates.sampled.nnz == candidates.sampled.toarray().sum()


def test_negatives_are_uniform_or_follow_popularity():
    touched = np.zeros((3400, 6), bool)
    touched[:3000, 3] = touched[3000:, 1] = touched[3300:, 5] = True
    held_out = touched & (np.arange(6) == 3)
    shares = {mode: draw(held_out, touched, mode).sampled.mean(axis=0) for mode in ("uni1", "pop1")}
    assert shares["uni1"] == pytest.approx([0, 0.25, 0.25, 1, 0.25, 0.25], abs=0.03)
    assert shares["pop1"] == pytest.approx([0, 0.8, 0, 1, 0, 0.2], abs=0.03)


def test_negatives_and_ties_are_the_same_under_every_release_of_numpy_and_pandas():
    touched = np.arange(1000)[None] == 500
    assert draw(touched, touched, "uni3", seed=2020).sampled.indices.tolist() == [40, 468, 500, 721]
    assert top_items(np.array([1]), np.arange(1000)[None], torch.zeros(1, 1000), 3, 2020).tolist() == [
        [847, 485, 129]
    ]


@given(histories(), st.sampled_from(["full", "uni3"]), st.integers(1, 50), st.booleans(), st.booleans())
def test_ranking_equals_a_plain_sort(history, mode, k, prefers_rows, tied):
    held_out, touched = history
    rng = np.random.default_rng(k)
    scores = (
        rng.choice([-np.inf, -1, 0, 1, np.inf], touched.shape) if tied else rng.normal(size=touched.shape)
    )
    candidates = draw(held_out, touched, mode)
    ranking = rank(table_scorer(scores, prefers_rows), candidates, k, seed=0, with_pairs=True)
    for row, user in enumerate(candidates.users):
        allowed = held_out[user] | ~touched[user] if mode == "full" else candidates.sampled.toarray()[row]
        allowed[0] = False
        own, top = scores[user, allowed], ranking.top_items[row]
        listed = top[: len(own)]
        assert allowed[listed].all()
        assert len(set(listed)) == len(listed)
        assert not top[len(own) :].any()
        assert scores[user, listed].tolist() == sorted(own, reverse=True)[:k]
        assert ranking.n_candidates[row] == len(own)
        ranks = [
            (own > score).sum() + ((own == score).sum() + 1) / 2 for score in scores[user, held_out[user]]
        ]
        assert ranking.pairs[2][ranking.pairs[0] == row].sum() == sum(ranks)


@pytest.mark.parametrize(("mode", "chance"), [("uni100", 10 / 101), ("full", 10 / 200)])
@pytest.mark.parametrize("item", [1, 200])
def test_a_constant_scorer_gets_chance_level_whatever_the_item_id(mode, chance, item):
    touched = np.tile(np.arange(201) == item, (5000, 1))
    ranking = rank(table_scorer(np.zeros(touched.shape)), draw(touched, touched, mode), 10, seed=0)
    assert (ranking.top_items == item).any(axis=1).mean() == pytest.approx(chance, abs=0.012)


def test_ties_do_not_depend_on_the_batch_or_the_order_of_candidates():
    users, items = np.arange(6), np.tile(np.arange(1, 50), (6, 1))
    together = top_items(users, items, torch.zeros(6, 49), 5, seed=3)
    assert (top_items(users[4:], items[4:, ::-1], torch.zeros(2, 49), 5, seed=3) == together[4:]).all()
    assert (top_items(users, items, torch.zeros(6, 49), 5, seed=4) != together).any()


@pytest.mark.parametrize("mode", ["full", "uni100"])
def test_one_nan_score_is_an_error(mode):
    touched = np.tile(np.arange(60) == 1, (3, 1))
    scores = np.random.default_rng(0).random(touched.shape)
    scores[:, 0] = np.nan  # padding is no candidate
    assert rank(table_scorer(scores), draw(touched, touched, mode), 2, seed=0).top_items.all()
    scores[2, 31] = np.nan
    with pytest.raises(RunError, match="NaN"):
        rank(table_scorer(scores), draw(touched, touched, mode), 2, seed=0)


def test_paper_ndcg():
    metric = PaperNDCG({"topk": [4], "metric_decimal_place": 4})
    hits = np.vstack([np.eye(4), [0, 0, 0, 0], [1, 0, 0, 1]]).astype(bool)
    values = metric.metric_info(hits, np.array([1, 1, 1, 1, 1, 2]))
    assert values[:, -1] == pytest.approx([1, 1, 1 / np.log2(3), 0.5, 0, 0.75])


@pytest.mark.parametrize("passes", [0, 10**9], ids=["sorted", "counted"])
@given(st.integers(0, 999), st.integers(2, 3000), st.integers(1, 9), st.sampled_from([3, 10**6]))
def test_wide_rows_get_the_top_and_the_ranks_of_a_plain_sort(passes, seed, width, k, n_values):
    rng, k = np.random.default_rng(seed), min(k, width)
    scores, items = rng.integers(n_values, size=(4, width)).astype("f"), np.tile(np.arange(width), (4, 1))
    top = top_items(np.arange(4), items, torch.tensor(scores), k, seed)
    np.testing.assert_array_equal(np.take_along_axis(scores, top, 1), -np.sort(-scores)[:, :k])
    assert all(len(set(row)) == k for row in top)
    rows, columns = np.array([0, 0, 1, 3]), rng.integers(width, size=4)
    with mock.patch("recbole_sancf.evaluation.pair_ranks._PASSES_PER_SORT", passes):
        ranks = mean_ranks(torch.tensor(scores), rows, columns)
    np.testing.assert_array_equal(ranks, rankdata(-scores, axis=1)[rows, columns])
