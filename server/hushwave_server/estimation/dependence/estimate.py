"""The estimate of a stream, by either method."""

import numpy as np

from hushwave_server.estimation.dependence import efficient, paper
from hushwave_server.estimation.dependence.statistics import (
    Statistics,
    answer_fields,
    checked_lag,
    unknown_lags,
)
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.spectrum import Dependence, estimate_spectrum
from hushwave_server.estimation.uncertainty.jackknife import Quantity
from hushwave_server.reports.source import Reports
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers
from hushwave_shared.queries import EstimateOptions
from hushwave_shared.results import Autocorrelation, Autocovariance, Estimate, Spectrum

_DEFAULTS = EstimateOptions()
_LEAST_DEFAULT_POINTS = 257


def estimate(reports: Reports, options: EstimateOptions = _DEFAULTS) -> Estimate:
    """The mean, variance, autocorrelation and spectrum of the readings behind `reports`."""
    stream, level = reports.stream, options.level
    _check(stream, options)
    listed = slice(checked_lag(stream, options.max_lag, "max_lag") + 1)
    if options.method == "paper":
        found = paper.find(reports, level)
    else:
        found = efficient.find(reports, level, options.within_device)

    lags, autocorrelation, autocovariance = np.arange(listed.stop), None, None
    if found.correlation is not None:
        correlation = found.correlation[listed]
        found.reasons += unknown_lags(correlation)
        autocorrelation = Autocorrelation(
            lag=lags, pairs=found.pairs[listed], **correlation.band(level)
        )
    if found.covariance is not None and found.variance is not None:
        autocovariance = Autocovariance(lag=lags, **found.covariance[listed].band(level))
        for end, value in found.variance:
            getattr(autocovariance, end)[0] = np.nan if value is None else value
    sums, has_estimate = reports.sums, autocorrelation is not None
    return Estimate(
        **answer_fields(stream, sums.reports, sums.devices, level, found.reasons, has_estimate),
        method=options.method,
        model=model_for(stream).law,
        within_device=options.within_device,
        reports_needed=found.reports_needed,
        mean=found.mean,
        variance=found.variance,
        between_devices=found.between_devices,
        autocorrelation=autocorrelation,
        autocovariance=autocovariance,
        spectrum=_spectrum(stream, found, options),
        histogram=found.histogram,
    )


def dependence(correlation: Quantity, variance: Quantity, pairs: Integers) -> Dependence:
    """What the efficient spectrum is made from."""
    return Dependence(
        correlation=correlation.value,
        correlation_errors=correlation.linearized.errors,
        variance=float(variance.value),
        variance_errors=variance.errors,
        pairs=pairs,
        degrees_of_freedom=float(variance.degrees_of_freedom),
    )


def _check(stream: Stream, options: EstimateOptions) -> None:
    checked_lag(stream, options.cutoff, "cutoff")
    if options.method == "paper" and options.within_device:
        raise InvalidInput("within_device", "needs method=efficient")
    if options.method != "paper" and options.s is not None:
        raise InvalidInput(
            "s", "needs method=paper; the efficient spectrum finds its own smoothing"
        )
    if options.units == "hertz" and stream.interval_seconds is None:
        raise InvalidInput("units", "hertz needs a stream with a clock (interval_seconds)")


def _spectrum(stream: Stream, found: Statistics, options: EstimateOptions) -> Spectrum | None:
    if found.correlation is None or found.covariance is None:
        return None
    points = options.points or max(2 * stream.max_lag + 1, _LEAST_DEFAULT_POINTS)
    frequencies, cutoff = np.linspace(0, np.pi, points), options.cutoff
    if options.method == "paper":
        count = int(found.pairs[0])
        if cutoff is None:
            cutoff = min(paper.best_cutoff(stream.alpha, count, options.s or 1), stream.max_lag)
        variance, cutoff = found.covariance[0], min(cutoff, count - 1)
        spectrum = paper.spectrum(found.correlation, variance, frequencies, options.level, cutoff)
    else:
        parts = dependence(found.correlation, found.covariance[0], found.pairs)
        spectrum = estimate_spectrum(
            parts, frequencies, options.level, cutoff, stream.interval_seconds
        )
    if options.units == "hertz" and stream.interval_seconds:
        return _in_hertz(spectrum, stream.interval_seconds)
    return spectrum


def _in_hertz(spectrum: Spectrum, interval_seconds: int) -> Spectrum:
    """One-sided, so that the density still integrates to the variance."""
    radians = 2 * np.pi * interval_seconds  # a slot, for each hertz
    peaks = [
        peak.model_copy(
            update={"frequency": peak.frequency / radians, "value": 2 * radians * peak.value}
        )
        for peak in spectrum.peaks
    ]
    band = {end: 2 * radians * getattr(spectrum, end) for end in ("value", "low", "high")}
    changes = {"frequency": spectrum.frequency / radians, "units": "hertz", "peaks": peaks}
    return spectrum.model_copy(update=band | changes)
