import math

import numpy as np
import pytest
from scipy.stats import norm

from hushwave_server.estimation import ArrayReports, EstimateOptions, estimate
from hushwave_shared import InvalidInput, Stream
from tests.support.reports import make_stream
from tests.support.study.processes import arma


def transcription(z1, z2, alpha, c0, s, max_lag, frequencies):
    """Sections 2.2 and 3.1 of Issartel and Roueff, line by line."""
    n = len(z1)
    least, most = 2 * (1 - norm.cdf(c0**1.5)), 2 * (1 - norm.cdf(c0**0.5))
    p = max(min(sum(z1) / n, most), least)  # (11)
    variance = (c0 / norm.ppf(1 - p / 2)) ** 2  # (12)
    sums = [z2[: n - h] @ z2[h:] for h in range(1, max_lag + 1)]
    rho = [1] + [math.sin(math.pi / (2 * n) * total) for total in sums]  # (13)
    cutoff = math.floor((min(1, alpha**4) * n) ** (1 / (2 * s + 1)))
    terms = (rho[h] * np.cos(h * frequencies) for h in range(1, cutoff + 1))
    reduced = (1 + 2 * sum(terms, 0 * frequencies)) / (2 * math.pi)  # (14)
    gamma = [variance] + [
        variance * math.sin(math.pi / (2 * (n - h)) * total)  # (17)
        for h, total in enumerate(sums, 1)
    ]
    return variance, rho, gamma, variance * reduced, cutoff  # (15)


def paper(reports, **options):
    return estimate(reports, EstimateOptions(method="paper", **options))


@pytest.mark.parametrize(
    ("alpha", "c0", "s", "count", "deviation"),
    [
        (1, 2, 1, 20_000, 1),
        (0.05, 2, 1, 5000, 1),
        (0.5, 1, 0.6, 30_000, 1),
        (4, 1.5, 2, 700, 1),
        (4, 2, 1, 9000, 3),
        (10, 2, 1, 9000, 0.1),
    ],
)
def test_it_equals_a_transcription_of_the_equations(alpha, c0, s, count, deviation):
    rng = np.random.default_rng(count)
    kernel = {"name": "laplace", "c0": c0, "center": 5, "scale": 3}
    stream = Stream(name="s", alpha=alpha, kernel=kernel, max_lag=60)
    readings = 5 + 3 * deviation * arma([0.7]).sample(rng, count)
    z1, z2 = stream.privatize(readings, random_bytes=rng.bytes)
    found = paper(ArrayReports(stream, z1, z2, np.arange(count) + 777), s=s, points=50)

    frequencies = np.linspace(0, np.pi, 50)
    variance, rho, gamma, density, cutoff = transcription(z1, z2, alpha, c0, s, 60, frequencies)
    assert found.variance.value == pytest.approx(9 * variance, abs=1e-9)
    assert found.autocorrelation.value == pytest.approx(rho, abs=1e-9)
    assert found.autocovariance.value == pytest.approx(9 * np.array(gamma), abs=1e-9)
    assert found.spectrum.value == pytest.approx(9 * density, abs=1e-9)
    assert found.spectrum.cutoff == cutoff


def test_with_gaps_and_devices_it_divides_by_the_pairs_present():
    rng, stream = np.random.default_rng(1), make_stream("laplace", max_lag=9)
    z1, z2 = stream.privatize(rng.normal(size=(3, 2000)), random_bytes=rng.bytes)
    present = rng.random(z1.shape) < 0.6
    device, index = present.nonzero()
    found = paper(ArrayReports(stream, z1[present], z2[present], index, device.astype(str)))
    for lag in (1, 9):
        products = (z2[:, lag:] * z2[:, :-lag])[present[:, lag:] & present[:, :-lag]]
        angle = math.pi / 2 * products.mean()
        shrunk = math.sin(angle * (1 - lag / present.sum()))
        assert found.autocorrelation.value[lag] == pytest.approx(shrunk, abs=1e-9)
        covariance = found.variance.value * math.sin(angle)
        assert found.autocovariance.value[lag] == pytest.approx(covariance, abs=1e-9)


@pytest.mark.parametrize(
    ("max_lag", "options", "cutoff"), [(50, {}, 10), (7, {}, 7), (50, {"cutoff": 33}, 33)]
)
def test_the_cutoff_is_the_exact_root_unless_capped_or_given(max_lag, options, cutoff):
    reports = ArrayReports(make_stream("laplace", max_lag=max_lag), np.zeros(1000), np.ones(1000))
    assert paper(reports, max_lag=3, **options).spectrum.cutoff == cutoff


def test_one_report_gives_nulls_and_a_reason():
    found = paper(ArrayReports(make_stream("laplace"), [0.5], [1.0]))
    assert (found.status, found.autocorrelation, found.spectrum) == ("insufficient", None, None)
    assert "two reports" in found.reason


def test_it_is_refused_for_other_kernels():
    with pytest.raises(InvalidInput, match="method: paper needs the laplace kernel"):
        paper(ArrayReports(make_stream("range"), [], []))
