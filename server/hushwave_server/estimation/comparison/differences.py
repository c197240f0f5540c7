"""The difference between two independent estimates, and a test of whether two curves are equal."""

import numpy as np
from scipy.fft import dct
from scipy.linalg import solve_triangular
from scipy.special import chdtrc

from hushwave_server.estimation.kernels.bins import BinMeans
from hushwave_server.estimation.uncertainty.jackknife import Quantity, ratio
from hushwave_shared.arrays import Floats

# The test looks at these bands of cosines apart: the level, the broad shape (to two cycles in the
# period), the finer shape, and the rest. A smooth change would be lost among a hundred bins.
_FIRST_COSINES = (0, 1, 5, 17)
# A report's rare large errors have a mean square of about this share of the largest possible one's,
# weighted by their part in its variance. It is that of a lie told evenly over the range.
_TYPICAL_INFLUENCE = 0.4


def of_means(first: BinMeans, other: BinMeans) -> BinMeans:
    """The first less the other, in each bin."""
    error = np.hypot(first.error, other.error)
    influences = np.hypot(first.influence * first.error, other.influence * other.error)
    return BinMeans(first.value - other.value, error, ratio(influences, error))


def of_correlations(first: Quantity, other: Quantity) -> Quantity:
    """The first less the other, with Welch's degrees of freedom."""
    first, other = first.linearized, other.linearized
    variances = np.array([first.total_error, other.total_error]) ** 2
    weighted = variances**2 / [first.degrees_of_freedom, other.degrees_of_freedom]
    welch = ratio(variances.sum(axis=0) ** 2, weighted.sum(axis=0))
    return Quantity(
        value=first.value.clip(-1, 1) - other.value.clip(-1, 1),
        pivot=first.pivot - other.pivot,
        errors=np.vstack([first.errors, -other.errors]),
        # Lag 0 has no error, and any number serves for it.
        degrees_of_freedom=np.where(np.isnan(welch), first.degrees_of_freedom, welch),
        limits=(-2, 2),
        model_error=np.hypot(first.model_error, other.model_error),
        drift=np.hypot(first.drift, other.drift),
    )


def p_value(first: BinMeans, other: BinMeans) -> float | None:
    """For the hypothesis that the means are equal in every bin that both have. None if none is."""
    difference = of_means(first, other)
    known = difference.is_known & (difference.error > 0)
    if not (size := int(known.sum())):
        return None
    shared = np.array([each.shared_error + np.zeros(known.size) for each in (first, other)])
    covariance = shared[:, known].T @ shared[:, known]
    np.fill_diagonal(covariance, difference.error[known] ** 2)
    scores = solve_triangular(np.linalg.cholesky(covariance), difference.value[known], lower=True)
    # Bins with few reports have heavier tails than a normal law's.
    kurtosis = _TYPICAL_INFLUENCE * np.mean((difference.influence / difference.error)[known] ** 2)
    bands = np.split(dct(scores, norm="ortho"), [at for at in _FIRST_COSINES[1:] if at < size])
    least = min(_chi_square_tail(band, kurtosis / size) for band in bands)
    # The cosines of independent normal scores are independent too, so Šidák's rule is exact.
    return 1.0 if least == 1 else float(-np.expm1(len(bands) * np.log1p(-least)))


def _chi_square_tail(scores: Floats, shared_kurtosis: float) -> float:
    """Of their sum of squares, by the scaled χ² law that has its mean and variance."""
    scale = 1 + shared_kurtosis * scores.size / 2
    return float(chdtrc(scores.size / scale, scores @ scores / scale))
