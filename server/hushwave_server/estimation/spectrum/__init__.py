"""The spectral density, with no smoothness to set."""

import numpy as np
from scipy.special import stdtrit

from hushwave_server.estimation.lagged import Floats
from hushwave_server.estimation.spectrum.dependence import Dependence
from hushwave_server.estimation.spectrum.fourier import density
from hushwave_server.estimation.spectrum.noise import column_variances
from hushwave_shared.results import Spectrum

__all__ = ["Dependence", "density", "estimate_spectrum"]


def estimate_spectrum(
    dependence: Dependence,
    frequencies: Floats,
    level: float,
    cutoff: int | None = None,
    interval_seconds: int | None = None,
) -> Spectrum:
    correlation = np.nan_to_num(dependence.correlation)
    errors = np.nan_to_num(dependence.correlation_errors)
    if cutoff is None:
        cutoff = 2 * int(np.flatnonzero(correlation**2 >= 20 * column_variances(errors)).max())
    cutoff = min(cutoff, correlation.size - 1)
    errors = errors * dependence.variance + np.outer(dependence.variance_errors, correlation)
    value = density(correlation[: cutoff + 1] * dependence.variance, frequencies.size).clip(0)
    spread = np.sqrt(column_variances(density(errors[:, : cutoff + 1], frequencies.size)))
    margin = stdtrit(dependence.freedom, (1 + level) / 2) * spread
    low, high = (value - margin).clip(0), value + margin
    return Spectrum(frequency=frequencies, value=value, low=low, high=high, cutoff=cutoff)
