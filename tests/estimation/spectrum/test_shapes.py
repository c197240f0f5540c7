"""What the spectrum looks like, through `estimate` on seeded reports."""

import numpy as np
import pytest

from hushwave_server.demo.simulators import Households, sample_autocovariance
from hushwave_server.estimation import EstimateOptions, estimate
from hushwave_server.estimation.spectrum.fourier import density, taper
from hushwave_shared import Stream
from tests.support.study.processes import SEASONAL, WHITE, arma, sobolev
from tests.support.study.simulate import privatized

QUANTILE = {"name": "quantile"}
RANGE = {"name": "range", "low": 0, "high": 2}


def reports_of(readings, kernel=QUANTILE, alpha=3.0, seed=1, **fields):
    stream = Stream(name="s", alpha=alpha, kernel=kernel, **fields)
    return privatized(stream, readings, np.random.default_rng(seed))


def sample(process, size=100_000, seed=0):
    return process.sample(np.random.default_rng(seed), size)


def spectrum_of(reports, **options):
    return estimate(reports, EstimateOptions(**options)).spectrum


def labels(spectrum):
    return [peak.label for peak in spectrum.peaks]


def relative_error(spectrum, truth):
    return np.linalg.norm(spectrum.value - truth) / np.linalg.norm(truth)


def cycle(period, size=100_000):
    return 1 + 0.5 * np.cos(2 * np.pi * np.arange(size) / period) + 0.15 * sample(WHITE, size)


@pytest.fixture(scope="module")
def homes():
    return Households(np.random.default_rng(0), 100).advance(48 * 56).clip(0, 2)


def test_white_noise_has_a_flat_density_of_one_over_two_pi():
    spectrum = spectrum_of(reports_of(sample(WHITE)))
    np.testing.assert_allclose(spectrum.value, 1 / (2 * np.pi), rtol=0.04)
    assert spectrum.cutoff < 30


def test_the_cutoff_follows_the_length_of_the_memory():
    short, long = (spectrum_of(reports_of(sample(arma([ar])))) for ar in (0.3, 0.9))
    assert 4 * short.cutoff < long.cutoff


@pytest.mark.parametrize("lag", [7, 48, 336, 500])
def test_an_isolated_lag_is_kept_however_far_out(lag):
    noise = sample(WHITE, 100_000 + lag)
    spectrum = spectrum_of(reports_of((noise[lag:] + 0.4 * noise[:-lag]) / np.sqrt(1.16)))
    truth = (1 + 0.8 / 1.16 * np.cos(lag * spectrum.frequency)) / (2 * np.pi)
    assert relative_error(spectrum, truth) < 0.05
    assert spectrum.cutoff >= lag
    assert not spectrum.smoothed


def test_slow_decay_is_carried_past_the_longest_lag_without_ripples():
    process = arma([0.97])
    spectrum = spectrum_of(reports_of(sample(process, 400_000), max_lag=128))
    np.testing.assert_allclose(spectrum.value, process.density(spectrum.frequency), rtol=0.3)


def test_the_density_integrates_to_the_variance():
    answer = estimate(reports_of(3 * sample(SEASONAL), {"name": "quantile", "scale": 3}))
    total = 2 * np.trapezoid(answer.spectrum.value, answer.spectrum.frequency)
    assert total == pytest.approx(answer.variance.value, rel=0.01)


