import numpy as np
import pytest

from hushwave_server.estimation import PlanOptions, estimate, plan
from hushwave_shared import InvalidInput, Stream
from tests.support.study.coverage import planner_accuracy
from tests.support.study.simulate import privatized


@pytest.mark.parametrize("kernel", ["laplace", "quantile", "range"])
@pytest.mark.parametrize(("alpha", "margin"), [(1, 0.15), (4, 0.03), (10, 0.05)])
def test_the_planned_reports_give_the_wanted_margin(kernel, alpha, margin):
    aim = planner_accuracy(kernel, alpha, margin, runs=5)
    assert aim["observed / planned"] == pytest.approx(1, abs=0.15)


def test_a_plan_holds_for_skewed_readings_in_a_given_range():
    rng = np.random.default_rng(0)
    load = rng.lognormal(-1.5, 0.9, 300_000)
    options = PlanOptions(
        alpha=2,
        kernel="range",
        reports=load.size,
        mean=load.mean(),
        deviation=load.std(),
        low=0,
        high=3,
    )
    (planned,) = plan(options).kernels
    stream = Stream(name="s", alpha=2, kernel=planned.kernel, max_lag=40)
    band = estimate(privatized(stream, load, rng)).autocorrelation
    assert np.mean((band.high - band.low)[1:]) / 2 == pytest.approx(planned.margin, rel=0.15)


@pytest.mark.parametrize("margin", [0.3, 0.031, 0.025, 1e-4])
def test_margin_and_reports_are_inverses_for_each_kernel(margin):
    plans = plan(PlanOptions(alpha=2, margin=margin)).kernels
    assert [each.kernel.name for each in plans] == ["laplace", "quantile", "range", "sketch"]
    for each in plans:
        back = plan(PlanOptions(alpha=2, reports=each.reports, kernel=each.kernel.name)).kernels[0]
        assert back == each
        assert 0.99 * margin < each.margin <= margin


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"kernel": "gauss"}, "kernel"),
        ({"low": 1, "high": 2}, "mean"),
        ({"high": 1e-320}, "deviation"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(options, field):
    with pytest.raises(InvalidInput) as caught:
        plan(PlanOptions(alpha=1, margin=0.1, **options))
    assert caught.value.field == field
