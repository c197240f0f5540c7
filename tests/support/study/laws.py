"""The paper's rates of convergence, as log-log slopes of the errors of `method=paper`."""

from collections.abc import Sequence

import numpy as np

from hushwave_server.estimation import ArrayReports
from tests.support.study import rivals
from tests.support.study.processes import MEMORY, WHITE, sobolev
from tests.support.study.simulate import privatized

ALPHAS = (0.25, 0.5, 1.0)


def privacy_slopes(report_count: int, runs: int, max_lag: int = 128) -> tuple[float, float]:
    """The slopes of the squared errors of ρ̂(h) and of γ̂(0) against α, on white noise."""
    errors = np.zeros((len(ALPHAS), 2))
    for run in range(runs):
        readings = WHITE.sample(np.random.default_rng(run), report_count)
        for row, alpha in zip(errors, ALPHAS, strict=True):
            stream = rivals.gaussian_stream("laplace", alpha, max_lag=max_lag)
            noisy = stream.privatize(readings, random_bytes=_shared_bytes(run))
            answer = rivals.paper(ArrayReports(stream, *noisy))
            row[0] += np.mean(answer.autocorrelation.value[1:] ** 2)
            row[1] += (answer.variance.value - 1) ** 2
    return _slope(ALPHAS, errors[:, 0]), _slope(ALPHAS, errors[:, 1])


def size_slope(smoothness: float, runs_by_size: dict[int, int]) -> float:
    """The slope of the L² risk of f̂ against the number of reports, at α = 1."""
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


def _slope(inputs: Sequence[float], errors: Sequence[float]) -> float:
    return np.polyfit(np.log(inputs), np.log(errors), 1)[0]
