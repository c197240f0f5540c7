import numpy as np
import pytest

from hushwave_server.estimation import (
    EstimateOptions,
    IndependenceTestOptions,
    LagTestOptions,
    estimate,
    independence_test,
    lag_test,
)
from hushwave_shared import InvalidInput
from tests.support.reports import make_stream
from tests.support.study.coverage import CoverageCase
from tests.support.study.processes import arma
from tests.support.study.simulate import privatized


@pytest.fixture(scope="module")
def reports():
    return next(CoverageCase("laplace", 2, 50_000).runs(1))[1]


@pytest.mark.parametrize("method", ["efficient", "paper"])
@pytest.mark.parametrize("quantity", ["autocorrelation", "autocovariance"])
def test_a_lag_is_rejected_just_outside_the_estimates_interval(reports, method, quantity):
    band = getattr(estimate(reports, EstimateOptions(method=method, level=0.9)), quantity)
    for stated, decision, rejected in [
        (band.low[2] - 1e-4, 1, True),
        (band.low[2] + 1e-4, 1, False),
        (band.high[2] - 1e-4, 0, False),
        (band.high[2] + 1e-4, 0, True),
    ]:
        test = lag_test(
            reports, LagTestOptions(lag=2, method=method, level=0.9, **{quantity: stated})
        )
        assert (test.quantity, test.decision, test.rejected) == (quantity, decision, rejected)
        assert test.p_value == pytest.approx(0.1, abs=0.005)
        assert test.estimate.value == band.value[2]


def test_the_detectable_difference_is_found_four_times_in_five():
    options = LagTestOptions(lag=1)
    white = [
        lag_test(reports, options)
        for _, reports in CoverageCase("quantile", 3, 10_000, ar=0).runs(20)
    ]
    case = CoverageCase("quantile", 3, 10_000, ar=np.mean([test.detectable for test in white]))
    assert (
        0.7 < np.mean([lag_test(reports, options).rejected for _, reports in case.runs(100)]) < 0.9
    )


@pytest.mark.parametrize("process", [arma([0.04]), arma(ma=[0] * 47 + [0.07])])
def test_weak_dependence_is_found_among_hundreds_of_lags(process):
    rng = np.random.default_rng(0)
    reports = privatized(make_stream("quantile", alpha=4), process.sample(rng, 40_000), rng)
    test = independence_test(reports)
    assert (test.status, test.max_lag, test.rejected) == ("ok", 512, True)
    assert test.p_value < 0.001


def test_too_few_reports_give_no_verdict():
    ((_, reports),) = CoverageCase("laplace", 1, 500).runs(1)
    for test in (lag_test(reports, LagTestOptions(lag=1)), independence_test(reports)):
        assert (test.status, test.p_value, test.rejected) == ("insufficient", None, None)
        assert "more reports" in test.reason


def test_a_lag_beyond_the_streams_is_refused(reports):
    with pytest.raises(InvalidInput, match="lag: must be at most 40"):
        lag_test(reports, LagTestOptions(lag=41))
    with pytest.raises(InvalidInput, match="max_lag: must be at most 40"):
        independence_test(reports, IndependenceTestOptions(max_lag=41))
