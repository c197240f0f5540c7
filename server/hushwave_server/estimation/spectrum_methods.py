"""The spectrum of an estimate, by the method and in the units that were asked for."""

from typing import NamedTuple

import numpy as np

from hushwave_server.estimation.dependence.statistics import Statistics, autocovariance
from hushwave_server.estimation.spectrum import (
    Dependence,
    density,
    estimate_spectrum,
    withhold_gap_cycles,
)
from hushwave_server.estimation.uncertainty.jackknife import Quantity
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats
from hushwave_shared.queries import EstimateOptions
from hushwave_shared.results import Finding, Spectrum

# Enough frequencies for a smooth plot, even where the stream keeps few lags.
_LEAST_DEFAULT_POINTS = 257


class SpectralFields(NamedTuple):
    """What an estimate gets from the spectrum's side. None is what cannot be estimated."""

    spectrum: Spectrum | None
    smoothed_correlation: Floats | None  # at every lag of the stream
    findings: list[Finding]


def spectrum_of(stream: Stream, statistics: Statistics, options: EstimateOptions) -> SpectralFields:
    points = options.points or max(2 * stream.max_lag + 1, _LEAST_DEFAULT_POINTS)
    frequencies = np.linspace(0, np.pi, points)
    correlation, covariance = statistics.correlation, statistics.covariance
    spectrum = smoothed = None
    if correlation is not None and options.method != "paper":
        spectrum, smoothed = estimate_spectrum(
            _dependence(stream, correlation, statistics, options.within_device),
            frequencies,
            options.level,
            options.cutoff,
            stream.interval_seconds,
        )
        if covariance is None:
            spectrum = None
    elif correlation is not None and covariance is not None:
        cutoff = options.cutoff
        if cutoff is None:
            best = _paper_cutoff(stream.alpha, statistics.reports, options.s or 1)
            cutoff = min(best, stream.max_lag)
        cutoff = min(cutoff, statistics.reports - 1)
        spectrum = _paper_spectrum(correlation, covariance[0], frequencies, options.level, cutoff)

    peaks, findings = withhold_gap_cycles(
        spectrum.peaks if spectrum else [], statistics.pairs, stream.interval_seconds
    )
    if spectrum:
        spectrum = spectrum.model_copy(update={"peaks": peaks})
        if options.units == "hertz" and stream.interval_seconds:
            spectrum = _in_hertz(spectrum, stream.interval_seconds)
    return SpectralFields(spectrum, smoothed, findings)


def _dependence(
    stream: Stream, correlation: Quantity, statistics: Statistics, within_device: bool
) -> Dependence:
    """What the efficient method works on. Smoothing needs no variance, so 1 stands in for none."""
    errors = correlation.linearized.errors
    if statistics.covariance is None:
        degrees_of_freedom = correlation.degrees_of_freedom[0]
        variance = Quantity(np.ones(()), np.ones(()), np.zeros(len(errors)), degrees_of_freedom)
    else:
        variance = statistics.covariance[0]
    return Dependence(
        correlation=correlation.value,
        correlation_errors=errors,
        variance=float(variance.value),
        variance_errors=variance.errors,
        pairs=statistics.pairs,
        degrees_of_freedom=float(variance.degrees_of_freedom),
        noise_ratio=_privacy_noise_ratio(statistics, within_device),
        history_slots=statistics.history_slots,
        grouped_by_time=statistics.grouped_by_time,
        epoch_slots=stream.slots_per_report if stream.slots_per_report > 1 else None,
    )


def _privacy_noise_ratio(statistics: Statistics, within_device: bool) -> float:
    """`noise_ratio` without the devices' levels, which it counts as noise under `within_device`."""
    between = statistics.between_devices
    if not within_device or between is None or between.value is None or between.value >= 1:
        return statistics.noise_ratio
    return max(statistics.noise_ratio - between.value / (1 - between.value), 1)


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
    """The one-sided density per hertz, as `scipy.signal.welch` gives it."""
    radians_per_hertz = 2 * np.pi * interval_seconds  # 1 Hz, in radians per slot

    def factor(radians: Floats | float) -> Floats:
        # Each frequency takes in its negative, but 0 and π are their own.
        is_end = np.isclose(radians, 0) | np.isclose(radians, np.pi, rtol=1e-12)
        return np.asarray(np.where(is_end, 1, 2) * radians_per_hertz)

    peaks = [
        peak.model_copy(
            update={
                "frequency": peak.frequency / radians_per_hertz,
                "value": float(factor(peak.frequency)) * peak.value,
            }
        )
        for peak in spectrum.peaks
    ]
    band = {
        field: factor(spectrum.frequency) * getattr(spectrum, field)
        for field in ("value", "low", "high")
    }
    changes = {
        "frequency": spectrum.frequency / radians_per_hertz,
        "units": "hertz",
        "peaks": peaks,
    }
    return spectrum.model_copy(update=band | changes)
