"""The error of a mean whose dependence outlasts the jackknife's segments.

The jackknife takes segments to be independent. The finer pieces of time show whether they are: slow
dependence puts their variance into the slowest cosines. A few dozen pieces cannot tell how slow it
is, so the interval averages over laws that fit, from none to almost a random walk. This follows
Müller and Watson's low-frequency inference.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import toeplitz
from scipy.special import chdtri, stdtr

from hushwave_server.estimation.uncertainty.jackknife import USUAL_LEVEL, critical_value
from hushwave_shared.arrays import Floats, Integers

# The laws: long memory of order d, and AR(1) with a half-life in pieces. Each makes one of these
# shares of a piece's variance, and white noise makes the rest.
_MEMORIES = np.array([0.1, 0.2, 0.3, 0.35, 0.4, 0.45])
_HALF_LIVES = np.array([0.25, 0.5, 1, 2, 4, 16])
_SLOW_SHARES = np.array([0.5, 0.9, 1])
# The prior chance that the pieces are independent.
_PRIOR_OF_NONE = 0.5
_LEAST_EVIDENCE = 0.3
_FEWEST_PIECES = 16
# Near lags reach this share of the history, and at least this many slots.
_NEAR_SHARE, _FEWEST_NEAR_LAGS = 1 / 256, 16
# They are compared with this many of the slowest cosines, at this significance.
_SLOWEST_COSINES, _SIGNIFICANCE = 12, 0.02


def slow_standard_error(
    totals: Floats, sizes: Integers, covariances: Floats, history: float, degrees_of_freedom: float
) -> float:
    """The standard error that the mean score needs, or 0 if no slow dependence shows.

    `totals` and `sizes` are each piece's sum of scores and its reports. `covariances` are by lag,
    without the devices' levels. The result suits Student's quantile with `degrees_of_freedom`.
    """
    if sizes.size < _FEWEST_PIECES:
        return 0
    reports, orders = sizes.sum(), np.arange(1, sizes.size)
    cosines = np.cos(np.pi * orders[:, None] * (np.cumsum(sizes) - sizes / 2) / reports)
    cosines -= (cosines @ sizes / reports)[:, None]
    # For independent pieces, each of these estimates the variance of the mean.
    powers = (cosines @ totals) ** 2 / (cosines**2 @ sizes) / reports
    if not powers.any() or _near_lags_explain(powers * reports, covariances, history):
        return 0

    variances, priors = _laws(sizes.size)
    scales = (powers / variances[:, 1:]).mean(axis=1)
    likelihoods = -(np.log(variances[:, 1:]).sum(axis=1) + orders.size * np.log(scales)) / 2
    chances = priors * np.exp(likelihoods - likelihoods.max())
    chances /= chances.sum()
    if 1 - chances[0] < _LEAST_EVIDENCE:
        return 0
    errors = np.sqrt(scales * variances[:, 0])
    margins = np.geomspace(errors.min(), 3 * errors.max(), 48)
    coverage = (2 * stdtr(orders.size, margins[:, None] / errors) - 1) @ chances
    margin = np.interp(USUAL_LEVEL, coverage, margins)
    return float(margin / critical_value(degrees_of_freedom, USUAL_LEVEL))


def _near_lags_explain(powers: Floats, covariances: Floats, history: float) -> bool:
    """Whether the slowest cosines vary no more than the covariances at near lags imply."""
    near = np.nan_to_num(covariances[: max(int(history * _NEAR_SHARE), _FEWEST_NEAR_LAGS) + 1])
    # Flat, so that short dependence counts in full, and then falling, so that cycles cancel.
    weights = np.minimum(np.linspace(2, 0, near.size, endpoint=False), 1)
    long_run_variance = 2 * weights @ near - near[0]
    limit = chdtri(_SLOWEST_COSINES, _SIGNIFICANCE) * long_run_variance
    return bool(powers[:_SLOWEST_COSINES].sum() < limit)


@lru_cache(maxsize=64)
def _laws(pieces: int) -> tuple[Floats, Floats]:
    """Under each law, the variance of each cosine from the constant on; and the laws' priors.

    The first law is that of independent pieces.
    """
    lags = np.arange(pieces)
    # The covariances of sums over pieces are second differences of the variance of a running sum.
    spans = np.abs(np.arange(-1, pieces + 1))
    rates = np.log(2) / _HALF_LIVES[:, None]
    running = np.vstack(
        [spans ** (2 * _MEMORIES[:, None] + 1), rates * spans + np.expm1(-rates * spans)]
    )
    by_lag = np.diff(running, 2)
    cosines = np.cos(np.pi * lags[:, None] * (lags + 0.5) / pieces)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    slow = np.array([((cosines @ toeplitz(each)) * cosines).sum(axis=1) for each in by_lag])
    slow /= slow[:, 1:].mean(axis=1, keepdims=True)
    mixed = np.vstack([share * slow + 1 - share for share in _SLOW_SHARES])
    priors = np.r_[_PRIOR_OF_NONE, np.full(len(mixed), (1 - _PRIOR_OF_NONE) / len(mixed))]
    return np.vstack([np.ones(pieces), mixed]), priors
