import numpy as np
import pytest

from hushwave_server.reports import arrivals, keys
from hushwave_server.reports.codes import Coding
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.source import ArrayReports
from hushwave_shared import Stream
from tests.support.reports import all_sums, make_stream


@pytest.mark.parametrize("kernel", [{"name": "laplace", "c0": 2}, {"name": "quantile"}])
@pytest.mark.parametrize(
    ("devices", "slots", "present", "max_lag"),
    [
        (1, 5000, 1, 512),
        (3, 3000, 0.5, 300),
        (90, 40, 1, 512),
        (90, 50, 0.7, 7),
        (2, 9000, 0.01, 700),
        (5, 6000, 0.9999, 130),
    ],
)
def test_sums_equal_a_plain_loop_over_lags(kernel, devices, slots, present, max_lag, monkeypatch):
    monkeypatch.setattr(arrivals, "ROWS_AT_ONCE", 7)
    rng = np.random.default_rng(1)
    stream = Stream(name="s", alpha=1, kernel=kernel, max_lag=max_lag)
    steps = stream.privatize_steps(rng.normal(size=(devices, slots)), random_bytes=rng.bytes)
    mask = rng.random((devices, slots)) < present
    rows, columns = mask.nonzero()
    z1, z2 = (z[mask] / stream.mechanism.z1.steps_per_unit for z in steps)
    reports = ArrayReports(stream, z1, z2, columns + 1000, rows.astype(str))
    by_time, by_device = reports.sums_by_time(), reports.sums_by_device()

    scoring, codes = scoring_for(stream), Coding(stream.mechanism).pack(*steps) * mask
    scores, indices = scoring.score(codes), np.arange(slots) + 1000
    hashes = np.array([keys.hash_group(str(row).encode()) for row in range(devices)])
    pieces = np.searchsorted(by_time.starts, indices, "right") - 1
    for sums, groups in ((by_time, pieces), (by_device, hashes[:, None] // 2)):
        groups = np.broadcast_to(groups, mask.shape)
        for lag in range(max_lag + 1):
            both = mask[:, lag:] & mask[:, : max(slots - lag, 0)]
            a, b = scores[:, lag:][both], scores[:, : max(slots - lag, 0)][both]
            for found, terms in (
                (sums.pairs, None),
                (sums.products, a * b),
                (sums.score_sums, a + b),
            ):
                expected = np.bincount(groups[:, lag:][both], terms, len(found))
                assert (found[:, lag] == expected).all()
        categories = np.bincount(scoring.category(codes[mask]), minlength=scoring.category_count)
        assert (sums.counts.sum(axis=0) == categories).all()

    found = all_sums(reports)
    by_slot = np.vstack([indices, mask.sum(axis=0), np.sum(scoring.slot_terms(codes), axis=1)]).T
    assert np.array_equal(found["by slot"], by_slot[mask.any(axis=0)])
    totals = np.stack([mask, scores, scores**2]).sum(axis=2).T
    assert np.array_equal(found["device totals"], totals[np.lexsort(totals.T)])
    assert found["marginal"].tolist() == [
        [*(totals.sum(axis=0) * [1, 2, 1])[[0, 2, 1]], *categories]
    ]
    assert reports.device_levels()[:3] == (devices, mask.sum(), scores.sum())


def pieces_of(indices):
    sums = ArrayReports(
        make_stream(max_lag=1), 0, 0, indices, np.arange(len(indices)).astype(str)
    ).sums_by_time()
    return list(
        zip(sums.starts.tolist(), sums.stops.tolist(), sums.pairs[:, 0].tolist(), strict=True)
    )


def test_time_is_halved_until_no_piece_has_more_than_a_32nd():
    assert pieces_of(np.arange(640)) == [(start, start + 16, 16) for start in range(0, 640, 16)]
    assert pieces_of(np.repeat([7, 9], 50)) == [(7, 8, 50), (9, 10, 50)]


def test_a_stray_clock_moves_no_other_piece():
    usual = np.arange(1000, 1640)
    assert pieces_of(np.append(usual, 2**40 + 5)) == [*pieces_of(usual), (2**40, 2**41, 1)]


@pytest.mark.parametrize("max_lag", [1, 300, 1000])
def test_the_largest_scores_sum_exactly_in_the_tallest_strips(max_lag):
    stream = make_stream(max_lag=max_lag, alpha=1.0)
    present = np.random.default_rng(0).random((1100, 300)) < 0.99
    rows, columns = present.nonzero()
    reports = ArrayReports(stream, 0, 1, columns, rows.astype(str))
    (score,) = scoring_for(stream).score(
        Coding(stream.mechanism).pack(np.array([0]), np.array([1]))
    )
    assert score > 1000

    for sums in (reports.sums_by_time(), reports.sums_by_device()):
        assert sums.pairs[:, 1].sum() == (present[:, 1:] & present[:, :-1]).sum()
        assert np.array_equal(sums.products, sums.pairs * score**2)
        assert np.array_equal(sums.score_sums, sums.pairs * score * 2)
