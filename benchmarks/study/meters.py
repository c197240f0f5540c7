"""Each estimator on real meter data, against the same statistics of the raw readings.

All get the readings clipped to the `range` kernel's ends. The rivals are also told the true centre
and deviation, which a real deployment would not know.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from benchmarks.study import rivals
from benchmarks.study.gaussian import BandScore, score_band
from benchmarks.study.processes import Floats
from benchmarks.study.simulate import Fleet, privatized
from hushwave_server.demo.simulators import sample_autocovariance
from hushwave_server.estimation import estimate
from hushwave_server.estimation.spectrum.fourier import density, taper
from hushwave_shared import Stream

LAGS = slice(1, 97)


class Errors(NamedTuple):
    correlation: float  # the root-mean-square error of ρ̂ over LAGS
    spectrum: float  # ‖f̂ - f‖ / ‖f‖, for f smoothed at the stream's longest lag


class Comparison(NamedTuple):
    errors: dict[str, Errors]
    band: BandScore
    peaks: list[list[str]]  # ours, by run


def compare(fleet: Fleet, alpha: float, runs: int) -> Comparison:
    rng, clock = np.random.default_rng(0), {"interval_seconds": fleet.interval_seconds}
    readings = fleet.readings.clip(0, fleet.high)
    mean, median, deviation = np.nanmean(readings), np.nanmedian(readings), np.nanstd(readings)
    kernel = {"name": "range", "low": 0, "high": fleet.high}
    stream = Stream(name="study", alpha=alpha, kernel=kernel, **clock)
    paper_stream = rivals.gaussian_stream("laplace", alpha, median, deviation, **clock)
    raw, window = sample_autocovariance(readings, stream.max_lag), taper(stream.max_lag)

    def correlation_error(autocovariance: Floats) -> Floats:
        correlation = autocovariance[..., LAGS] / autocovariance[..., :1]
        return np.mean((correlation - raw[LAGS] / raw[0]) ** 2, axis=-1)

    of_correlation, of_spectrum, spectra = defaultdict(list), defaultdict(list), []
    for _ in range(runs):
        ours = estimate(privatized(stream, readings, rng))
        truth = density(raw * window, ours.spectrum.frequency.size)
        spectra.append(ours.spectrum)
        of_correlation["range"].append(correlation_error(ours.autocorrelation.value))
        of_spectrum["range"].append(rivals.error_of(ours.spectrum, truth))
        standard = (readings - mean) / deviation
        paper = rivals.paper_autocovariance(rivals.paper(privatized(paper_stream, readings, rng)))
        kroll = deviation**2 * rivals.kroll_autocovariances(standard, alpha, stream.max_lag, rng)
        for name, rival in (("paper", paper), ("Kroll", kroll)):
            of_correlation[name].append(correlation_error(rival))
            of_spectrum[name].append(rivals.errors_by_cutoff(rival * window, raw * window))

    size = 2 * np.trapezoid(truth**2, spectra[0].frequency)
    errors = {
        name: Errors(
            np.sqrt(rivals.best_in_hindsight(of_correlation[name])),
            np.sqrt(rivals.best_in_hindsight(of_spectrum[name]) / size),
        )
        for name in of_spectrum
    }
    peaks = [[peak.label for peak in spectrum.peaks] for spectrum in spectra]
    return Comparison(errors, score_band(spectra, truth), peaks)
