"""Stationary Gaussian processes of unit variance, each given by the shape of its spectrum."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.fft import irfft, next_fast_len, rfft

from hushwave_shared.arrays import Floats
from hushwave_shared.lazy import lazy_property

# Correlations are taken to be nil beyond this lag.
MEMORY = 2**14


@dataclass(frozen=True)
class Process:
    name: str
    shape: Callable[[Floats], Floats]  # the spectral density at radians a slot, up to a factor

    @lazy_property
    def _covariances(self) -> Floats:
        return irfft(self.shape(np.linspace(0, np.pi, MEMORY + 1)))[:MEMORY]

    def autocovariance(self, max_lag: int) -> Floats:
        return self._covariances[: max_lag + 1] / self._covariances[0]

    def density(self, frequencies: Floats) -> Floats:
        """Two-sided, per radian."""
        return self.shape(frequencies) / (2 * np.pi * self._covariances[0])

    def sample(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Floats:
        """Draw readings by filtering white noise with an FFT.

        The rows of a two-dimensional `shape` are consecutive stretches of one series.
        """
        count = int(np.prod(shape))
        size = 2 * next_fast_len((count + MEMORY) // 2 + 1, real=True)
        series = irfft(rfft(rng.standard_normal(size)) * _filter_gain(self, size))
        return series[:count].reshape(shape)


@lru_cache(maxsize=1)
def _filter_gain(process: Process, size: int) -> Floats:
    return np.sqrt(2 * np.pi * process.density(np.linspace(0, np.pi, size // 2 + 1)))


def _squared_gain(frequencies: Floats, coefficients: Sequence[float], lag: int = 1) -> Floats:
    """The squared gain of the filter 1 + c₁B + c₂B² + ..., where B delays by `lag` slots."""
    return np.abs(polyval(np.exp(1j * lag * frequencies), [1, *coefficients])) ** 2


def arma(ar: Sequence[float] = (), ma: Sequence[float] = (), name: str = "") -> Process:
    """x[t] = Σ ar[k] x[t-1-k] + e[t] + Σ ma[k] e[t-1-k]"""
    return Process(
        name or f"ARMA {list(ar)} {list(ma)}",
        lambda omega: _squared_gain(omega, ma) / _squared_gain(omega, [-each for each in ar]),
    )


def random_arma(seed: int) -> Process:
    """One or two pairs of poles and one pair of zeros, anywhere within a radius of 0.95."""
    rng = np.random.default_rng(seed)

    def polynomial(pairs: int) -> Floats:
        roots = rng.uniform(0.3, 0.95, pairs) * np.exp(1j * rng.uniform(0, np.pi, pairs))
        return np.poly([*roots, *roots.conj()])[1:]

    return arma(-polynomial(1 + seed % 2), polynomial(1), f"random ARMA {seed}")


def sobolev(smoothness: float) -> Process:
    """ρ(h) = 0.4 h^-(s + 1/2), on the edge of the paper's class of smoothness s."""
    correlations = np.r_[1, 0.4 * np.arange(1, MEMORY + 1) ** -(smoothness + 0.5)]
    values = rfft(np.r_[correlations, correlations[-2:0:-1]]).real
    grid = np.linspace(0, np.pi, values.size)
    return Process(f"Sobolev s = {smoothness:g}", lambda omega: np.interp(omega, grid, values))


def _bump(frequencies: Floats, center: float, width: float) -> Floats:
    return np.exp(-0.5 * ((frequencies - center) / width) ** 2)


def sea_waves(period: float = 25) -> Process:
    """The JONSWAP spectrum of a wind sea, whose waves are about `period` slots apart."""
    top = 2 * np.pi / period

    def shape(omega: Floats) -> Floats:
        inverse = top / omega.clip(top / 10)
        return inverse**5 * np.exp(-1.25 * inverse**4) * 3.3 ** _bump(omega, top, 0.08 * top)

    return Process("sea waves", shape)


WHITE = arma(name="white noise")
SEASONAL = Process(
    "seasonal",
    lambda omega: 1 / (_squared_gain(omega, [-0.5]) * _squared_gain(omega, [-0.5], lag=48)),
)
# The estimator's constants were chosen on these, among others.
NAMED = (
    WHITE,
    arma([0.6], name="AR(1) 0.6"),
    arma([0.9], name="AR(1) 0.9"),
    arma(ma=[0.6, 0.3], name="MA(2)"),
    arma([1.2, -0.8], name="AR(2)"),
    SEASONAL,
)

# No constant of the estimator was chosen on these, but some were on others of their families.
HELD_OUT = (
    Process("long memory d = 0.15", lambda omega: (_squared_gain(omega, [-1]) + 1e-7) ** -0.15),
    Process("band-limited", lambda omega: 0.1 + ((omega > 0.6) & (omega < 1.3))),
    Process("two bumps", lambda omega: 0.2 + 3 * _bump(omega, 0.7, 0.08) + _bump(omega, 2.0, 0.25)),
    Process("triangle", lambda omega: 0.05 + np.maximum(1 - omega / 1.2, 0)),
    Process(
        "echo at lag 100",
        lambda omega: _squared_gain(omega, [0.4], lag=100) / _squared_gain(omega, [-0.3]),
    ),
    Process("AR(1) 0.97 in noise", lambda omega: 1 + 0.06 / _squared_gain(omega, [-0.97])),
    sobolev(1),
    *(random_arma(seed) for seed in (1, 2, 3)),
)


def _fractional_noise(omega: Floats, hurst: float) -> Floats:
    """The increments of fractional Brownian motion, by the sum over aliases."""
    aliases = sum(
        (np.abs(omega + 2 * np.pi * k) + 1e-4) ** (-2 * hurst - 1) for k in range(-10, 11)
    )
    return _squared_gain(omega + 1e-4, [-1]) * aliases


# Written once the estimator was final, and run once. To judge a change, write another set.
FRESH = (
    Process("fractional noise H = 0.65", lambda omega: _fractional_noise(omega, 0.65)),
    Process("flicker", lambda omega: 1 / (omega + 0.05)),
    Process(
        "Doppler fading",
        lambda omega: 0.15 + (omega < 0.9) / np.sqrt(np.abs(1 - (omega / 0.9) ** 2) + 0.1),
    ),
    Process("half circle", lambda omega: 0.1 + np.sqrt((1 - ((omega - 1.7) / 0.6) ** 2).clip(0))),
    Process("pointed peak", lambda omega: 0.1 + np.exp(-np.abs(omega - 1.1) / 0.2)),
    arma(ma=[0.4, *[0] * 22, 0.3, *[0] * 6, -0.25], name="echoes at lags 24 and 31"),
    Process("resonance in noise", lambda omega: 1 + 0.1 / _squared_gain(omega, [-1.6, 0.9])),
    *(random_arma(seed) for seed in (4, 5, 6)),
)
