import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from experiments.interval_coverage import coverage
from recbole_sancf.reporting.statistics import LEVEL, Sample, difference, holm, mean


def simulated(rng, ease, seeds, *, shift=0.0, seed_luck=0.0):
    """Hits of users who differ in how easy they are, for a model whose runs differ in luck."""
    chance = ease + shift + seed_luck * rng.standard_normal((seeds, 1))
    hits = (rng.random((seeds, len(ease))) < chance).astype(float)
    return Sample(hits.mean(axis=1), pd.DataFrame(hits.T))


def test_one_seed_gives_the_paired_test_and_interval_of_scipy():
    rng = np.random.default_rng(0)
    ease = rng.uniform(0.1, 0.7, 500)
    a, b = simulated(rng, ease, 1, shift=0.05), simulated(rng, ease, 1)
    expected = stats.ttest_rel(a.users[0], b.users[0])
    assert difference(a, b)[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))
    assert mean(a)[1:3] == pytest.approx(stats.ttest_1samp(a.users[0], 0).confidence_interval())


def test_a_metric_without_users_gets_welchs_test_over_seeds():
    a, b = Sample(np.array([0.5, 0.6, 0.58]), None), Sample(np.array([0.4, 0.41, 0.45, 0.3]), None)
    assert difference(a, b).p == pytest.approx(stats.ttest_ind(a.seeds, b.seeds, equal_var=False).pvalue)
    assert np.isnan(difference(Sample(a.seeds[:1], None), b).p)


def test_users_are_paired_by_id_and_not_by_position():
    users = pd.Series(np.random.default_rng(0).random(50), [f"u{n}" for n in range(50)])
    a, b = (Sample(np.array([users.mean()]), order.to_frame()) for order in (users, users[::-1]))
    assert difference(a, b) == (0, 0, 0, 1)


def test_rounding_is_no_difference():
    users = pd.Series(np.random.default_rng(0).random(5000))
    a, b = (
        Sample(np.full(3, users.mean()), pd.concat([values] * 3, axis=1))
        for values in (users, (users + users + users) / 3 + 1e-17)
    )
    assert difference(a, b).p == 1


@pytest.mark.parametrize("shift", [0.05, -0.05])
def test_a_planted_difference_is_found_in_its_direction(shift):
    rng = np.random.default_rng(1)
    ease = rng.uniform(0.1, 0.7, 4000)
    for _ in range(20):
        found = difference(simulated(rng, ease, 3, shift=shift), simulated(rng, ease, 3))
        assert found.p < LEVEL
        assert np.sign(found.low) == np.sign(found.high) == np.sign(shift)


@pytest.mark.parametrize(("seeds", "seed_luck"), [(1, 0.0), (3, 0.0), (3, 0.02), (5, 0.05)])
def test_equal_models_are_flagged_no_more_often_than_the_level_allows(seeds, seed_luck):
    rng, tables, flagged = np.random.default_rng(2), 300, 0
    for _ in range(tables):
        ease = rng.uniform(0.2, 0.7, 1000)
        reference, *others = (simulated(rng, ease, seeds, seed_luck=seed_luck) for _ in range(4))
        flagged += (holm([difference(other, reference).p for other in others]) < LEVEL).any()
    assert flagged <= stats.binom.ppf(0.95, tables, LEVEL)


def test_the_standard_error_is_that_of_two_way_random_effects():
    table = np.array([[0.1, 0.3, 0.2], [0.5, 0.9, 0.4], [0.2, 0.4, 0.3], [0.8, 0.9, 1.0]])
    of_users, of_seeds = 3 * table.mean(axis=1).var(ddof=1), 4 * table.mean(axis=0).var(ddof=1)
    residual = (12 * table.var() - 3 * of_users - 2 * of_seeds) / 6
    squares = of_users + of_seeds - residual
    freedom = squares**2 / (of_users**2 / 3 + of_seeds**2 / 2 + residual**2 / 6)
    found = mean(Sample(table.mean(axis=0), pd.DataFrame(table)))
    assert found[1:3] == pytest.approx(stats.t.interval(0.95, freedom, 0.5, np.sqrt(squares / 12)))


@pytest.mark.parametrize("seed_luck", [0, 0.02])
def test_intervals_cover_95_percent(seed_luck):
    found = coverage(seeds=3, seed_luck=seed_luck, users=300, studies=1000)
    assert found == pytest.approx(0.95, abs=0.02)  # three standard errors


def test_seeds_that_tie_by_chance_are_no_certainty():
    a, b = (pd.DataFrame(hits, dtype=float) for hits in (np.eye(3), 1 - np.eye(3)[::-1]))
    a[3], b[3] = [1.0, 0, 0], [0.0, 1, 1]
    assert difference(*(Sample(hits.mean().to_numpy(), hits) for hits in (a, b))).p > LEVEL


def test_holm_on_a_known_case():
    np.testing.assert_allclose(holm([0.04, np.nan, 0.01, 0.03, 0.6]), [0.09, np.nan, 0.04, 0.09, 0.6])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_keeps_the_order_and_lies_below_bonferroni(p_values):
    p, corrected = np.array(p_values), holm(p_values)
    assert (p <= corrected).all()
    assert (corrected <= np.minimum(1, len(p) * p)).all()
    assert (np.diff(corrected[np.argsort(p)]) >= 0).all()
