import numpy as np
import pytest
from pydantic import ValidationError

from hushwave_server.estimation import PlanOptions, estimate, plan, profile, series
from hushwave_shared import InvalidInput, Stream
from tests.support.study.coverage import planner_accuracy
from tests.support.study.questions import pilot, planned_margins, swiss_homes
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
    plans = plan(PlanOptions(alpha=2, margin=margin, epoch=336)).kernels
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


def for_homes(**options):
    answer = plan(PlanOptions(alpha=2, low=0, high=2, interval_seconds=1800, **options))
    return answer, {each.kernel.name: each for each in answer.kernels}


@pytest.mark.parametrize(
    ("quantity", "margin"),
    [("autocorrelation", 0.05), ("mean", 0.01), ("profile", 0.05), ("series", 0.02)],
)
def test_sketch_is_recommended_from_the_fleet_that_the_plan_names(quantity, margin):
    goal = {"quantity": quantity, "margin": margin}
    needed = for_homes(**goal)[1]["sketch"].devices_needed
    enough, plans = for_homes(devices=needed, **goal)
    assert enough.recommended == "sketch" and f"at least {needed:,} devices" in enough.why
    assert plans["sketch"].days <= 91 and plans["sketch"].margin <= margin
    too_few, plans = for_homes(devices=needed - 1, **goal)
    assert too_few.recommended == "range" and (plans["sketch"].days or np.inf) > 91
    assert "104.3 a year" in too_few.why and plans["range"].privacy_per_year == 35_040
    assert "Gaussian" in plans["quantile"].note


def test_the_days_are_the_fewest_that_give_the_margin():
    for name, each in for_homes(devices=300, margin=0.05)[1].items():
        margins = [for_homes(devices=300, days=each.days - less)[1][name].margin for less in (0, 1)]
        assert margins[0] == each.margin <= 0.05 < (margins[1] or np.inf)


def test_one_slot_of_a_large_fleet_has_no_pairs():
    single = for_homes(devices=200_000, reports=200_000, lag=1)[1]["range"]
    assert single.margin is None and "at least 2 slots" in single.note
    assert for_homes(devices=200_000, margin=0.05)[1]["range"].days == 2


def test_a_margin_that_more_days_cannot_give_is_not_promised():
    answer, plans = for_homes(devices=5000, margin=0.01)
    assert (plans["range"].reports, plans["range"].days, answer.recommended) == (
        None,
        None,
        "sketch",
    )
    hourly = for_homes(devices=100, quantity="series", step="hour", margin=0.02)[1]["range"]
    assert hourly.days is None and hourly.margin > 0.02 and "more devices" in hourly.note


@pytest.mark.parametrize("kernel", ["laplace", "quantile", "range"])
def test_the_margins_planned_for_levels_are_those_observed(kernel):
    given = {"alpha": 3, "mean": 20, "deviation": 3, "interval_seconds": 3600, "kernel": kernel}
    plans = [
        plan(PlanOptions(quantity=quantity, devices=400, days=20, **given)).kernels[0]
        for quantity in ("mean", "profile", "series")
    ]
    rng = np.random.default_rng(0)
    stream = Stream(name="s", alpha=3, kernel=plans[0].kernel, interval_seconds=3600)
    reports = privatized(stream, rng.normal(20, 3, (400, 480)), rng)
    observed = profile(reports).overall, profile(reports).mean, series(reports).mean
    for planned, band in zip(plans, observed, strict=True):
        assert np.mean(band.high - band.low) / 2 == pytest.approx(planned.margin, rel=0.15)


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(("kernel", "days"), [("range", 7), ("sketch", 49)])
def test_the_margins_planned_for_real_homes_are_those_observed(kernel, days):
    ratios = planned_margins(swiss_homes()[0], 900, 4, kernel, 537, days, runs=4)
    assert list(ratios.values()) == pytest.approx([1] * 4, abs=0.15)


@pytest.mark.usefixtures("real_data")
def test_a_small_wide_pilot_finds_a_high_that_clips_little():
    found = pilot(swiss_homes()[0], runs=8)
    assert found["most clipped"] < 0.025 and found["most high"] <= 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantity": "profile", "margin": 0.1}, "interval_seconds: is needed"),
        ({"days": 7, "interval_seconds": 60}, "devices: is needed"),
        ({"days": 7, "reports": 99}, "margin: give either"),
        ({"margin": 2}, "margin: must be from"),
        ({"margin": 0.1, "step": "hour"}, "step: is only for"),
    ],
)
def test_a_plan_that_lacks_something_names_it(options, message):
    with pytest.raises(ValidationError, match=message):
        PlanOptions(alpha=1, **options)
