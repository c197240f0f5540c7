import math
import os
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import chisquare

from hushwave_shared import InvalidInput
from hushwave_shared.kernels.noise import TOTAL_WEIGHT, NoiseTable
from tests.support.reports import KERNELS, make_stream

ALPHAS = [0.05, 0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0]
DRAWS = 400_000


def exp_bounds(exponent):
    """Rationals below and above e^exponent, from its series."""
    term = total = Fraction(1)
    for n in range(1, 80):
        term *= Fraction(exponent) / n
        total += term
    return total, total + term


def assert_follows(outcomes, probabilities):
    """Outcomes too rare to be expected ten times are counted together."""
    expected = np.asarray(probabilities) * outcomes.size
    observed = np.bincount(outcomes, minlength=expected.size)
    rare = expected < 10
    if rare.any():
        observed, expected = (np.append(x[~rare], x[rare].sum()) for x in (observed, expected))
    assert chisquare(observed, expected).pvalue > 1e-4


def answers(mechanism, truth_probabilities):
    shifts = np.array(mechanism.response.shifts.weights) / TOTAL_WEIGHT
    return sum(p * np.roll(shifts, truth) for truth, p in truth_probabilities.items())


def draw(stream, reading):
    random_bytes = np.random.default_rng(5).bytes
    z1, z2 = stream.privatize_steps(np.full(DRAWS, reading), random_bytes=random_bytes)
    return z1.astype(int), z2.astype(int)


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_the_exact_privacy_loss_is_just_under_alpha(kernel, alpha):
    ratio = make_stream(kernel, alpha=alpha).mechanism.largest_ratio()
    assert exp_bounds(0.99 * alpha)[1] <= ratio <= exp_bounds(alpha)[0]


@pytest.mark.parametrize("alpha", [0.25, 1.0, 10.0])
@pytest.mark.parametrize(("reading", "far", "sign"), [(-2.5, 1, -1), (0, 0, 0), (2, 0, 1)])
def test_laplace_draws_follow_their_table(alpha, reading, far, sign):
    stream = make_stream("laplace", alpha=alpha)
    mechanism = stream.mechanism
    z1, z2 = draw(stream, reading)
    for steps, truth in ((z1, far), (z2, sign)):
        weights = [weight / TOTAL_WEIGHT for weight in mechanism.output_weights(truth)]
        assert_follows(steps - mechanism.z1.lowest, weights)
    assert abs(np.corrcoef(z1, z2)[0, 1]) < 4 / math.sqrt(DRAWS)


@pytest.mark.parametrize(
    ("alpha", "reading", "bins", "far"),
    [
        (1.0, 0.5, {1: 1}, 0),
        (1.0, -1.5, {0: 1}, 1),
        (1.0, 0.0, {0: 0.5, 1: 0.5}, 0),
        (4.0, 0.3, {2: 1}, None),
        (6.0, math.inf, {7: 1}, None),
    ],
)
def test_quantile_draws_follow_their_table(alpha, reading, bins, far):
    stream = make_stream("quantile", alpha=alpha)
    mechanism = stream.mechanism
    z1, z2 = draw(stream, reading)
    asks_scale = mechanism.scale_question_probability
    table = [(1 - asks_scale) * answers(mechanism, bins)]
    if far is not None:
        table.append(asks_scale * answers(mechanism, {far: 1}))
    assert_follows(z1 * mechanism.bins + z2, np.concatenate(table))


@pytest.mark.parametrize("alpha", [0.5, 2.0, 6.0])
@pytest.mark.parametrize("reading", [-math.inf, -3, -1.1, 0.4, 3, 1e300])
def test_range_draws_follow_their_table(alpha, reading):
    stream = make_stream("range", alpha=alpha)
    mechanism = stream.mechanism
    z1, z2 = draw(stream, reading)
    position = (np.clip(reading, -3, 3) + 3) / 6 * (mechanism.levels - 1)
    levels = [math.floor(position + (dither + 0.5) / 256) for dither in range(256)]
    table = [answers(mechanism, {level: 1 / 256}) for level in levels]
    assert_follows(z1 * mechanism.levels + z2, np.concatenate(table))


def test_a_table_is_exact_where_the_first_bits_do_not_decide():
    table = NoiseTable([5, 1, TOTAL_WEIGHT - 6])
    for uniform, outcome in [(0, 0), (4, 0), (5, 1), (6, 2), (2**48 - 1, 2)]:
        chunks = iter([bytes(2), (uniform << 16).to_bytes(8, "little")])
        assert table.draw(1, lambda _, chunks=chunks: next(chunks)).tolist() == [outcome]


@pytest.mark.parametrize("kernel", KERNELS)
def test_all_noise_comes_from_the_operating_system(kernel, monkeypatch):
    stream, readings = make_stream(kernel), np.linspace(-3, 3, 500)
    assert not np.array_equal(stream.privatize(readings), stream.privatize(readings))
    monkeypatch.setattr(os, "urandom", np.random.default_rng(0).bytes)
    np.testing.assert_array_equal(
        stream.privatize(readings),
        stream.privatize(readings, random_bytes=np.random.default_rng(0).bytes),
    )


@pytest.mark.parametrize(
    "readings", [["4242.42"], [1, "4242.42", None], [[4242.42], [1, 2]], 4242j]
)
def test_an_error_never_quotes_a_reading(readings):
    with pytest.raises(InvalidInput, match="readings") as raised:
        make_stream().privatize(readings)
    assert "4242" not in str(raised.value)
    assert raised.value.__context__ is None


def test_a_missing_reading_is_not_privatized():
    with pytest.raises(InvalidInput, match="missing"):
        make_stream().privatize([1.0, None])
