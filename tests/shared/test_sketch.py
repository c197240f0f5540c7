"""The `sketch` mechanism, and what a stream of epochs adds to `Stream` and to a batch."""

import json
import os

import numpy as np
import pytest

from hushwave_shared import InvalidInput, StreamInfo, encode_batch
from hushwave_shared.batch import batch_of_runs
from hushwave_shared.kernels.directions import ENTRY_SCALE, directions
from hushwave_shared.kernels.epochs import dependence_vectors
from hushwave_shared.kernels.noise import TOTAL_WEIGHT
from hushwave_shared.kernels.sketch import QUESTION_WEIGHTS, Asked, Question
from hushwave_shared.queries import SelectionQuery
from hushwave_shared.wire import decode_batch, decode_json_batch, pack_batch
from tests.shared.test_kernels import ALPHAS, assert_follows, exp_bounds
from tests.support.reports import make_stream
from tests.support.study.epochs import own_autocorrelations, sketch_stream

NAN = np.nan
WEEK = np.arange(336)


def draw(stream, epoch, count):
    epochs = np.broadcast_to(epoch, (count, len(epoch)))
    return stream.privatize(epochs, random_bytes=np.random.default_rng(5).bytes)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_the_exact_privacy_loss_is_just_under_alpha(alpha):
    ratio = sketch_stream(alpha).mechanism.largest_ratio()
    assert exp_bounds(0.99 * alpha)[1] <= ratio <= exp_bounds(alpha)[0]


@pytest.mark.parametrize("alpha", [0.5, 2.0, 4.0])
def test_each_answer_is_the_truth_shifted_as_its_table_says(alpha):
    stream = sketch_stream(alpha, epoch=8, low=0, high=2, max_lag=3)
    epoch = np.array([0.1, 5, NAN, 0.7, 0.3, 1.2, 0.9, -1])
    mechanism, (z1, z2) = stream.mechanism, draw(stream, epoch, 100_000)
    asked, shares = Asked.of(z1), epoch.clip(0, 2) / 2
    assert_follows(asked.question, np.array(QUESTION_WEIGHTS) / 256)
    assert_follows(asked.group, np.full(16, 1 / 16))

    def assert_shifts(question, truth, response):
        shifts = (z2[asked.question == question] - truth) % response.choices
        assert_follows(shifts, np.array(response.shifts.weights) / TOTAL_WEIGHT)

    reading, spread, dependence = (Asked.of(z1[asked.question == each]) for each in Question)
    assert_follows(reading.position - (reading.position > 2), np.full(7, 1 / 7))
    for question, share, dither, part in (
        (Question.READING, shares[reading.position], reading.dither, mechanism.reading),
        (Question.SPREAD, 2 * np.nanstd(shares), spread.dither, mechanism.spread),
    ):
        assert_follows(dither, np.full(256, 1 / 256))
        level = (share * (part.levels - 1) + (dither + 0.5) / 256).astype(int)
        assert_shifts(question, level, part.response)
    nearness = (
        mechanism.offered(dependence.detail)[..., :4] @ own_autocorrelations(epoch[None], 3)[0]
    )
    assert_shifts(Question.DEPENDENCE, nearness.argmax(axis=1), mechanism.nearest)


@pytest.mark.parametrize(
    "values", [[0] * 6, [np.inf, -np.inf] * 3, [1e300, 0, 0, 0, 0, -1e300], [1e-300, 0] * 3]
)
def test_no_value_changes_the_question_or_the_noise_drawn(values):
    stream = sketch_stream(epoch=8)

    def questions_and_requests(values):
        rng, requests = np.random.default_rng(1), []
        epochs = np.tile([NAN, *values, NAN], (2000, 1))
        z1, _ = stream.privatize(epochs, random_bytes=lambda n: requests.append(n) or rng.bytes(n))
        return z1.tolist(), requests

    assert questions_and_requests(values) == questions_and_requests([1, 2, 3, 1, 0, 2])


def test_a_tiny_reading_is_answered_though_the_program_has_numpy_raise():
    stream = sketch_stream(epoch=8, low=0, high=3)
    epochs = np.resize([1e-200, 5e-324], (100, 8))
    with np.errstate(all="raise"):
        assert stream.privatize(epochs)[0].shape == (100,)


def test_all_noise_comes_from_the_operating_system(monkeypatch):
    stream, epochs = sketch_stream(epoch=8), np.ones((100, 8))
    assert not np.array_equal(stream.privatize(epochs), stream.privatize(epochs))
    monkeypatch.setattr(os, "urandom", np.random.default_rng(5).bytes)
    np.testing.assert_array_equal(stream.privatize(epochs), draw(stream, epochs[0], 100))


def test_directions_are_standard_normal_and_never_change():
    entries = directions(np.arange(4000)[:, None], np.arange(4), 10).reshape(4000, -1) / ENTRY_SCALE
    np.testing.assert_allclose(entries.T @ entries / 4000, np.eye(40), atol=0.08)
    assert (entries**4).mean() == pytest.approx(3, abs=0.1)
    # SplitMix64's first output from seed 0 is 0xE220A8397B1DCDAF, read here from its low end.
    assert directions(np.array([0]), np.array([0]), 4).tolist() == [[219, -12, 104, 305]]