@pytest.mark.parametrize("points", [2, 3, 5, 65])
def test_fewer_points_give_the_same_curve_and_peaks(points):
    reports = reports_of(sample(SEASONAL))
    fine, coarse = spectrum_of(reports), spectrum_of(reports, points=points)
    for end in ("value", "low", "high"):
        every = getattr(fine, end)[:: 1024 // (points - 1)]
        np.testing.assert_allclose(getattr(coarse, end), every, atol=1e-12)
    assert coarse.peaks == fine.peaks


def test_a_higher_level_widens_the_band_and_changes_nothing_else():
    reports = reports_of(sample(SEASONAL))
    narrow, wide = (spectrum_of(reports, level=level) for level in (0.5, 0.999))
    assert (wide.high > narrow.high).all()
    assert (wide.low <= narrow.low).all()
    assert (wide.value == narrow.value).all()
    assert wide.peaks == narrow.peaks


@pytest.mark.parametrize("cutoff", [0, 12, 200])
def test_an_explicit_cutoff_sums_the_lags_as_measured(cutoff):
    answer = estimate(reports_of(sample(arma([0.5]))), EstimateOptions(cutoff=cutoff))
    covariances = answer.autocovariance.value[: cutoff + 1]
    waves = np.cos(np.outer(answer.spectrum.frequency, np.arange(1, cutoff + 1)))
    plain = (covariances[0] + 2 * waves @ covariances[1:]) / (2 * np.pi)
    np.testing.assert_allclose(answer.spectrum.value, plain.clip(0), atol=1e-9)
    assert answer.spectrum.cutoff == cutoff


@pytest.mark.parametrize("cutoff", [None, 150])
def test_household_load_is_smoothed_at_the_stated_cutoff(homes, cutoff):
    reports = reports_of(homes, RANGE, 2.0, interval_seconds=1800)
    spectrum = spectrum_of(reports, cutoff=cutoff)
    windowed = sample_autocovariance(homes, spectrum.cutoff) * taper(spectrum.cutoff)
    truth = density(windowed, spectrum.frequency.size)
    assert spectrum.smoothed
    assert relative_error(spectrum, truth) < 0.1
    assert np.mean((spectrum.low <= truth) & (truth <= spectrum.high)) > 0.9
    assert labels(spectrum)[:2] == ["24 h", "12 h"]


def test_household_load_shows_only_harmonics_of_the_day_on_a_positive_background(homes):
    spectrum = spectrum_of(reports_of(homes, RANGE, 2.0, interval_seconds=1800))
    cycles_a_day = np.array([86400 / peak.period_seconds for peak in spectrum.peaks])
    np.testing.assert_allclose(cycles_a_day, cycles_a_day.round(), atol=0.1)
    assert spectrum.value.min() > 0


@pytest.mark.parametrize(
    ("period", "interval", "label"),
    [
        (48, None, "48 slots"),
        (7.5, None, "7.5 slots"),
        (2, None, "2 slots"),
        (48, 1800, "24 h"),
        (168, 3600, "7 d"),
        (7, 86400, "7 d"),
        (60, 60, "1 h"),
        (18, 300, "1.5 h"),
        (20, 60, "20 min"),
        (25, 1, "25 s"),
    ],
)
def test_a_cycle_is_one_peak_named_by_its_period(period, interval, label):
    spectrum = spectrum_of(reports_of(cycle(period), RANGE, 8.0, interval_seconds=interval))
    assert labels(spectrum) == [label]
    (peak,) = spectrum.peaks
    assert peak.period_slots == pytest.approx(period, rel=0.01)
    assert peak.value == pytest.approx(spectrum.value.max(), rel=0.05)


def test_a_seasonal_lag_shows_its_period_first_and_then_its_harmonics():
    spectrum = spectrum_of(reports_of(sample(SEASONAL)))
    assert labels(spectrum)[:4] == ["48 slots", "24 slots", "16 slots", "12 slots"]


def test_a_resonance_is_one_peak():
    (peak,) = spectrum_of(reports_of(sample(arma([1.2, -0.8])))).peaks
    assert peak.frequency == pytest.approx(np.arccos(1.2 * 1.8 / 3.2), abs=0.01)


@pytest.mark.parametrize("alpha", [1.0, 6.0])
@pytest.mark.parametrize("process", [WHITE, arma([0.9]), sobolev(1)], ids=lambda p: p.name)
def test_a_spectrum_that_only_falls_has_no_peaks(process, alpha):
    for seed in range(5):
        assert not spectrum_of(reports_of(sample(process, 50_000, seed), alpha=alpha)).peaks


@pytest.mark.parametrize(("size", "cutoff"), [(400, None), (2000, None), (20_000, 40)])
def test_noise_makes_no_peaks_on_short_streams_or_under_an_explicit_cutoff(size, cutoff):
    runs = (reports_of(sample(WHITE, size, seed), alpha=6.0, seed=seed) for seed in range(20))
    assert sum(len(spectrum_of(reports, cutoff=cutoff).peaks) for reports in runs) <= 1


def test_a_weak_cycle_grows_no_side_peaks():
    weak = 1 + 0.08 * np.cos(2 * np.pi * np.arange(50_000) / 48)
    found = []
    for seed in range(12):
        readings = weak + 0.3 * sample(arma([0.7]), weak.size, seed)
        found += labels(spectrum_of(reports_of(readings, RANGE, 2.0, seed + 100)))
    assert found.count("48 slots") >= max(len(found) - 1, 6)


def test_device_levels_alone_are_no_cycle():
    levels = np.random.default_rng(0).uniform(0.4, 1.6, (50, 1))
    spectrum = spectrum_of(reports_of(levels + 0.1 * sample(WHITE, (50, 3000)), RANGE))
    assert spectrum.smoothed
    assert spectrum.value.argmax() == 0
    assert not spectrum.peaks


def test_devices_with_short_runs_give_the_spectrum_of_the_lags_that_they_have():
    process = arma([0.6])
    spectrum = spectrum_of(reports_of(sample(process, (2000, 48))))
    assert spectrum.cutoff < 48
    assert relative_error(spectrum, process.density(spectrum.frequency)) < 0.1


def test_lags_that_no_pair_measures_widen_the_band():
    process = arma([0.6])
    readings = sample(process)
    readings[::2] = np.nan
    spectrum = spectrum_of(reports_of(readings))
    for truth in (process.density(spectrum.frequency), arma([-0.6]).density(spectrum.frequency)):
        assert np.mean((spectrum.low <= truth) & (truth <= spectrum.high)) > 0.85
    assert not spectrum.peaks
