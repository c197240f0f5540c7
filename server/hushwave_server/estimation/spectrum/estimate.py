"""The spectral density with its band and peaks, and the autocorrelation smoothed to match.

docs/spectrum.md gives the method. The work is done on the autocorrelation; only the last step
multiplies by the readings' variance.
"""

from typing import NamedTuple

import numpy as np

from hushwave_server.estimation.spectrum.centring import uncentred
from hushwave_server.estimation.spectrum.cycles import name_cycles
from hushwave_server.estimation.spectrum.fourier import density
from hushwave_server.estimation.spectrum.measured import Dependence, MeasuredCorrelation
from hushwave_server.estimation.spectrum.reduced import with_cutoff, with_shrinkage
from hushwave_server.estimation.spectrum.smoothing import smooth_correlation
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_shared.arrays import Floats
from hushwave_shared.results import Spectrum


class SpectralEstimate(NamedTuple):
    spectrum: Spectrum
    smoothed_correlation: Floats  # by lag from 0; NaN where the measured one is


def estimate_spectrum(
    dependence: Dependence,
    frequencies: Floats,
    level: float,
    cutoff: int | None = None,
    interval_seconds: int | None = None,
) -> SpectralEstimate:
    """Estimate the spectral density, its pointwise band at confidence `level`, and its peaks.

    The density is two-sided, in the readings' unit squared per radian: white noise of variance 1
    gives 1 / (2π). `frequencies` are in radians a slot, and must run evenly from 0 to π. With a
    `cutoff`, the lags up to it are used as measured, without shrinkage. `interval_seconds`, the
    length of a slot, lets peaks be labelled in time. For half-hourly household load:

        result = estimate_spectrum(dependence, np.linspace(0, np.pi, 1025), 0.95, None, 1800)
        result.spectrum.peaks[0].label  # "24 h"
    """
    dependence, put_back = uncentred(dependence)
    measured = MeasuredCorrelation(dependence)
    reduced = with_shrinkage(measured) if measured.last_lag else with_cutoff(measured, 0)
    smoothed_correlation = smooth_correlation(measured, reduced)
    # Unlike the spectrum, it is shown beside the measured lags, so it is centred as they are.
    smoothed_correlation = (smoothed_correlation - put_back * (1 - smoothed_correlation)).clip(-1)
    if cutoff is not None:
        reduced = with_cutoff(measured, min(cutoff, measured.last_lag))

    value = density(dependence.variance * reduced.correlation, frequencies.size).clip(0)
    grid = np.linspace(0, np.pi, reduced.band_variance.size)
    variance = np.interp(frequencies, grid, reduced.band_variance)
    standard_error = dependence.variance * np.sqrt(variance + measured.gap_variance(reduced.cutoff))
    margin = critical_value(dependence.degrees_of_freedom, level) * standard_error

    peaks = name_cycles(measured, reduced, interval_seconds, seek_long=cutoff is None)
    spectrum = Spectrum(
        frequency=frequencies,
        value=value,
        low=(value - margin).clip(0),
        high=value + margin,
        cutoff=reduced.cutoff,
        smoothed=reduced.tapered,
        peaks=peaks,
    )
    return SpectralEstimate(spectrum, smoothed_correlation)
