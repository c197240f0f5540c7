"""The estimators that ours is compared with, and the error of each.

A rival gives an autocovariance. By Parseval's identity, that gives the L² error of its spectrum at
every cutoff at once, and so its best cutoff in hindsight.
"""

import numpy as np

from hushwave_server.estimation import EstimateOptions, Reports, estimate
from hushwave_server.reports.pair_sums import lagged_products
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats
from hushwave_shared.results import Estimate, Spectrum

# Kroll's estimator is given the best of these, in standard deviations.
CLIPPING_LEVELS = (0.75, 1, 1.5, 2, 2.5, 3)


def gaussian_stream(kernel: str, alpha: float, center: float = 0, scale: float = 1, **fields):
    parameters = {"name": kernel, "center": center, "scale": scale}
    if kernel == "laplace":
        parameters["c0"] = 2
    return Stream(name="study", alpha=alpha, kernel=parameters, **fields)


def paper(reports: Reports, s: float = 1, points: int = 2) -> Estimate:
    return estimate(reports, EstimateOptions(method="paper", s=s, points=points))


def paper_autocovariance(answer: Estimate) -> Floats:
    """The Fourier coefficients of equation (15)."""
    return answer.variance.value * answer.autocorrelation.value


def kroll_autocovariances(
    readings: Floats, alpha: float, max_lag: int, rng: np.random.Generator
) -> Floats:
    """Kroll's estimate, a row for each clipping level, from readings of mean 0 and variance 1.

    Clip at ±τ, add Laplace noise of scale 2τ/α, and subtract the noise's variance from the
    periodogram. The projection of that on the first cosines equals this autocovariance, cut off.
    """
    present = np.atleast_2d(~np.isnan(readings)).astype(np.float32)
    noise = rng.laplace(size=present.shape).astype(np.float32) * present
    zero_filled = np.nan_to_num(np.atleast_2d(readings)).astype(np.float32)
    pairs, rows = lagged_products(present, present, max_lag), []
    for level in CLIPPING_LEVELS:
        scale = 2 * level / alpha
        noisy = zero_filled.clip(-level, level) + scale * noise
        rows.append(lagged_products(noisy, noisy, max_lag) / pairs)
        rows[-1][0] -= 2 * scale**2
    return np.array(rows)


def errors_by_cutoff(autocovariance: Floats, truth: Floats) -> Floats:
    """∫(f̂ - f)² over [-π, π], for each cutoff along the last axis. `truth` may be longer."""
    lags = autocovariance.shape[-1]
    sides = np.where(np.arange(truth.size) > 0, 2, 1)
    changes = sides[:lags] * ((autocovariance - truth[:lags]) ** 2 - truth[:lags] ** 2)
    return (sides @ truth**2 + changes.cumsum(axis=-1)) / (2 * np.pi)


def error_of(spectrum: Spectrum, density: Floats) -> float:
    """∫(f̂ - f)² over [-π, π], given the true density at the spectrum's frequencies."""
    return 2 * np.trapezoid((spectrum.value - density) ** 2, spectrum.frequency)


def best_in_hindsight(errors_by_run: list[Floats]) -> float:
    """The risk of the one setting that did best over all runs."""
    return np.mean(errors_by_run, axis=0).min()
