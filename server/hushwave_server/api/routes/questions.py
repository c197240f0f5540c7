"""The questions that can be asked of a stream. To add one, add a function like those below.

`reports` are the ones that `from`, `to`, `device` and `where` select. `question` adds the rest: the
check of the token, the ETag, the cache and the entry at /docs.
"""

from fastapi import APIRouter

from hushwave_server import estimation
from hushwave_server.api.polling import question
from hushwave_server.reports.source import Reports
from hushwave_shared import queries, results

router = APIRouter(prefix="/v1/streams/{name}", tags=["Answers"])


@question(router, "/estimate")
def get_estimate(reports: Reports, options: queries.EstimateOptions) -> results.Estimate:
    """The mean, variance, autocorrelation and spectrum, each with its interval.

    It holds every report acknowledged before it was asked for, less those counted in `pending`.
    With too few reports the answer is still 200, with nulls and a `reason`.
    """
    return estimation.estimate(reports, options)


@question(router, "/profile")
def get_profile(reports: Reports, options: queries.ProfileOptions) -> results.Profile:
    """The mean by local time of day or of week, on a timed stream."""
    return estimation.profile(reports, options)


@question(router, "/series")
def get_series(reports: Reports, options: queries.SeriesRequest) -> results.Series:
    """The mean and the total of the readings by slot, hour, day, week or month, and their peak."""
    return estimation.series(reports, options)


@question(router, "/compare")
def get_comparison(
    reports: Reports, other: Reports, options: queries.ComparisonQuery
) -> results.Comparison:
    """One selection less another: the difference in mean, profile and autocorrelation, and a test.

    The other selection is like the first in whatever the `other_` parameters leave out. The two
    must share no report.
    """
    return estimation.compare(reports, other, options)


@question(router, "/tests/lag")
def get_lag_test(reports: Reports, options: queries.LagTestOptions) -> results.LagTest:
    """Test a stated autocorrelation or autocovariance at one lag."""
    return estimation.lag_test(reports, options)


@question(router, "/tests/independence")
def get_independence_test(
    reports: Reports, options: queries.IndependenceTestOptions
) -> results.IndependenceTest:
    """Test whether readings depend on earlier ones at all."""
    return estimation.independence_test(reports, options)
