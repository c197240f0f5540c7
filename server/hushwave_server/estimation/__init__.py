"""Sums in, answers out: numpy and scipy alone, with no web and no SQL.

    reports = ArrayReports(stream, z1, z2)
    estimate(reports, EstimateOptions(max_lag=48)).autocorrelation.value

The package stands on `reports` and `hushwave_shared`. Each layer imports only those below it:

    estimator, comparison, planner  `estimate`, `compare` and `plan`
    spectrum_methods                an estimate's spectrum, by the method and in the units asked for
    dependence, spectrum, binned    statistics by lag, by frequency and by time
    kernels                         from each kernel's scores back to the readings
    uncertainty, answers            the jackknife; the fields that every answer has
"""

from hushwave_server.estimation.binned.profile import profile
from hushwave_server.estimation.binned.series import series
from hushwave_server.estimation.comparison.selections import compare
from hushwave_server.estimation.dependence.significance import independence_test, lag_test
from hushwave_server.estimation.estimator import estimate
from hushwave_server.estimation.planner.plans import plan
from hushwave_server.reports.source import ArrayReports, Reports
from hushwave_shared.queries import (
    CompareOptions,
    EstimateOptions,
    IndependenceTestOptions,
    LagTestOptions,
    PlanOptions,
    ProfileOptions,
    SeriesOptions,
)

__all__ = [
    "ArrayReports",
    "CompareOptions",
    "EstimateOptions",
    "IndependenceTestOptions",
    "LagTestOptions",
    "PlanOptions",
    "ProfileOptions",
    "Reports",
    "SeriesOptions",
    "compare",
    "estimate",
    "independence_test",
    "lag_test",
    "plan",
    "profile",
    "series",
]
