"""Quick, seeded versions of benchmarks/accuracy.py."""

import numpy as np
import pytest

from tests.support.study import gaussian, laws, meters, rivals
from tests.support.study.processes import HELD_OUT, MEMORY, NAMED, arma
from tests.support.study.simulate import privatized, real_fleets


def geometric_mean(values):
    return np.exp(np.mean(np.log(values)))


@pytest.fixture(scope="module")
def named():
    return [gaussian.compare(process, 1.0, 10**6, runs=2) for process in NAMED]


@pytest.mark.parametrize(
    ("rival", "kernel", "least"),
    [
        ("paper", "laplace", 20),
        ("paper", "quantile", 70),
        ("paper, best cutoff", "quantile", 7),
        ("Kroll", "quantile", 7),
    ],
)
def test_the_spectrum_is_many_times_sharper_than_its_rivals(named, rival, kernel, least):
    assert geometric_mean([each.risks[rival] / each.risks[kernel] for each in named]) >= least


@pytest.mark.parametrize("kernel", gaussian.KERNELS)
def test_the_band_covers_the_density_and_its_top(named, kernel):
    coverage, top_coverage, _ = np.mean([each.bands[kernel] for each in named], axis=0)
    assert coverage >= 0.9
    assert top_coverage >= 0.9


def test_the_band_is_within_four_times_the_error():
    assert gaussian.compare(arma([0.9]), 2.0, 20_000, runs=20).bands["quantile"].width <= 4


def test_the_gain_holds_on_processes_that_nothing_was_tuned_to():
    gains = [gaussian.gain(process, 1.0, 200_000, runs=2).ratio for process in HELD_OUT]
    assert min(gains) >= 1
    assert geometric_mean(gains) >= 5


@pytest.mark.parametrize(("alpha", "least"), [(2.0, 1), (4.0, 0.7)])
def test_noise_that_is_correlated_across_lags_does_not_undo_the_gain(alpha, least):
    assert gaussian.gain(arma([0.9]), alpha, 30_000, runs=30).ratio >= least


def test_the_papers_errors_follow_its_laws():
    of_correlation, of_variance = laws.privacy_slopes(10**6, runs=1)
    assert of_correlation == pytest.approx(-3.9, abs=0.2)
    assert of_variance == pytest.approx(-2, abs=0.4)
    assert laws.size_slope(1, {10**5: 8, 10**6: 2}) == pytest.approx(-2 / 3, abs=0.12)


def test_rivals_and_ours_are_scored_by_the_same_integral():
    process, rng = arma([0.6]), np.random.default_rng(0)
    stream = rivals.gaussian_stream("laplace", 2.0)
    answer = rivals.paper(privatized(stream, process.sample(rng, 10_000), rng), points=1025)
    spectrum, truth = answer.spectrum, process.autocovariance(MEMORY)
    by_parseval = rivals.errors_by_cutoff(rivals.paper_autocovariance(answer), truth)
    by_quadrature = rivals.error_of(spectrum, process.density(spectrum.frequency))
    assert by_parseval[spectrum.cutoff] == pytest.approx(by_quadrature)


def test_krolls_estimator_is_consistent_where_little_is_clipped():
    process, rng = arma([0.6]), np.random.default_rng(0)
    widest = rivals.kroll_autocovariances(process.sample(rng, 200_000), 10.0, 3, rng)[-1]
    np.testing.assert_allclose(widest, process.autocovariance(3), atol=0.03)


def test_real_homes_show_their_daily_cycle_within_the_band(real_data):
    errors, smoothed_error, band, peaks = meters.compare(real_fleets(real_data)[0], 1.0, runs=1)
    assert set(peaks[0][:2]) == {"24 h", "12 h"}
    assert errors["range"].spectrum < 0.15 < errors["Kroll"].spectrum < errors["paper"].spectrum
    assert band.coverage >= 0.9
    assert smoothed_error < errors["range"].correlation * 0.7
