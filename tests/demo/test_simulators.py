import numpy as np
import pytest
from scipy import stats

from hushwave_server.demo.simulators import GaussianArma, Households, sample_autocovariance


def arma(**coefficients):
    return GaussianArma(np.random.default_rng(0), **coefficients)


@pytest.mark.parametrize(
    ("coefficients", "truth"),
    [
        ({}, [1, 0, 0, 0]),
        ({"ar": [0.99]}, 0.99 ** np.arange(4)),
        ({"ar": [1.2, -0.8]}, [1, 2 / 3, 0, -8 / 15]),
        ({"ma": [0.6, 0.3]}, [1, 0.78 / 1.45, 0.3 / 1.45, 0]),
    ],
)
def test_true_autocovariance_matches_the_closed_form(coefficients, truth):
    assert arma(**coefficients).autocovariance(3) == pytest.approx(truth, abs=1e-12)


def test_readings_follow_the_true_autocovariance_across_short_steps():
    process = arma(ar=[0.7], ma=[0.4], series=2000)
    readings = np.hstack([process.advance(3) for _ in range(50)])
    assert sample_autocovariance(readings, 8) == pytest.approx(process.autocovariance(8), abs=0.02)


def test_series_are_stationary_from_the_first_reading():
    assert arma(ar=[0.95], series=4000).advance(1).var() == pytest.approx(1, abs=0.07)


def test_an_explosive_process_is_refused():
    with pytest.raises(ValueError, match="stationary"):
        arma(ar=[1.0])


def test_sample_autocovariance_skips_gaps_and_never_pairs_two_devices():
    readings = np.array([[1, np.nan, 3], [5, 7, np.nan]])
    assert sample_autocovariance(readings, 2) == pytest.approx([5, 3, 3])


def test_households_have_habits_levels_and_skewed_load():
    fleet = Households(np.random.default_rng(0), 200)
    readings = np.hstack([fleet.advance(96) for _ in range(14)])
    week = readings.reshape(-1, 7, 48).mean(axis=0)
    covariance = sample_autocovariance(readings, 336)

    assert readings.min() > 0
    assert stats.skew(readings, axis=None) > 2
    assert week.mean(axis=0).argmax() / 2 == pytest.approx(18.5, abs=0.5)
    assert week[5:, 26].min() > 1.5 * week[:5, 26].max()
    assert covariance[336] > covariance[48] > 2 * covariance[12]
    assert np.ptp(np.log(readings.mean(axis=1))) > 1
