import numpy as np
import pytest

from hushwave_server.reports import arrivals, keys
from hushwave_server.reports.codes import Coding
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.source import ArrayReports
from hushwave_shared import Stream


@pytest.mark.parametrize("kernel", [{"name": "laplace", "c0": 2}, {"name": "quantile"}])
@pytest.mark.parametrize(
    ("devices", "slots", "present", "max_lag"),
    [
        (1, 5000, 1, 512),
        (3, 3000, 0.5, 300),
        (90, 40, 1, 512),
        (90, 50, 0.7, 7),
        (2, 9000, 0.01, 700),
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
    sums = ArrayReports(stream, z1, z2, columns + 1000, rows.astype(str)).sums

    scores = scoring_for(stream).score(Coding(stream.mechanism).pack(*steps)) * mask
    hashes = np.array([keys.hash_group(str(row).encode()) for row in range(devices)])
    groups = (hashes[:, None] + (np.arange(slots) + 1000) // 1024) % 32
    for lag in range(max_lag + 1):
        both = mask[:, lag:] & mask[:, : max(slots - lag, 0)]
        a, b = scores[:, lag:][both], scores[:, : max(slots - lag, 0)][both]
        for found, terms in ((sums.pairs, None), (sums.products, a * b), (sums.score_sums, a + b)):
            assert (found[:, lag] == np.bincount(groups[:, lag:][both], terms, 32)).all()
    assert sums.counts.sum() == sums.reports == sums.fleet[:, 1].sum() == mask.sum()
    assert sums.devices == devices
