"""The paper's laws, as slopes fitted to the errors of `method=paper`."""

from collections.abc import Sequence

import numpy as np

from benchmarks.study import rivals
from benchmarks.study.processes import MEMORY, WHITE, sobolev
from benchmarks.study.simulate import privatized
from hushwave_server.estimation import ArrayReports

ALPHAS = (0.25, 0.5, 1.0)


def privacy_slopes(reports: int, runs: int, max_lag: int = 128) -> tuple[float, float]:
    """Of the squared errors of ρ̂(h) and of γ̂(0), against α, on white noise."""
    errors = np.zeros((len(ALPHAS), 2))
    for run in range(runs):
        readings = WHITE.sample(np.random.default_rng(run), reports)
        for row, alpha in zip(errors, ALPHAS, strict=True):
            stream = rivals.gaussian_stream("laplace", alpha, max_lag=max_lag)
            noisy = stream.privatize(readings, random_bytes=_shared_bytes(run))
            answer = rivals.paper(ArrayReports(stream, *noisy))
            row += np.mean(answer.autocorrelation.value[1:] ** 2), (answer.variance.value - 1) ** 2
    return _slope(ALPHAS, errors[:, 0]), _slope(ALPHAS, errors[:, 1])


def size_slope(smoothness: float, runs_by_size: dict[int, int]) -> float:
    """Of the L² risk of f̂ against N, at α = 1."""
    process, stream = sobolev(smoothness), rivals.gaussian_stream("laplace", 1.0)
    rng = np.random.default_rng(0)

    def error(size: int) -> float:
        answer = rivals.paper(privatized(stream, process.sample(rng, size), rng), smoothness)
        errors = rivals.errors_by_cutoff(
            rivals.paper_autocovariance(answer), process.autocovariance(MEMORY)
        )
        return errors[answer.spectrum.cutoff]

    risks = [np.mean([error(size) for _ in range(runs)]) for size, runs in runs_by_size.items()]
    return _slope(list(runs_by_size), risks)


def _shared_bytes(seed: int):
    """Every α turns the same uniform numbers into noise, so few runs give a steady slope.

    Each draw has a generator of its own, since the sizes of draws differ with α.
    """
    parent = np.random.default_rng(seed)
    return lambda count: parent.spawn(1)[0].bytes(count)


def _slope(causes: Sequence[float], effects: Sequence[float]) -> float:
    return np.polyfit(np.log(causes), np.log(effects), 1)[0]
