"""Intervals and paired tests that allow for both sources of chance: the users, and the seeds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05


class Sample(NamedTuple):
    """One metric of one model."""

    seeds: np.ndarray  # the mean over users, for each seed
    users: pd.DataFrame | None  # users by seeds; None for a metric of all lists together


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p: float  # two-sided, against zero


class _Variance(NamedTuple):
    """A mean square over the number of scores, which is its share of a squared standard error."""

    value: float
    freedom: int


def mean(sample: Sample) -> Estimate:
    users = None if sample.users is None else sample.users.mean(axis=1)
    return _estimate(sample.seeds.mean(), users, [sample])


def difference(sample: Sample, reference: Sample) -> Estimate:
    """With one seed each, this is `scipy.stats.ttest_rel` over the users. Without users, Welch's test."""
    if sample.users is None or reference.users is None:
        seeds = [sample.seeds, reference.seeds]
        is_testable = min(map(len, seeds)) > 1 and any(map(np.ptp, seeds))
        samples = [Sample(own, None) for own in seeds if is_testable]
        return _estimate(seeds[0].mean() - seeds[1].mean(), None, samples)
    paired = (sample.users.mean(axis=1) - reference.users.mean(axis=1)).dropna()
    return _estimate(paired.mean(), paired, [sample, reference])


def difference_by_seed(sample: Sample, reference: Sample) -> Estimate:
    """For runs of the same seeds, where each seed has its own split. Its luck cancels within a pair."""
    gaps = sample.seeds - reference.seeds
    if sample.users is None or reference.users is None:
        return mean(Sample(gaps, None))
    users = (sample.users - reference.users).dropna(how="all")
    return mean(Sample(users.mean().to_numpy(), users))


def _estimate(value: float, users: pd.Series | None, samples: Sequence[Sample]) -> Estimate:
    """Student's t under a two-way random-effects model, with Satterthwaite's degrees of freedom.

    The spread over users and that over seeds each hold the user-by-seed noise, so it is taken off once:
    variance = (MS_users - MS_residual + MS_seeds) / (users * seeds).
    """
    value = round(float(value), 12)  # rounding is no difference
    tables = [sample.users.dropna().to_numpy() for sample in samples if sample.users is not None]
    of_users = _of_means([] if users is None else [users.to_numpy()])
    of_seeds = _of_means([s.seeds if s.users is None else s.users.mean().to_numpy() for s in samples])
    residuals = [_residual(table) for table in tables if min(table.shape) > 1]
    if not (parts := of_users + of_seeds + residuals):
        return Estimate(value, math.nan, math.nan, math.nan)
    # Seeds can tie by chance. The floor of the estimate's own noise keeps that from passing for certainty.
    noise = math.sqrt(sum(part.value**2 / part.freedom for part in parts))
    variance = max(max(_total(of_users) - _total(residuals), 0) + _total(of_seeds), noise)
    if variance < 1e-24:
        return Estimate(value, value, value, float(value == 0))
    freedom, error = (variance / noise) ** 2, math.sqrt(variance)
    margin = stats.t.isf(LEVEL / 2, freedom) * error
    return Estimate(value, value - margin, value + margin, 2 * stats.t.sf(abs(value) / error, freedom))


def _of_means(sources: list[np.ndarray]) -> list[_Variance]:
    return [_Variance(np.var(s, ddof=1) / len(s), len(s) - 1) for s in sources if len(s) > 1]


def _residual(table: np.ndarray) -> _Variance:
    rest = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return _Variance(np.sum(rest**2) / freedom / table.size, freedom)


def _total(parts: list[_Variance]) -> float:
    return sum(part.value for part in parts)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Corrected for their number. NaN stands for no test."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected
