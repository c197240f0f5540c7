"""Tests of one lag, and of no dependence at all."""

import numpy as np
from scipy.special import chdtrc, ndtri

from hushwave_server.estimation.answers import LEAST_REPORTS, answer_fields, conflict_findings
from hushwave_server.estimation.dependence import within_epoch
from hushwave_server.estimation.dependence.methods import statistics_of
from hushwave_server.estimation.dependence.statistics import Statistics, checked_lag
from hushwave_server.estimation.uncertainty.grouping import Grouping
from hushwave_server.estimation.uncertainty.jackknife import Quantity, critical_value
from hushwave_server.estimation.uncertainty.moments import score_covariances, whole_covariances
from hushwave_server.reports.source import Reports
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.queries import IndependenceTestOptions, LagTestOptions
from hushwave_shared.results import IndependenceTest, LagTest

_DEFAULTS = IndependenceTestOptions()
# `detectable` is the difference that a test would find with this probability.
_POWER = 0.8
# Test at most one lag for this many reports. Beyond that, the errors of different lags are no
# longer nearly independent, as the chi-square assumes.
_REPORTS_PER_LAG = 20


def lag_test(reports: Reports, options: LagTestOptions) -> LagTest:
    """Test whether the autocorrelation or autocovariance at one lag has a stated value.

    The lag is in slots, and an autocovariance in the square of the readings' unit. With neither
    stated, the test is of what independent readings give: ρ(lag) = 0, or -1 / (epoch - 1) with
    `sketch`. It is Wald's two-sided test, so it rejects exactly when the stated value is outside
    the interval at `options.level`. With too few reports, `p_value` and `rejected` are None and
    `reason` says why.

        answer = lag_test(reports, LagTestOptions(lag=48, autocorrelation=0.5))
        answer.rejected, answer.p_value, answer.estimate
    """
    stream, level = reports.stream, options.level
    lag = checked_lag(stream, options.lag, "lag")
    statistics = statistics_of(reports, options.method, level)
    if options.autocovariance is None:
        name, by_lag = "autocorrelation", statistics.correlation
        given = options.autocorrelation
        stated = statistics.independent_correlation if given is None else given
    else:
        name, stated, by_lag = "autocovariance", options.autocovariance, statistics.covariance

    verdict, reasons = {}, statistics.reasons
    if by_lag is not None:
        tested = by_lag[lag]
        if np.isfinite(tested.value) and tested.standard_error > 0:
            verdict, reasons = _verdict(tested, stated, level), []
        else:
            reasons = [f"Lag {lag} has too few pairs of reports from one device."]
    return LagTest(
        **answer_fields(
            stream,
            statistics.reports,
            statistics.devices,
            level,
            reasons,
            bool(verdict),
            conflict_findings(reports) + statistics.findings,
        ),
        method=options.method,
        lag=lag,
        quantity=name,
        stated=stated,
        **verdict,
    )


def _verdict(tested: Quantity, stated: float, level: float) -> dict[str, object]:
    """The fields of a `LagTest` that need an estimate."""
    p_value, interval = float(tested.p_value(stated)), tested.interval(level)
    # A true value this many standard errors from the stated one is rejected with chance _POWER.
    for_level = critical_value(tested.degrees_of_freedom, level)
    for_power = critical_value(tested.degrees_of_freedom, 2 * _POWER - 1)
    distances = np.array([-1, 1]) * (for_level + for_power) * tested.total_error
    pivots = tested.to_pivot(np.asarray(stated)) + distances
    alternatives = np.clip(tested.from_pivot(pivots), *tested.limits)
    return {
        "estimate": interval,
        "decision": int(interval.value >= stated),  # the paper's equation (20)
        "p_value": p_value,
        "rejected": p_value < 1 - level,
        "detectable": float(np.abs(alternatives - stated).max()),
    }


