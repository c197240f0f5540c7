import io

import numpy as np
import pandas as pd
import pytest

from hushwave_client import Analyst
from hushwave_client.errors import HushwaveError


@pytest.fixture(scope="module")
def labelled(server, filled):
    """Two weeks of 60 homes. Those with a heat pump use 0.3 more, and the feeders cut across."""
    rng, names = np.random.default_rng(0), [f"m{number}" for number in range(60)]
    readings = rng.uniform(0.2, 1.2, (60, 672)) + np.repeat([0.3, 0], 30)[:, None]
    readings += rng.normal(0, 0.1, (60, 1))
    name = filled(names, readings, alpha=5.0, interval_seconds=1800, origin="2024-01-01T00:00:00Z")
    labels = {
        device: {
            "heating": "pump" if at < 30 else "gas",
            "feeder": "ab"[at % 2],
            "row": str(at // 15),
        }
        for at, device in enumerate(names)
    }
    server.http.put(f"/v1/streams/{name}/labels", json=labels).raise_for_status()
    return name


def ask(server, stream, query):
    return server.http.get(f"/v1/streams/{stream}/compare?{query}")


def test_two_segments_are_compared_over_the_first_s_window(server, labelled):
    found = ask(server, labelled, "where=heating:pump&other_where=heating:gas&to=336").json()
    assert (found["reports"], found["other_reports"], found["rejected"]) == (10_080, 10_080, True)
    assert found["mean"]["value"] == pytest.approx(0.3, abs=0.07)
    assert "picked at random, would differ" in found["findings"][-1]["message"]


@pytest.mark.parametrize(
    ("query", "counts"),
    [
        ("where=feeder:a&from=336&other_to=336", (10_080, 10_080)),
        ("where=heating:pump&other_where=row:3&other_where=feeder:a", (20_160, 7 * 672)),
        ("days=mon-fri&other_days=sat,sun&hours=17-20", (3600, 1440)),
        ("device=m1&other_device=m2", (672, 672)),
    ],
)
def test_the_other_selection_is_like_the_first_in_all_that_it_leaves_out(
    server, labelled, query, counts
):
    found = ask(server, labelled, query).json()
    assert (found["reports"], found["other_reports"]) == counts


@pytest.mark.parametrize(
    "query",
    [
        "",
        "to=337&other_from=336",
        "other_where=heating:gas",
        "where=heating:pump&other_where=feeder:a",
        "days=mon-fri&other_days=fri-sun",
        "where=heating:pump&other_device=m1",
    ],
)
def test_selections_that_share_a_report_are_refused(server, labelled, query):
    response = ask(server, labelled, query)
    assert response.status_code == 422 and "overlap" in response.json()["detail"]


def test_the_other_selection_is_guarded_as_the_first_is(server, analyst, labelled):
    with Analyst(server.url, token=analyst.create_token("read").token) as reader:
        with pytest.raises(HushwaveError, match=r"other_device.*export grant"):
            reader.compare(labelled, stop=336, other_start=336, other_device="m1")
        headers = {"Authorization": f"Bearer {analyst.create_token('read').token}"}
    query = "where=heating:pump&other_where=row:3&other_where=feeder:a"
    refused = server.http.get(f"/v1/streams/{labelled}/compare?{query}", headers=headers)
    assert (refused.status_code, refused.json()["field"]) == (403, "other_where")


def test_a_forbidden_selection_is_refused_by_its_option_s_name(hushwave, analyst, labelled):
    line = f"profile {labelled} --where feeder:nowhere --token {analyst.create_token('read').token}"
    assert "Error: --where: " in hushwave(line, status=1).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare {} --to 336 --other-from 2024", "--other-from: 2024 looks like a year"),
        ("compare {} --to 336 --other-to 1704153600", "--other-to: 1704153600 looks like Unix"),
        ("compare {} --to 9 --other-from 20 --other-to 10", "--other-from: the window ends"),
        ("erase {} --before 2024 --yes", "--before: 2024 looks like a year"),
        ("estimate {} --days mon-fri", "--days: only a profile, a series or a comparison"),
        ("test independence {} --hours 17-20", "--hours: only a profile, a series or a comparison"),
        ("series {} --hours 17", "--hours: write hours"),
    ],
)
def test_a_mistaken_selection_is_refused_by_its_option_s_name(hushwave, labelled, line, message):
    assert message in hushwave(line.format(labelled), status=1).stderr


def test_the_api_says_why_an_estimate_takes_no_days(server, labelled):
    refused = server.http.get(f"/v1/streams/{labelled}/estimate?days=mon").json()
    assert refused["field"] == "days" and "unbroken runs of slots" in refused["detail"]


def test_a_comparison_shows_itself(analyst, homes, sensor, empty, hushwave, texts_of):
    found = analyst.compare(homes, start="2024-01-15", other_stop="2024-01-15", max_lag=48)
    assert "67,200 reports from 100 devices, against 67,200 reports" in str(found)
    assert "lag 48 (24 h)" in str(found) and "First less other" in texts_of(found.plot())
    profile = found.to_frame("profile")
    assert list(profile["value"]) == pytest.approx(list(profile["first"] - profile["other"]))
    printed = hushwave(f"compare {homes} --days mon-fri --other-days sat,sun --csv").stdout
    counts = pd.read_csv(io.StringIO(printed))["quantity"].value_counts()
    assert dict(counts) == {"profile": 48, "mean": 1, "p_value": 1}
    halves = analyst.compare(sensor, stop=50_000, other_start=50_000)
    assert "that the means differ" in str(halves) and "equal means" in texts_of(halves.plot())
    nothing = analyst.compare(empty)
    assert "no reports" in str(nothing) and "no reports" in texts_of(nothing.plot())
