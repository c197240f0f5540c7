"""Signals of mean 0 and variance 1 whose correlations are known exactly, however far they reach.

`sample` gives independent rows.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.signal import lfilter


@dataclass(frozen=True)
class Autoregression:
    ar: float

    def __str__(self):
        return f"AR {self.ar:g}"

    def correlations(self, lags):
        return self.ar**lags

    def sample(self, rng, rows, slots):
        before = self.ar * rng.standard_normal((rows, 1))
        noise = rng.standard_normal((rows, slots))
        return lfilter([(1 - self.ar**2) ** 0.5], [1, -self.ar], noise, zi=before)[0]


def with_half_life(slots):
    return Autoregression(0.5 ** (1 / slots))


@dataclass(frozen=True)
class LongMemory:
    """Fractional Gaussian noise: ρ(h) falls as h^(2d - 1)."""

    d: float

    def __str__(self):
        return f"long memory d = {self.d:g}"

    def correlations(self, lags):
        before, at, after = (np.abs(lags + step) ** (2.0 * self.d + 1) for step in (-1, 0, 1))
        return (before + after) / 2 - at

    def sample(self, rng, rows, slots):
        gain = _circulant_gain(self, next_fast_len(slots, real=True))
        return irfft(rfft(rng.standard_normal((rows, 2 * gain.size - 2))) * gain)[:, :slots]


@lru_cache(maxsize=1)
def _circulant_gain(signal, slots):
    """The filter that gives white noise of twice this length exactly these correlations."""
    correlations = signal.correlations(np.arange(slots + 1))
    return np.sqrt(rfft(np.r_[correlations, correlations[-2:0:-1]]).real)


@dataclass(frozen=True)
class Switching:
    """On or off, as a heater is, for spells of this mean length."""

    spell: float

    def __str__(self):
        return f"spells of {self.spell:g}"

    def correlations(self, lags):
        return (1 - 2 / self.spell) ** lags

    def sample(self, rng, rows, slots):
        switches = np.cumsum(rng.random((rows, slots)) < 1 / self.spell, axis=1)
        return 2.0 * ((switches + rng.integers(2, size=(rows, 1))) % 2) - 1


@dataclass(frozen=True)
class Cycle:
    """The same shape in every period, from a random phase: four harmonics that fall as 1 / k."""

    period: int

    def __str__(self):
        return f"cycle of {self.period}"

    def correlations(self, lags):
        return _HARMONIC_SHARES @ np.cos(2 * np.pi * _HARMONICS[:, None] * lags / self.period)

    def sample(self, rng, rows, slots):
        turns = (np.arange(slots) + rng.integers(self.period, size=(rows, 1))) / self.period
        waves = np.cos(2 * np.pi * _HARMONICS * turns[..., None] + _HARMONICS**2)
        return waves @ np.sqrt(2 * _HARMONIC_SHARES)


_HARMONICS = np.arange(1, 5)
_HARMONIC_SHARES = _HARMONICS**-2.0 / np.sum(_HARMONICS**-2.0)


@dataclass(frozen=True)
class Blend:
    """Independent signals, in equal shares."""

    signals: tuple

    def __str__(self):
        return " + ".join(map(str, self.signals))

    def correlations(self, lags):
        return np.mean([signal.correlations(lags) for signal in self.signals], axis=0)

    def sample(self, rng, rows, slots):
        total = sum(signal.sample(rng, rows, slots) for signal in self.signals)
        return total / len(self.signals) ** 0.5
