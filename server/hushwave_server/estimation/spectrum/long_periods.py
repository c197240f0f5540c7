"""The period of a cycle that repeats only a few times within the lags.

Its peak is so broad that 22 hours pass for a day. The lags themselves place it far more closely.
"""

import math

import numpy as np
from scipy.ndimage import uniform_filter1d

from hushwave_server.estimation.spectrum.measured import MeasuredCorrelation
from hushwave_server.estimation.spectrum.smoothing import non_negative_fit
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_shared.arrays import Floats

# The lags are averaged over this share of the period. For a week that cancels the daily cycle.
AVERAGED_SHARE = 1 / 7
# The model of the lags: a cycle's first harmonics, on decays with these lifetimes in periods.
_HARMONICS = np.arange(1, 4)[:, None]
_LIFETIMES = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2, 4, np.inf])[:, None]
# The periods tried, as multiples of the expected one.
_MULTIPLES = np.geomspace(0.8, 1.25, 23)
# The averaged lags are thinned to about this many in each stretch that was averaged.
_POINTS_IN_A_WIDTH = 4
# Most cycles follow the calendar, so another period must differ by this share, at this confidence.
_LEAST_DIFFERENCE, _CONFIDENCE = 0.03, 0.995


def other_period(measured: MeasuredCorrelation, expected: float) -> float | None:
    """The cycle's period in slots if it surely is not `expected`, which it lies near."""
    width = max(round(AVERAGED_SHARE * expected), 1)
    lags = np.arange(width, measured.last_lag - width // 2 + 1, max(width // _POINTS_IN_A_WIDTH, 1))
    if not lags.size or lags[-1] < expected * _MULTIPLES[0]:
        return None
    rows = np.vstack([measured.correlation.value, measured.correlation.errors])
    averaged = uniform_filter1d(rows, width)[:, lags]
    values, errors = averaged[0], averaged[1:]
    # An average over an even number of lags is centred between two of them.
    turns = (lags - (1 - width % 2) / 2) / expected
    decays = np.exp(-turns / _LIFETIMES)

    def fit(multiple: float) -> tuple[float, Floats, Floats]:
        terms = np.vstack([np.cos(2 * np.pi * _HARMONICS * turns / multiple), decays])
        # Centring on a mean lowers every lag alike, so the constant may be negative.
        terms = np.vstack([terms, -np.ones(lags.size)])
        weights = non_negative_fit(terms, values)
        return float(np.sum((values - weights @ terms) ** 2)), terms, weights

    multiple = float(min(_MULTIPLES, key=lambda each: fit(each)[0]))
    if abs(multiple - 1) < _LEAST_DIFFERENCE:
        return None
    misfit, terms, weights = fit(multiple)
    # How the fit moves with the multiple, less what its other terms could make up for.
    angles, used = 2 * np.pi * _HARMONICS * turns / multiple, terms[weights > 0]
    slope = weights[: _HARMONICS.size] @ (angles * np.sin(angles)) / multiple
    slope -= np.linalg.lstsq(used.T, slope)[0] @ used
    # What the model misses counts as further noise, independent from one width to the next.
    misfit_variance = misfit / max(turns[-1] / AVERAGED_SHARE - len(used), 1) * (slope @ slope)
    error = math.sqrt(np.sum((errors @ slope) ** 2) + misfit_variance)
    critical = critical_value(measured.dependence.degrees_of_freedom, _CONFIDENCE)
    return multiple * expected if abs(multiple - 1) * (slope @ slope) > critical * error else None
