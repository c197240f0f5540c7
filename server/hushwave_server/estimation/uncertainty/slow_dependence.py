"""The error of a mean whose dependence outlasts the jackknife's spans.

The jackknife takes spans to be independent. The finer pieces of time show whether they are: slow
dependence puts their variance into the slowest cosines. A few dozen pieces cannot tell how slow it
is, so the interval averages over the laws that fit, from no dependence to almost a random walk.

A *power* here is a spectral density scaled as reports × the variance of a mean. The constants were
tuned on AR(1) and on fractional Gaussian noise, in white noise.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz
from scipy.special import chdtri, stdtr

from hushwave_server.estimation.uncertainty.jackknife import USUAL_LEVEL
from hushwave_shared.arrays import Floats, Integers

# The laws: long memory of order d, and AR(1) with a half-life in pieces. Each makes one of these
# shares of a piece's variance, and white noise makes the rest.
_MEMORIES = np.array([0.1, 0.2, 0.3, 0.35, 0.4, 0.45])
_HALF_LIVES = np.array([0.25, 0.5, 1, 2, 4, 16])
_SLOW_SHARES = np.array([0.5, 0.9, 1])
# The prior chance that the pieces are independent.
_PRIOR_OF_NONE = 0.4
# The jackknife sees about the power of the slowest cosines. A law is *slow* if the true power of
# its mean is over this many times that.
_SLOW_EXCESS = 1.3
# Intervals widen if the slow laws together have this posterior chance. A fleet needs a higher one:
# the near lags pair reports of one device, so they never explain a signal that devices share.
_LEAST_CHANCE, _LEAST_CHANCE_ON_A_FLEET = 0.2, 0.45
# With more devices than this reporting at once, on average, a stream counts as a fleet.
_FLEET_DEVICES = 1.5
_FEWEST_PIECES = 16
# *Near* lags reach this share of the history, and at least this many slots.
_NEAR_SHARE, _FEWEST_NEAR_LAGS = 1 / 512, 16
# They are compared with this many of the slowest cosines, at this significance.
_SLOWEST_COSINES, _SIGNIFICANCE = 12, 0.02
# Long memory has power at every scale. A law that implies over this many times the power that the
# near lags show keeps only this share of its prior.
_MOST_EXCESS, _REFUTED_SHARE = 1.5, 0.01


class _Laws(NamedTuple):
    """A row for each law, of which the first is that of independent pieces."""

    powers: Floats  # relative, for each cosine from the constant on
    priors: Floats
    memories: Floats
    memory_powers: Floats  # the part that long memory gives the k-th cosine, times k^(2d)


def slow_margin(totals: Floats, sizes: Integers, covariances: Floats, history: float) -> float:
    """The mean score's margin of error at USUAL_LEVEL, or 0 if no slow dependence shows.

    `totals` and `sizes` are each piece's sum of scores and its reports. `covariances` are by lag,
    without the devices' levels, and `history` is in slots.
    """
    if sizes.size < _FEWEST_PIECES:
        return 0
    powers = _cosine_powers(totals, sizes)
    near = np.nan_to_num(covariances[: max(int(history * _NEAR_SHARE), _FEWEST_NEAR_LAGS) + 1])
    if not powers.any() or _near_lags_explain(powers, near):
        return 0

    laws, devices_at_once = _laws(sizes.size), max(sizes.sum() / history, 1)
    scales = (powers / laws.powers[:, 1:]).mean(axis=1)
    likelihoods = -(np.log(laws.powers[:, 1:]).sum(axis=1) + powers.size * np.log(scales)) / 2
    # The cosine whose period is the near lags' reach. Its power is greatest if devices move as one.
    near_order = 2 * history / near.size
    implied = scales * laws.memory_powers * near_order ** (-2 * laws.memories)
    is_refuted = implied > _MOST_EXCESS * devices_at_once * _near_power(near)
    chances = laws.priors * np.exp(likelihoods - likelihoods.max())
    chances[is_refuted & (laws.memories > 0)] *= _REFUTED_SHARE
    chances /= chances.sum()
    seen_by_jackknife = laws.powers[:, 1 : _SLOWEST_COSINES + 1].mean(axis=1)
    is_slow = laws.powers[:, 0] > _SLOW_EXCESS * seen_by_jackknife
    least_chance = _LEAST_CHANCE_ON_A_FLEET if devices_at_once > _FLEET_DEVICES else _LEAST_CHANCE
    if chances @ is_slow < least_chance:
        return 0

    errors = np.sqrt(scales * laws.powers[:, 0] / sizes.sum())
    margins = np.geomspace(errors.min(), 3 * errors.max(), 48)
    coverage = (2 * stdtr(powers.size, margins[:, None] / errors) - 1) @ chances
    return float(np.interp(USUAL_LEVEL, coverage, margins))


def _cosine_powers(totals: Floats, sizes: Integers) -> Floats:
    """The power in cosines of 1, 2, ... half-periods over the history."""
    reports, orders = sizes.sum(), np.arange(1, sizes.size)
    cosines = np.cos(np.pi * orders[:, None] * (np.cumsum(sizes) - sizes / 2) / reports)
    cosines -= (cosines @ sizes / reports)[:, None]
    return np.asarray((cosines @ totals) ** 2 / (cosines**2 @ sizes))


def _near_lags_explain(powers: Floats, near: Floats) -> bool:
    """Whether the slowest cosines have no more power than the near lags imply at frequency 0."""
    # The lag window is flat, so that short dependence counts in full, and then falls, so that
    # cycles cancel.
    weights = np.minimum(np.linspace(2, 0, near.size, endpoint=False), 1)
    limit = chdtri(_SLOWEST_COSINES, _SIGNIFICANCE) * (2 * weights @ near - near[0])
    return bool(powers[:_SLOWEST_COSINES].sum() < limit)


def _near_power(near: Floats) -> float:
    """The power at the period that these lags reach, where Hann's window shuts out slower ones."""
    angles = np.linspace(0, np.pi, near.size, endpoint=False)
    return float(((1 + np.cos(angles)) * np.cos(2 * angles)) @ near - near[0])


@lru_cache(maxsize=64)
def _laws(pieces: int) -> _Laws:
    # The covariances of sums over pieces are second differences of the variance of a running sum.
    lengths, rates = np.abs(np.arange(-1, pieces + 1)), np.log(2) / _HALF_LIVES[:, None]
    running = [
        lengths ** (2 * _MEMORIES[:, None] + 1),
        rates * lengths + np.expm1(-rates * lengths),
    ]
    orders = np.arange(pieces)
    cosines = np.cos(np.pi * orders[:, None] * (orders + 0.5) / pieces)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    by_lag = np.diff(np.vstack(running), 2)
    slow = np.array([((cosines @ toeplitz(each)) * cosines).sum(axis=1) for each in by_lag])
    slow /= slow[:, 1:].mean(axis=1, keepdims=True)

    shares = np.r_[0, np.repeat(_SLOW_SHARES, len(slow))]
    kinds = np.r_[0, np.tile(np.arange(len(slow)), _SLOW_SHARES.size)]
    memories = np.r_[_MEMORIES, 0 * _HALF_LIVES][kinds] * (shares > 0)
    typical = pieces // 4  # a cosine that neither the history's ends nor the pieces distort
    return _Laws(
        powers=shares[:, None] * (slow[kinds] - 1) + 1,
        priors=np.where(shares > 0, (1 - _PRIOR_OF_NONE) / (shares.size - 1), _PRIOR_OF_NONE),
        memories=memories,
        memory_powers=shares * slow[kinds, typical] * typical ** (2 * memories),
    )
