import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hushwave_server import estimation
from hushwave_server.api.http.formats import FORMATS
from hushwave_shared import queries
from hushwave_shared.results import Band
from tests.api.calls import CLOCK, assert_problem, filled_stream, get, path, report

QUESTIONS = [
    ("/estimate", estimation.estimate, queries.EstimateOptions(max_lag=5, points=9, level=0.9)),
    ("/estimate", estimation.estimate, queries.EstimateOptions(within_device=True)),
    ("/profile", estimation.profile, queries.ProfileOptions(period="week")),
    ("/tests/lag", estimation.lag_test, queries.LagTestOptions(lag=2, autocorrelation=0.3)),
    ("/tests/independence", estimation.independence_test, queries.IndependenceTestOptions()),
]


def computed(function, stream, columns, options):
    device, index, z1, z2 = columns
    answer = function(estimation.ArrayReports(stream, z1, z2, index, device), options)
    return rounded(answer.model_dump_json())


def rounded(text):
    return json.loads(text, parse_float=lambda digits: pytest.approx(float(digits), abs=1e-9))


def test_unknown_numbers_are_sent_as_null_and_any_array_as_a_list():
    numbers = np.array([np.nan, 0.1 + 0.2, -np.inf, 1e-7])
    band = Band(value=numbers, low=numbers[::-1], high=np.broadcast_to(2.0, 4))
    assert json.loads(FORMATS["json"].encode(band)) == {
        "value": [None, 0.1 + 0.2, None, 1e-7],
        "low": [1e-7, None, 0.1 + 0.2, None],
        "high": [2, 2, 2, 2],
    }


@pytest.mark.parametrize(("route", "function", "options"), QUESTIONS)
def test_an_answer_is_that_of_the_reports_selected(api, route, function, options):
    stream, columns = filled_stream(api, **CLOCK)
    query = options.model_dump(exclude_unset=True)
    for selection, rows in [
        ({}, slice(None)),
        ({"from": "2024-01-02", "to": 600}, (columns.index >= 48) & (columns.index < 600)),
        ({"device": "meter-3"}, columns.device == "meter-3"),
    ]:
        expected = computed(function, stream, columns.take(rows), options)
        assert get(api, stream, route, **query, **selection) == expected


def test_the_plan_is_the_planners(server):
    plan = estimation.plan(queries.PlanOptions(alpha=1, margin=0.05))
    response = server.http.get("/v1/plan?alpha=1&margin=0.05")
    assert response.json() == rounded(plan.model_dump_json())


def test_no_reports_or_too_few_give_nulls_and_a_reason(api):
    stream = api.create_stream()
    for status in ("empty", "insufficient"):
        estimate = get(api, stream, "/estimate")
        assert (estimate["status"], estimate["spectrum"]) == (status, None)
        assert estimate["reason"]
        report(api, stream)


def test_an_empty_selection_is_told_from_an_unknown_device(server):
    stream = server.create_stream()
    report(server, stream, device="known")
    unknown = get(server, stream, "/estimate", device="Known")
    assert (unknown["status"], unknown["findings"][0]["code"]) == ("empty", "unknown-device")
    too_late = get(server, stream, "/estimate", device="known", **{"from": 10**6})
    assert (too_late["status"], too_late["findings"]) == ("empty", [])
    assert "none in this selection" in too_late["reason"]


def test_a_bound_is_given_in_few_digits(server):
    response = server.http.get("/v1/plan?alpha=1&margin=0.05&mean=1e60")
    assert response.json()["detail"] == "mean: must be at most 1e+49"


@pytest.mark.parametrize(
    ("question", "field"),
    [
        ("/estimate?from=9&to=3", "from"),
        ("/estimate?from=-1", "from"),
        ("/estimate?from=2024-01-01", "from"),
        ("/estimate?method=paper&s=0.5", "s"),
        ("/estimate?method=paper", "method"),
        ("/estimate?level=nan", "level"),
        ("/estimate?level=", "level"),
        ("/estimate?points=99999", "points"),
        ("/estimate?max_lag=513", "max_lag"),
        ("/estimate?device=", "device"),
        ("/estimate?maxlag=3", "maxlag"),
        ("/estimate?start=3", "start"),
        ("/estimate?to=3&to=4", "to"),
        ("/tests/lag", "lag"),
        ("/reports?from=9&to=3", "from"),
        ("?verbose=1", "verbose"),
    ],
)
def test_a_bad_question_is_refused_by_field(api, question, field):
    response = api.http.get(path(api.create_stream(), question))
    assert_problem(response, 422, "invalid-input", field)


def test_an_etag_stands_until_a_report_or_an_erasure(api):
    stream, _ = filled_stream(api)

    def poll(etag, query=""):
        return api.http.get(path(stream, f"/estimate{query}"), headers={"If-None-Match": etag})

    first = poll('"none"')
    etag = first.headers["etag"]
    unchanged = poll(f'"other", W/{etag}')
    assert (unchanged.status_code, unchanged.headers["etag"]) == (304, etag)
    assert poll('"none"').content == first.content
    assert poll(etag, "?level=0.5").status_code == 200

    report(api, stream, device="late")
    grown = poll(etag)
    assert grown.json()["reports"] == first.json()["reports"] + 1
    api.http.delete(path(stream, "/devices/late"))
    assert poll(grown.headers["etag"]).json() == first.json()


def test_every_poll_holds_the_reports_acknowledged_before_it(api):
    stream = api.create_stream(max_lag=4)
    acknowledged = []

    def report_then_poll(index):
        report(api, stream, index=index).raise_for_status()
        acknowledged.append(index)
        known = len(acknowledged)
        return get(api, stream, "/estimate")["reports"] >= known

    with ThreadPoolExecutor(8) as pool:
        assert all(list(pool.map(report_then_poll, range(60))))
