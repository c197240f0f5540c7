"""Each estimator on real meter data, against the same statistics of the raw readings.

All get the readings clipped to the `range` kernel's ends. The rivals are also told the true centre
and deviation, which a real deployment would not know.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hushwave_server.demo.simulators import sample_autocovariance
from hushwave_server.estimation import estimate
from hushwave_server.estimation.spectrum.fourier import density, taper
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats
from tests.support.study import rivals
from tests.support.study.gaussian import BandScore, score_band
from tests.support.study.simulate import MeterData, privatized

LAGS = slice(1, 97)


class MeterErrors(NamedTuple):
    correlation: float  # the root-mean-square error of ρ̂ over LAGS
    spectrum: float  # ‖f̂ - f‖ / ‖f‖, for f smoothed at the stream's longest lag


class MeterComparison(NamedTuple):
    errors: dict[str, MeterErrors]
    smoothed_error: float  # as `MeterErrors.correlation`, for our smoothed ρ̂
    band: BandScore
    peaks: list[list[str]]  # the labels of our peaks, in each run


def compare(fleet: MeterData, alpha: float, runs: int) -> MeterComparison:
    rng = np.random.default_rng(0)
    clock = {"interval_seconds": fleet.interval_seconds}
    readings = fleet.readings.clip(0, fleet.high)
    mean, median, deviation = np.nanmean(readings), np.nanmedian(readings), np.nanstd(readings)
    kernel = {"name": "range", "low": 0, "high": fleet.high}
    stream = Stream(name="study", alpha=alpha, kernel=kernel, **clock)
    paper_stream = rivals.gaussian_stream("laplace", alpha, median, deviation, **clock)
    raw, window = sample_autocovariance(readings, stream.max_lag), taper(stream.max_lag)

    def correlation_error(autocovariance: Floats) -> Floats:
        correlation = autocovariance[..., LAGS] / autocovariance[..., :1]
        return np.mean((correlation - raw[LAGS] / raw[0]) ** 2, axis=-1)

    correlation_errors, spectrum_errors, spectra = defaultdict(list), defaultdict(list), []
    for _ in range(runs):
        ours = estimate(privatized(stream, readings, rng))
        truth = density(raw * window, ours.spectrum.frequency.size)
        spectra.append(ours.spectrum)
        correlation_errors["range"].append(correlation_error(ours.autocorrelation.value))
        correlation_errors["smoothed"].append(correlation_error(ours.autocorrelation.smoothed))
        spectrum_errors["range"].append(rivals.error_of(ours.spectrum, truth))
        standardized = (readings - mean) / deviation
        paper = rivals.paper_autocovariance(rivals.paper(privatized(paper_stream, readings, rng)))
        kroll = deviation**2 * rivals.kroll_autocovariances(
            standardized, alpha, stream.max_lag, rng
        )
        for name, rival in (("paper", paper), ("Kroll", kroll)):
            correlation_errors[name].append(correlation_error(rival))
            spectrum_errors[name].append(rivals.errors_by_cutoff(rival * window, raw * window))

    squared_norm = 2 * np.trapezoid(truth**2, spectra[0].frequency)
    errors = {
        name: MeterErrors(
            np.sqrt(rivals.best_in_hindsight(correlation_errors[name])),
            np.sqrt(rivals.best_in_hindsight(spectrum_errors[name]) / squared_norm),
        )
        for name in spectrum_errors
    }
    peaks = [[peak.label for peak in spectrum.peaks] for spectrum in spectra]
    smoothed_error = np.sqrt(np.mean(correlation_errors["smoothed"]))
    return MeterComparison(errors, smoothed_error, score_band(spectra, truth), peaks)
