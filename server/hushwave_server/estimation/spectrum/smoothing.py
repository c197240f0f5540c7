"""The autocorrelation with its privacy noise taken out, by borrowing across lags.

A model gives a first guess, and whatever the measured lags show beyond it and beyond privacy noise
is added back. So where that noise is small, the result is the measured value, whatever the model.
"""

from dataclasses import replace

import numpy as np
from scipy.fft import next_fast_len, rfft
from scipy.linalg import lapack
from scipy.optimize import nnls

from hushwave_server.estimation.spectrum.arma import solve_normal_equations
from hushwave_server.estimation.spectrum.measured import MeasuredCorrelation
from hushwave_server.estimation.spectrum.noise import Jackknifed, LagNoise
from hushwave_server.estimation.spectrum.peaks import interpolated_top
from hushwave_server.estimation.spectrum.reduced import ReducedDensity
from hushwave_server.estimation.spectrum.wavelets import shrink
from hushwave_shared.arrays import Floats

# Keeps the fit solvable when its terms are nearly alike.
_RIDGE = 1e-12
# Keeps exp() away from underflow, where it is slow.
_LARGEST_EXPONENT = 50
# A cosine is taken if its amplitude is this many standard errors above 0. Tuned.
_COSINE_THRESHOLD = 3.3
# Bounds the time. Any further cosines are left to the residual.
_MAX_COSINES = 24
# Frequencies are tried at this many times the resolution of the lags.
_OVERSAMPLING = 4
# Keeps the noise from being 0, which it is for reports without privacy.
_LEAST_PRIVACY_SHARE = 1e-12


def smooth_correlation(measured: MeasuredCorrelation, reduced: ReducedDensity) -> Floats:
    """ρ̂ by lag from 0, between -1 and 1, and NaN wherever the measured one is unknown.

    `reduced` is the density of the same lags, with shrinkage.
    """
    smoothed = np.full(measured.dependence.correlation.size, np.nan)
    smoothed[0] = 1
    if not measured.last_lag:
        return smoothed
    values, noise = measured.correlation.value[1:], measured.noise()
    if reduced.tapered:
        fit = _cycles_and_decays(values, noise)
        # The fit has taken in the noise of its own terms, so the residual has less.
        guess, noise = fit.value, replace(noise, errors=noise.errors - fit.errors)
    else:
        guess = np.pad(reduced.correlation[1:], (0, values.size))[: values.size]
    residual = Jackknifed(values - guess, np.empty((0, values.size)))
    kept = shrink(residual, noise, _privacy_share(measured, noise))
    smoothed[1 : values.size + 1] = np.where(measured.known[1:], guess + kept.value, np.nan)
    return smoothed.clip(-1, 1)


def _privacy_share(measured: MeasuredCorrelation, noise: LagNoise) -> float:
    """The share of a lag's variance that comes of multiplying one report's noise by another's.

    Only that is independent from lag to lag. The rest involves the readings and so looks like them:
    taking it out would take true detail with it, and make sea waves worse than no smoothing.
    """
    known = measured.known[1:]
    variances = (measured.dependence.noise_ratio - 1) ** 2 / measured.pairs[1:][known]
    return max(float(np.mean(variances / noise.standard_errors[known] ** 2)), _LEAST_PRIVACY_SHARE)


def _cycles_and_decays(values: Floats, noise: LagNoise) -> Jackknifed:
    """Fit the lags from 1 with a constant, decaying exponentials and undamped cosines.

    Each is a valid autocorrelation, so no weight may be negative. The cosines are added one at a
    time, the clearest first.
    """
    lags = np.arange(1, values.size + 1)
    weights = 1 / noise.standard_errors
    size = 2 * next_fast_len(_OVERSAMPLING * lags.size, real=True)

    def by_frequency(by_lag: Floats) -> Floats:
        return np.asarray(rfft(np.concatenate([[0], by_lag]), size).real)

    # The norm of each weighted cosine, by the double angle. Doubled frequencies fold back about π.
    doubled, total = 2 * np.arange(size // 2 + 1), weights @ weights
    squares = (total + by_frequency(weights**2)[np.minimum(doubled, size - doubled)]) / 2
    norms = np.sqrt(squares.clip(total / 4))

    lifetimes = np.append(2.0 ** np.arange(lags.size.bit_length()), np.inf)
    terms = np.zeros((lifetimes.size + _MAX_COSINES, lags.size))
    terms[: lifetimes.size] = np.exp(-(lags / lifetimes[:, None]).clip(max=_LARGEST_EXPONENT))
    # The normal equations grow by a row and a column with each cosine.
    weighted = terms * weights**2
    normal, right_side = weighted @ terms.T, weighted @ values
    for count in range(lifetimes.size, len(terms)):
        amplitudes = _solve_non_negative(normal[:count, :count], right_side[:count])
        fit = amplitudes @ terms[:count]
        scores = by_frequency(weights**2 * (values - fit)) / norms
        if scores[top := int(scores.argmax())] < _COSINE_THRESHOLD:
            break
        terms[count] = np.cos(2 * np.pi / size * interpolated_top(scores, top) * lags)
        weighted = terms[count] * weights**2
        normal[count] = normal[:, count] = terms @ weighted
        right_side[count] = weighted @ values
    used = terms[amplitudes.nonzero()]
    projection = solve_normal_equations(used * weights, used * weights**2, damping=_RIDGE)
    return Jackknifed(fit, noise.errors @ projection.T @ used)


def non_negative_fit(terms: Floats, values: Floats) -> Floats:
    """The least-squares weight of each row of `terms`. The normal equations keep it quick."""
    return _solve_non_negative(terms @ terms.T, terms @ values)


def _solve_non_negative(normal: Floats, right_side: Floats) -> Floats:
    root, _ = lapack.dpotrf(normal + _RIDGE * normal.trace() * np.eye(len(normal)))
    target, _ = lapack.dtrtrs(root, right_side, trans=1)
    weights, _ = nnls(root, target, maxiter=100 * len(normal))
    return np.asarray(weights)
