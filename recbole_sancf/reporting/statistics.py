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
    users: pd.Series | None  # the mean over seeds, for each user; None for a metric of all lists together


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p: float  # two-sided, against zero


def mean(sample: Sample) -> Estimate:
    return _estimate(sample.seeds.mean(), [sample.seeds, sample.users])


def difference(sample: Sample, reference: Sample) -> Estimate:
    """With one seed each, this is `scipy.stats.ttest_rel` over the users."""
    if sample.users is None or reference.users is None:
        seeds = [sample.seeds, reference.seeds]
        is_testable = min(map(len, seeds)) > 1 and any(map(np.ptp, seeds))
        return _estimate(seeds[0].mean() - seeds[1].mean(), seeds if is_testable else [])
    paired = (sample.users - reference.users).dropna()
    return _estimate(paired.mean(), [paired, sample.seeds, reference.seeds])


def _estimate(value: float, sources: Sequence[np.ndarray | pd.Series | None]) -> Estimate:
    """Student's t, with the squared standard errors added, and Satterthwaite's degrees of freedom."""
    parts = [(np.var(s, ddof=1) / len(s), len(s) - 1) for s in sources if s is not None and len(s) > 1]
    value, variance = round(float(value), 12), sum(part for part, _ in parts)  # rounding is no difference
    if not parts:
        return Estimate(value, math.nan, math.nan, math.nan)
    if variance < 1e-24:
        return Estimate(value, value, value, float(value == 0))
    freedom, error = variance**2 / sum(part**2 / df for part, df in parts), math.sqrt(variance)
    margin = stats.t.isf(LEVEL / 2, freedom) * error
    return Estimate(value, value - margin, value + margin, 2 * stats.t.sf(abs(value) / error, freedom))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Corrected for their number. NaN stands for no test."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    corrected = np.full(len(p), np.nan)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected
