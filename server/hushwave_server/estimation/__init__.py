"""Sums in, estimates out: numpy and scipy alone, with no web and no SQL.

reports = ArrayReports(stream, z1, z2)
estimate(reports, EstimateOptions(max_lag=48)).autocorrelation.value
"""

from hushwave_server.estimation.binned.profile import profile
from hushwave_server.estimation.dependence.estimate import estimate
from hushwave_server.estimation.dependence.significance import independence_test, lag_test
from hushwave_server.estimation.planner import plan
from hushwave_server.reports.source import ArrayReports, Reports
from hushwave_shared.queries import (
    EstimateOptions,
    IndependenceTestOptions,
    LagTestOptions,
    PlanOptions,
    ProfileOptions,
)

__all__ = [
    "ArrayReports",
    "EstimateOptions",
    "IndependenceTestOptions",
    "LagTestOptions",
    "PlanOptions",
    "ProfileOptions",
    "Reports",
    "estimate",
    "independence_test",
    "lag_test",
    "plan",
    "profile",
]
