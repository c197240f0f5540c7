"""Real readings, through `Reporter` and a running server, against their own statistics."""

from types import SimpleNamespace

import numpy as np
import pytest

from hushwave_client import MEMORY, Analyst, Reporter
from hushwave_server.demo.simulators import sample_autocovariance
from tests.support.study.questions import swiss_homes


@pytest.mark.parametrize(("alpha", "tolerance"), [(1.0, 0.04), (2.0, 0.015)])
def test_real_homes_give_their_autocorrelation_and_daily_peak(
    server, real_data, monkeypatch, alpha, tolerance
):
    with np.load(real_data / "sgsc_50_30min.npz") as archive:
        readings = archive["readings"]
    homes, slots = readings.shape
    stream = server.create_stream(alpha=alpha, interval_seconds=1800).name
    # No setting of the client reaches its noise, so the seed goes in at the system's end.
    monkeypatch.setattr(
        "hushwave_shared.kernels.base.os", SimpleNamespace(urandom=np.random.default_rng(0).bytes)
    )

    with Reporter(
        server.url, stream, token=server.admin_token, max_alpha=alpha, state=MEMORY
    ) as reporter:
        names = [f"home-{number}" for number in range(homes)]
        reporter.record_many(readings, device=names, index=np.arange(slots))
    with Analyst(server.url, token=server.admin_token) as analyst:
        estimate = analyst.estimate(stream, max_lag=96)

    truth = sample_autocovariance(readings, 96)
    errors = (estimate.autocorrelation.value - truth / truth[0])[1:]
    assert estimate.reports == np.count_nonzero(~np.isnan(readings))
    assert np.sqrt(np.mean(errors**2)) < tolerance
    assert "24 h" in [peak.label for peak in estimate.spectrum.peaks]


@pytest.mark.usefixtures("real_data")
def test_the_swiss_homes_give_their_hourly_load_and_their_peak_day(server, monkeypatch):
    readings, fields = swiss_homes()
    monkeypatch.setattr(
        "hushwave_shared.kernels.base.os", SimpleNamespace(urandom=np.random.default_rng(0).bytes)
    )
    with Analyst(server.url, token=server.admin_token) as analyst:
        stream = analyst.create_stream("swiss-homes", max_lag=8, **fields).name
        with Reporter(
            server.url, stream, token=server.admin_token, max_alpha=2, state=MEMORY
        ) as reporter:
            names = [f"home-{number}" for number in range(len(readings))]
            reporter.record_many(readings, device=names, index=np.arange(readings.shape[1]))
        hours, days = (analyst.series(stream, step=step) for step in ("hour", "day"))

    truth = readings.clip(0, 4).sum(axis=0).reshape(-1, 4).sum(axis=1)
    covered = np.mean((hours.total.low <= truth) & (truth <= hours.total.high))
    assert 0.92 <= covered <= 0.98
    assert hours.total.value.sum() == pytest.approx(truth.sum(), rel=0.01)
    assert f"{days.to_frame()['start'][days.peak.likeliest]:%d %B}" == "15 December"