def test_the_vector_is_the_epochs_own_autocovariance():
    rng = np.random.default_rng(0)
    epochs = np.where(rng.random((20, 336)) < 0.2, NAN, 1e6 + rng.normal(size=(20, 336)))
    vectors = dependence_vectors(epochs, 96)
    np.testing.assert_allclose(
        vectors[:, :-1] / vectors[:, :1], own_autocorrelations(epochs, 96), atol=1e-8
    )
    assert not vectors[:, -1].any()
    assert not dependence_vectors(np.full((1, 336), 0.1), 96).any()


@pytest.mark.parametrize(
    ("missing", "is_regular"),
    [
        (WEEK % 2 == 0, True),
        (WEEK % 3 == 0, True),
        (WEEK % 48 < 24, True),
        (WEEK % 48 < 8, True),
        (WEEK % 48 < 2, False),
        (WEEK >= 240, False),
        (WEEK < 168, False),
        ((WEEK > 100) & (WEEK < 150), False),
    ],
)
def test_an_epoch_with_regular_gaps_answers_only_that(missing, is_regular):
    (vector,) = dependence_vectors(np.where(missing, NAN, np.sin(WEEK))[None], 96)
    assert (vector[-1], vector[:-1].any()) == (is_regular, not is_regular)


def test_the_last_axis_is_an_epoch_at_least_half_full():
    stream = sketch_stream(epoch=4)
    assert stream.privatize(np.ones((3, 2, 4)))[0].shape == (3, 2)
    assert stream.privatize(np.ones((0, 4)))[0].shape == (0,)
    body = encode_batch(stream, "m1", 7, *stream.privatize([1, None, None, 2]))
    assert decode_batch(stream.mechanism, body).reports == 1
    for readings in (1.0, np.ones(8), np.ones((4, 3))):
        with pytest.raises(InvalidInput, match="one epoch of 4 slots"):
            stream.privatize(readings)
    with pytest.raises(InvalidInput, match="over half"):
        stream.privatize([[1, 2, 3, 4], [1, None, None, None]])


@pytest.mark.parametrize(
    ("index", "z1", "z2", "field"),
    [
        (0, 3, 0, "z1"),
        (0, 336 << 14, 0, "z1"),
        (0, 1 << 14 | Question.SPREAD, 0, "z1"),
        (0, 2**28 | Question.DEPENDENCE, 0, "z1"),
        (0, Question.READING, 3, "z2"),
        (0, Question.SPREAD, 3, "z2"),
        (0, Question.DEPENDENCE, 4, "z2"),
        (4 * 10**12 // 336, 0, 0, "index"),
    ],
)
def test_a_report_that_no_draw_gives_is_refused_in_every_form(index, z1, z2, field):
    mechanism = sketch_stream().mechanism
    one = {"device": "m1", "index": index, "z1": z1, "z2": z2}
    steps = np.array([[z1], [z2]], dtype="<u4")
    for decode, body in (
        (decode_json_batch, json.dumps(one).encode()),
        (decode_json_batch, json.dumps(one | {"z1": [z1]}).encode()),
        (decode_batch, pack_batch(batch_of_runs(["m1"], np.array([index]), np.ones(1), *steps))),
    ):
        with pytest.raises(InvalidInput) as raised:
            decode(mechanism, body)
        assert raised.value.field == field


@pytest.mark.parametrize(("alpha", "epoch"), [(0.05, 4), (2.0, 336), (10.0, 2**16)])
def test_every_honest_report_is_accepted(alpha, epoch):
    stream = sketch_stream(alpha, epoch)
    z1, z2 = draw(stream, np.linspace(-5, 5, epoch), 60)
    assert (
        decode_batch(stream.mechanism, encode_batch(stream, "m1", range(60), z1, z2)).reports == 60
    )


@pytest.mark.parametrize(
    ("epoch", "interval", "max_lag"),
    [
        (336, 1800, 96),
        (672, 900, 192),
        (48, 1800, 24),
        (364, 86400, 96),
        (10080, 60, 2048),
        (5, None, 2),
    ],
)
def test_max_lag_is_two_days_by_default_and_at_most_half_an_epoch(epoch, interval, max_lag):
    assert sketch_stream(epoch=epoch, interval_seconds=interval).max_lag == max_lag
    with pytest.raises(ValueError, match="max_lag"):
        sketch_stream(epoch=epoch, max_lag=epoch // 2 + 1)


def test_bounds_speak_of_slots_and_select_epochs_by_their_start():
    stream = sketch_stream(interval_seconds=1800, origin="2024-01-01T00:00:00Z")
    assert [stream.report_holding(slot) for slot in (0, 335, 336)] == [0, 0, 1]
    assert SelectionQuery(start="336", stop="673").selection(stream)[:2] == (1, 3)
    by_time = SelectionQuery(start="2024-01-02T00:00Z", stop="2024-01-22T00:00Z")
    assert by_time.selection(stream)[:2] == (1, 3)


@pytest.mark.parametrize(
    ("stream", "text"),
    [
        (sketch_stream(interval_seconds=1800), "α = 2 for an epoch of 7 d; 104.3 a year"),
        (
            sketch_stream(0.1, 48, interval_seconds=1800),
            "α = 0.1 for an epoch of 24 h; 36.5 a year",
        ),
        (sketch_stream(), "α = 2 for an epoch of 336 slots"),
        (make_stream(alpha=1.0, interval_seconds=1800), "α = 1 for a reading; 17,520 a year"),
        (make_stream(alpha=0.5), "α = 0.5 for a reading"),
    ],
)
def test_the_privacy_loss_is_stated_with_its_unit_and_for_a_year(stream, text):
    assert str(stream.privacy_loss) == text
    assert StreamInfo(**dict(stream), id="x").model_dump()["privacy"] == text
