"""Tests of one lag, and of no dependence at all."""

import numpy as np
from scipy.special import chdtrc, ndtri

from hushwave_server.estimation.dependence import efficient, paper
from hushwave_server.estimation.dependence.statistics import answer_fields, checked_lag
from hushwave_server.estimation.uncertainty.jackknife import Quantity, critical_value
from hushwave_server.estimation.uncertainty.moments import score_covariances
from hushwave_server.reports.source import Reports
from hushwave_shared.queries import IndependenceTestOptions, LagTestOptions
from hushwave_shared.results import IndependenceTest, LagTest

_DEFAULTS = IndependenceTestOptions()
_POWER = 0.8
# Past this share of the reports, the errors of different lags are no longer nearly independent.
_REPORTS_FOR_A_LAG = 20


def lag_test(reports: Reports, options: LagTestOptions) -> LagTest:
    """Whether the autocorrelation or autocovariance at one lag is as stated."""
    stream, sums, level = reports.stream, reports.sums, options.level
    lag = checked_lag(stream, options.lag, "lag")
    found = (paper.find if options.method == "paper" else efficient.find)(reports, level)
    if options.autocovariance is None:
        name, stated, by_lag = "autocorrelation", options.autocorrelation or 0.0, found.correlation
    else:
        name, stated, by_lag = "autocovariance", options.autocovariance, found.covariance

    verdict, reasons = {}, found.reasons
    if by_lag is not None:
        tested = by_lag[lag]
        if np.isfinite(tested.value) and tested.standard_error > 0:
            verdict, reasons = _verdict(tested, stated, level), []
        else:
            reasons = [f"Lag {lag} has too few pairs of reports from one device."]
    return LagTest(
        **answer_fields(stream, sums.reports, sums.devices, level, reasons, bool(verdict)),
        method=options.method,
        lag=lag,
        quantity=name,
        stated=stated,
        **verdict,
    )


def _verdict(tested: Quantity, stated: float, level: float) -> dict[str, object]:
    p_value, interval = float(tested.p_value(stated)), tested.interval(level)
    errors = critical_value(tested.degrees_of_freedom, level) + critical_value(
        tested.degrees_of_freedom, 2 * _POWER - 1
    )
    away = tested.to_pivot(np.asarray(stated)) + np.array([-1, 1]) * errors * tested.standard_error
    return {
        "estimate": interval,
        "decision": int(interval.value >= stated),  # (20)
        "p_value": p_value,
        "rejected": p_value < 1 - level,
        "detectable": float(
            np.abs(np.clip(tested.from_pivot(away), *tested.limits) - stated).max()
        ),
    }


def independence_test(
    reports: Reports, options: IndependenceTestOptions = _DEFAULTS
) -> IndependenceTest:
    """Whether any lag is correlated. Independent readings give independent scores, so this needs
    no link and no model.

    One sum over hundreds of lags would drown the first few. So each octave of lags (1, 2 to 3,
    4 to 7, ...) has its own chi-square, and the least p-value is corrected for their number.
    """
    stream, sums, level = reports.stream, reports.sums, options.level
    max_lag = checked_lag(stream, options.max_lag, "max_lag")
    max_lag = min(max_lag, max(sums.reports // _REPORTS_FOR_A_LAG, 1))
    pairs = sums.pairs.sum(axis=0)
    lags = 1 + np.flatnonzero(pairs[1 : max_lag + 1] >= efficient.LEAST_REPORTS)
    covariances = score_covariances(sums)[0]

    found = efficient.find(reports, level)
    verdict, reasons = {}, found.reasons or ["Too few pairs of reports come from one device."]
    if found.correlation is not None and lags.size:
        squares = pairs[lags] * (covariances[lags] / covariances[0]) ** 2
        _, octaves, sizes = np.unique(np.frexp(lags)[1], return_inverse=True, return_counts=True)
        least = np.clip(chdtrc(sizes, np.bincount(octaves, squares)).min(), 1e-300, 1 - 1e-16)
        p_value = float(-np.expm1(sizes.size * np.log1p(-least)))
        verdict = {
            "statistic": float(-ndtri(least)),
            "p_value": p_value,
            "rejected": p_value < 1 - level,
        }
        reasons = []
    return IndependenceTest(
        **answer_fields(stream, sums.reports, sums.devices, level, reasons, bool(verdict)),
        max_lag=max_lag,
        **verdict,
    )
