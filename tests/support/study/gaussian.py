"""The risk of the spectrum on Gaussian processes, and how its band covers."""

import zlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hushwave_server.demo.simulators import sample_autocovariance
from hushwave_server.estimation import EstimateOptions, Reports, estimate
from hushwave_shared.arrays import Floats
from hushwave_shared.results import Spectrum
from tests.support.study import rivals
from tests.support.study.processes import MEMORY, Process
from tests.support.study.simulate import privatized

KERNELS = ("laplace", "quantile")
_FREQUENCIES = np.linspace(0, np.pi, MEMORY + 1)


class BandScore(NamedTuple):
    coverage: float  # the share of runs and frequencies at which the band holds the density
    top_coverage: float  # where the density is in its top 5%
    width: float  # the mean half-width, over the root-mean-square error


class ProcessComparison(NamedTuple):
    risks: dict[str, float]  # the mean of ∫(f̂ - f)², by estimator
    bands: dict[str, BandScore]  # ours, by kernel


class Gain(NamedTuple):
    ratio: float  # the paper's risk over ours, on the runs that we answer; NaN if there are none
    nulls: float  # the share of runs without a spectrum


def compare(process: Process, alpha: float, report_count: int, runs: int) -> ProcessComparison:
    """Score every estimator on the same readings; the paper's gets our `laplace` reports."""
    rng = _generator(process, alpha, report_count)
    truth, density = process.autocovariance(MEMORY), process.density(_FREQUENCIES)
    streams = {kernel: rivals.gaussian_stream(kernel, alpha) for kernel in KERNELS}
    max_lag = streams["laplace"].max_lag
    errors, spectra = defaultdict(list), defaultdict(list)
    for _ in range(runs):
        readings = process.sample(rng, report_count)
        sent = {kernel: privatized(stream, readings, rng) for kernel, stream in streams.items()}
        for kernel in KERNELS:
            spectra[kernel].append(_our_spectrum(sent[kernel]))
            errors[kernel].append(rivals.error_of(spectra[kernel][-1], density))
        by_cutoff, cutoff = _paper_errors(sent["laplace"], truth)
        errors["paper"].append(by_cutoff[cutoff])
        errors["paper, best cutoff"].append(by_cutoff)
        kroll = rivals.kroll_autocovariances(readings, alpha, max_lag, rng)
        errors["Kroll"].append(rivals.errors_by_cutoff(kroll, truth))
        raw = sample_autocovariance(readings, max_lag)
        errors["not private"].append(rivals.errors_by_cutoff(raw, truth))
    return ProcessComparison(
        {name: rivals.best_in_hindsight(each) for name, each in errors.items()},
        {kernel: score_band(each, density) for kernel, each in spectra.items()},
    )


def gain(process: Process, alpha: float, report_count: int, runs: int) -> Gain:
    """Our gain in risk over the paper with s = 1, on the same `laplace` reports."""
    rng, stream = _generator(process, alpha, report_count), rivals.gaussian_stream("laplace", alpha)
    truth, density = process.autocovariance(MEMORY), process.density(_FREQUENCIES)
    theirs, ours = [], []
    for _ in range(runs):
        sent = privatized(stream, process.sample(rng, report_count), rng)
        if spectrum := _our_spectrum(sent):
            by_cutoff, cutoff = _paper_errors(sent, truth)
            theirs.append(by_cutoff[cutoff])
            ours.append(rivals.error_of(spectrum, density))
    return Gain(sum(theirs) / sum(ours) if ours else np.nan, 1 - len(ours) / runs)


def score_band(spectra: list[Spectrum], density: Floats) -> BandScore:
    value, low, high = np.array([(s.value, s.low, s.high) for s in spectra]).swapaxes(0, 1)
    holds = (low <= density) & (density <= high)
    top = density >= np.quantile(density, 0.95)
    width = np.mean(high - low) / 2 / np.sqrt(np.mean((value - density) ** 2))
    return BandScore(holds.mean(), holds[:, top].mean(), width)


def _our_spectrum(reports: Reports) -> Spectrum | None:
    return estimate(reports, EstimateOptions(points=_FREQUENCIES.size)).spectrum


def _paper_errors(reports: Reports, truth: Floats) -> tuple[Floats, int]:
    """The paper's error at every cutoff, and the cutoff that its own rule picks."""
    answer = rivals.paper(reports)
    errors = rivals.errors_by_cutoff(rivals.paper_autocovariance(answer), truth)
    return errors, answer.spectrum.cutoff


def _generator(process: Process, alpha: float, report_count: int) -> np.random.Generator:
    """Each case has its own seed, so it gives the same figure whatever else is run."""
    return np.random.default_rng(zlib.crc32(f"{process.name} {alpha} {report_count}".encode()))
