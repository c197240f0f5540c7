"""The spectrum of an estimate, by the method and in the units that were asked for."""

import numpy as np

from hushwave_server.estimation.dependence.statistics import Statistics, autocovariance
from hushwave_server.estimation.spectrum import Dependence, density, estimate_spectrum
from hushwave_server.estimation.uncertainty.jackknife import Quantity
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.queries import EstimateOptions
from hushwave_shared.results import Spectrum

# Enough frequencies for a smooth plot, even where the stream keeps few lags.
_LEAST_DEFAULT_POINTS = 257


def spectrum_of(
    stream: Stream, statistics: Statistics, options: EstimateOptions
) -> Spectrum | None:
    """None where the autocovariance could not be estimated."""
    if statistics.correlation is None or statistics.covariance is None:
        return None
    points = options.points or max(2 * stream.max_lag + 1, _LEAST_DEFAULT_POINTS)
    frequencies, cutoff = np.linspace(0, np.pi, points), options.cutoff
    if options.method == "paper":
        count = int(statistics.pairs[0])
        if cutoff is None:
            cutoff = min(_paper_cutoff(stream.alpha, count, options.s or 1), stream.max_lag)
        variance, cutoff = statistics.covariance[0], min(cutoff, count - 1)
        spectrum = _paper_spectrum(
            statistics.correlation, variance, frequencies, options.level, cutoff
        )
    else:
        dependence = _dependence(statistics.correlation, statistics.covariance[0], statistics.pairs)
        spectrum = estimate_spectrum(
            dependence, frequencies, options.level, cutoff, stream.interval_seconds
        )
    if options.units == "hertz" and stream.interval_seconds:
        return _in_hertz(spectrum, stream.interval_seconds)
    return spectrum


def _dependence(correlation: Quantity, variance: Quantity, pairs: Integers) -> Dependence:
    """What the efficient spectrum is made from."""
    return Dependence(
        correlation=correlation.value,
        correlation_errors=correlation.linearized.errors,
        variance=float(variance.value),
        variance_errors=variance.errors,
        pairs=pairs,
        degrees_of_freedom=float(variance.degrees_of_freedom),
    )


def _paper_cutoff(alpha: float, reports: int, smoothness: float) -> int:
    """H*, the last lag that the paper's spectrum uses."""
    # The last factor keeps rounding from turning an exact root, such as ∛10⁶, into 99.
    return int((min(1, alpha**4) * reports) ** (1 / (2 * smoothness + 1)) * (1 + 1e-14))


def _paper_spectrum(
    correlation: Quantity, variance: Quantity, frequencies: Floats, level: float, cutoff: int
) -> Spectrum:
    """Equations (14) and (15). A lag without pairs adds nothing."""
    covariance = autocovariance(correlation[: cutoff + 1], variance)
    value = density(np.nan_to_num(covariance.value), frequencies.size)
    errors = density(np.nan_to_num(covariance.errors), frequencies.size)
    band = Quantity(value, value, errors, variance.degrees_of_freedom).band(level)
    return Spectrum(frequency=frequencies, cutoff=cutoff, **band)


def _in_hertz(spectrum: Spectrum, interval_seconds: int) -> Spectrum:
    """The one-sided density per hertz, which still integrates to the variance."""
    radians_per_hertz = 2 * np.pi * interval_seconds  # 1 Hz, in radians per slot
    peaks = [
        peak.model_copy(
            update={
                "frequency": peak.frequency / radians_per_hertz,
                "value": 2 * radians_per_hertz * peak.value,
            }
        )
        for peak in spectrum.peaks
    ]
    band = {
        field: 2 * radians_per_hertz * getattr(spectrum, field)
        for field in ("value", "low", "high")
    }
    changes = {
        "frequency": spectrum.frequency / radians_per_hertz,
        "units": "hertz",
        "peaks": peaks,
    }
    return spectrum.model_copy(update=band | changes)