def independence_test(
    reports: Reports, options: IndependenceTestOptions = _DEFAULTS
) -> IndependenceTest:
    """Test whether the readings are correlated at any lag from 1 to `options.max_lag` slots.

    Independent readings give independent scores, so the p-value assumes no distribution. Devices at
    different levels count as dependence. The answer's `max_lag` is the last lag tested, which is
    lower on a short stream. With too few reports, `p_value` and `rejected` are None.

    One sum over hundreds of lags would drown the first few. So each octave of lags (1, 2 to 3, 4 to
    7, ...) has its own chi-square, and the least p-value is corrected for their number.

        answer = independence_test(reports, IndependenceTestOptions(max_lag=48))
        answer.rejected  # True if the readings are dependent, at the 5% level
    """
    stream, level = reports.stream, options.level
    max_lag = checked_lag(stream, options.max_lag, "max_lag")
    statistics = statistics_of(reports, "efficient", level)
    findings = statistics.findings
    if stream.slots_per_report > 1:
        lags, squares = within_epoch.lag_squares(stream, statistics.correlation, max_lag)
    else:
        max_lag = min(max_lag, max(statistics.reports // _REPORTS_PER_LAG, 1))
        lags, squares = _lag_squares(reports, statistics, max_lag)
        # No finding about the readings' law or range bears on this test, once it can be made.
        findings = [] if lags.size else findings

    verdict, reasons = {}, statistics.reasons or ["Too few pairs of reports come from one device."]
    if lags.size:
        _, octaves, octave_sizes = np.unique(
            np.frexp(lags)[1], return_inverse=True, return_counts=True
        )
        least_p_value = np.clip(
            chdtrc(octave_sizes, np.bincount(octaves, squares)).min(), 1e-300, 1 - 1e-16
        )
        # Šidák's correction, 1 - (1 - p)^octaves, in a form that keeps a tiny p accurate.
        p_value = float(-np.expm1(octave_sizes.size * np.log1p(-least_p_value)))
        verdict = {
            "statistic": float(-ndtri(least_p_value)),
            "p_value": p_value,
            "rejected": p_value < 1 - level,
        }
        reasons = []
    return IndependenceTest(
        **answer_fields(
            stream,
            statistics.reports,
            statistics.devices,
            level,
            reasons,
            bool(verdict),
            conflict_findings(reports) + findings,
        ),
        max_lag=max_lag,
        **verdict,
    )


def _lag_squares(reports: Reports, statistics: Statistics, max_lag: int) -> tuple[Integers, Floats]:
    """The lags that can be tested, and for each a number that is χ² if readings are independent."""
    pairs, covariances = statistics.pairs, whole_covariances(reports.sums_by_time())
    # This test rests on no law, so it is made even where the correlations are withheld for theirs.
    is_not_gaussian = any(finding.code == "not-gaussian" for finding in statistics.findings)
    can_test = (statistics.correlation is not None or is_not_gaussian) and covariances[0] > 0
    lags = 1 + np.flatnonzero(can_test & (pairs[1 : max_lag + 1] >= LEAST_REPORTS))
    squares = pairs[lags] * (covariances[lags] / covariances[0]) ** 2
    if lags.size and statistics.devices > 1:
        squares /= _shared_inflation(Grouping(reports))
    return lags, squares


def _shared_inflation(grouping: Grouping) -> float:
    """How many times more the scores' covariances vary than those of independent devices would.

    Devices that move together repeat each other's evidence, even with no dependence in time.
    """
    covariances = grouping.jackknife.quantity(score_covariances(grouping.sums))
    variances = (covariances.standard_error[1:] / covariances.value[0]) ** 2
    pairs = grouping.sums.pairs.sum(axis=0)[1:] * np.isfinite(variances)
    # Each lag's variance is 1 / pairs under independence, and lags are weighed by their pairs.
    return max(float(np.nansum(variances * pairs * pairs) / max(pairs.sum(), 1)), 1)
