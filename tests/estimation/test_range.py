import numpy as np
import pytest

from hushwave_server.demo.simulators import sample_autocovariance
from hushwave_server.estimation import EstimateOptions, estimate, independence_test, profile
from hushwave_shared import Stream
from tests.support.study.processes import arma
from tests.support.study.simulate import privatized

WIDE = EstimateOptions(level=0.999)


def load_and_reports(alpha, count, change=lambda load: load, high=2):
    """Skewed readings with a floor at 0, as a home's are."""
    rng = np.random.default_rng(2)
    load = change(0.3 * np.exp(arma([0.7]).sample(rng, count)))
    kernel = {"name": "range", "low": 0, "high": high}
    stream = Stream(name="s", alpha=alpha, kernel=kernel, max_lag=8, interval_seconds=3600)
    return load, privatized(stream, load, rng)


@pytest.mark.parametrize("alpha", [1, 2, 4, 10])
def test_skewed_readings_give_the_moments_and_histogram_of_the_clipped_ones(alpha):
    load, reports = load_and_reports(alpha, 400_000)
    found, clipped = estimate(reports, WIDE), load.clip(0, 2)
    covariances = sample_autocovariance(clipped, 8)
    assert (found.status, found.model) == ("ok", "none")
    assert found.mean.low < clipped.mean() < found.mean.high < found.mean.low + 0.04
    assert found.variance.low < covariances[0] < found.variance.high < found.variance.low + 0.05
    band = found.autocovariance
    assert ((band.low < covariances) & (covariances < band.high)).all()

    shares, histogram = np.histogram(clipped, 16, (0, 2))[0] / clipped.size, found.histogram
    assert histogram.edges == pytest.approx(np.arange(17) / 8)
    assert histogram.value.sum() == pytest.approx(1) and histogram.value.min() >= 0
    assert ((histogram.low <= shares) & (shares <= histogram.high)).all()
    assert histogram.value == pytest.approx(shares, abs=0.04 / alpha**0.5)


@pytest.mark.parametrize("alpha", [1, 3, 10])
@pytest.mark.parametrize(
    ("change", "where"),
    [
        (lambda load: 1000 * load, "at or above high"),
        # Outages make the clipped readings vary, and well correlated too.
        (lambda load: 1000 * load * (load > 0.08), "at or above high"),
        (lambda load: -load, "at or below low"),
        (lambda load: 1000 * (load - 0.3), "at both its ends"),
    ],
)
def test_readings_nearly_all_outside_the_range_give_no_correlations(alpha, change, where):
    _, reports = load_and_reports(alpha, 40_000, change)
    found = estimate(reports)
    assert (found.status, found.autocorrelation, found.spectrum) == ("insufficient", None, None)
    assert found.reports_needed is None
    assert found.histogram.value[[0, -1]].sum() > 0.85
    for answer in (found, independence_test(reports), profile(reports)):
        assert f"outside the range, {where}" in answer.reason


def test_a_range_far_too_wide_is_named_as_the_cause_until_reports_make_up_for_it():
    assert "narrower" in estimate(load_and_reports(3, 40_000, lambda x: x + 15, 30)[1]).reason
    assert estimate(load_and_reports(10, 100_000, high=30)[1]).status == "ok"


def test_a_constant_reading_has_a_mean_and_no_correlations():
    found = estimate(load_and_reports(10, 100_000, lambda load: 0 * load + 0.777)[1])
    assert found.mean.value == pytest.approx(0.777, abs=0.001)
    assert (found.status, found.autocorrelation) == ("insufficient", None)


@pytest.mark.parametrize("alpha", [1, 2, 4, 10])
def test_quantiles_hold_the_readings_own_and_are_null_beyond_the_range(alpha):
    load, reports = load_and_reports(alpha, 400_000, high=1.8)
    found = estimate(reports, WIDE)
    band, truth = found.quantiles, np.quantile(load, [0.5, 0.9, 0.95, 0.99])
    assert band.probability.tolist() == [0.5, 0.9, 0.95, 0.99]
    assert truth[1] < 1.8 < truth[3] and np.isnan([band.value[3], band.low[3], band.high[3]]).all()
    assert ((band.low < truth) & (truth < band.high))[:2].all()
    assert band.value[:2] == pytest.approx(truth[:2], rel=0.2 / alpha**0.5)


def test_one_short_event_that_makes_most_of_the_variance_withholds_nothing():
    is_event = np.abs(np.arange(50_000) - 20_000) < 1000
    load, reports = load_and_reports(4, 50_000, lambda load: load / 4 + 1.5 * is_event)
    found = estimate(reports)
    assert found.status == "ok"
    assert found.variance.value == pytest.approx(load.clip(0, 2).var(), rel=0.1)
