"""The terminal, tables and figures show what the server decided, and decide nothing."""

import numpy as np
import pytest

from hushwave_client import errors
from hushwave_client.analyst import Estimate
from hushwave_client.analyst.render import formatting
from hushwave_shared.results import Extreme

CLOCK = {"interval_seconds": 1800, "origin": "2024-01-01T00:00:00Z"}
RANGE = {"name": "range", "low": 0, "high": 2}
NAMES = [f"m{number}" for number in range(40)]
DAILY = np.tile(1 + np.sin(np.arange(48) * np.pi / 24), (40, 14))


def flat(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def clipped(filled):
    return filled(NAMES, 1.5 * DAILY + 0.2, alpha=4.0, kernel=RANGE, **CLOCK)


def test_a_finding_stands_once_above_the_numbers_and_no_peak_is_shown(
    analyst, hushwave, clipped, texts_of
):
    profile = analyst.profile(clipped)
    (message,) = (finding.message for finding in profile.findings)
    for command in ("estimate", "profile"):
        text = flat(hushwave(f"{command} {clipped}").stdout)
        assert text.count(message) == 1 and text.index(message) < text.index("Mean")
        assert message in hushwave(f"{command} {clipped} --csv").stderr
    drawn = flat(texts_of(profile.plot()))
    assert message in drawn and "Highest" not in text
    assert not profile.plot().axes[0].texts


def test_an_assumed_law_is_shown_though_the_status_is_ok(analyst, hushwave, sensor, texts_of):
    estimate, words = analyst.estimate(sensor), "only if the readings are Gaussian"
    assert (estimate.status, estimate.reason) == ("ok", None)
    for text in (str(estimate), texts_of(estimate.plot()), str(analyst.lag_test(sensor, 1))):
        assert words in flat(text)
    assert words in hushwave(f"estimate {sensor} --csv").stderr


def test_the_servers_peak_is_the_one_shown(analyst, homes, texts_of):
    profile = analyst.profile(homes)
    moved = profile.model_copy(
        update={"peak": Extreme(bins=[2, 3], likeliest=2, value=9, low=8, high=None)}
    )
    assert "Highest at 01:00-01:30 9 8 to ?" in flat(str(moved))
    assert "01:00-01:30" in texts_of(moved.plot())
    assert "do not show which time is highest." in str(profile.model_copy(update={"peak": None}))


@pytest.mark.parametrize(
    ("bins", "words"), [([3], "d"), ([0, 1, 2, 5], "a-c, f"), ([0, 2, 4, 6, 8], "a, or 4 others")]
)
def test_the_times_of_a_peak_are_named_in_runs(bins, words):
    assert formatting.times_of(Extreme(bins=bins, likeliest=bins[0], value=1), "abcdefghi") == words


def test_shares_quantiles_and_the_smoothed_correlation_are_shown(analyst, clipped, texts_of):
    answer = analyst.estimate(clipped).model_dump()
    answer["autocorrelation"]["smoothed"] = 0.5 * answer["autocorrelation"]["value"]
    estimate = Estimate.model_validate(answer)
    shares = estimate.to_frame("clipped").set_index("side")["value"]
    assert shares["above"] == pytest.approx(np.mean(1.5 * DAILY + 0.2 >= 2), abs=0.06)
    assert estimate.to_frame("quantiles")["value"].isna().tolist() == [False, True, True, True]
    assert estimate.to_frame("autocorrelation")["smoothed"][0] == 0.5
    lines = {line.get_label(): line for line in estimate.plot().axes[0].lines}
    assert lines["smoothed"].get_ydata()[0] == 0.5


def test_a_rerun_is_named(analyst, server, filled):
    name = filled(NAMES, 0.5 * DAILY + 0.3, alpha=4.0, kernel=RANGE, **CLOCK)
    assert analyst.profile(name).status == "ok"
    z1, z2 = analyst.stream(name).privatize(DAILY[0], random_bytes=np.random.default_rng(2).bytes)
    batch = {"device": "m0", "index": list(range(z1.size)), "z1": z1.tolist(), "z2": z2.tolist()}
    server.http.post(f"/v1/streams/{name}/reports", json=batch).raise_for_status()
    assert [finding.code for finding in analyst.profile(name).findings] == ["conflicts"]


@pytest.mark.parametrize(
    ("bound", "meaning", "time"),
    [
        ("2025", "a year", "2025-01-01"),
        ("202401", "a date", "2024-01-01"),
        ("20240115", "a date", "2024-01-15"),
        ("1704672000", "Unix time in seconds", "2024-01-08T00:00:00Z"),
        ("1704672000000", "Unix time in milliseconds", "2024-01-08T00:00:00Z"),
    ],
)
@pytest.mark.parametrize("route", ["estimate", "reports"])
def test_an_index_that_was_meant_as_a_time_is_refused(server, homes, route, bound, meaning, time):
    for field in ("from", "to"):
        response = server.http.get(f"/v1/streams/{homes}/{route}", params={field: bound})
        assert (response.status_code, response.json()["field"]) == (422, field)
        assert f"looks like {meaning}" in response.text and f"write {time} " in response.text


def test_a_year_is_refused_on_a_stream_that_counts_from_1970(analyst, server):
    stream = server.create_stream(interval_seconds=1800)
    batch = {
        "device": "m",
        "index": [int(stream.index_at("2012-07-06T00:00Z"))],
        "z1": [0],
        "z2": [0],
    }
    server.http.post(f"/v1/streams/{stream.name}/reports", json=batch).raise_for_status()
    with pytest.raises(errors.Rejected, match="write 2025-01-01T00:00:00Z for the time"):
        analyst.estimate(stream.name, start=2025)


@pytest.mark.parametrize("stop", [2000, "02025", 10**9, 4 * 10**12])
def test_other_indices_beyond_the_reports_are_still_indices(analyst, homes, sensor, stop):
    assert analyst.profile(homes, stop=stop).reports == 100 * 28 * 48
    assert analyst.estimate(sensor, stop=2025).reports == 2025
