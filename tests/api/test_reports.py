import codecs
import gzip
import json

import numpy as np
import pytest

from hushwave_shared import encode_batch, limits
from hushwave_shared.spreadsheet import unescape_formula
from hushwave_shared.wire import STREAM_ID_HEADER
from tests.api.calls import (
    BINARY,
    JSON,
    assert_problem,
    bearer,
    connect,
    exported,
    filled_stream,
    get,
    head,
    path,
    read_response,
    report,
)
from tests.support.reports import KERNELS, fleet_reports

GZIP = {"Content-Encoding": "gzip"}
THREE = {"device": "m1", "index": [0, 1, 2], "z1": [3, 4, 5], "z2": [0, 1, 0]}


def post(api, stream, content, headers):
    return api.http.post(path(stream, "/reports"), content=content, headers=headers)


@pytest.mark.parametrize("kernel", KERNELS)
def test_reports_come_back_as_sent_in_any_form(api, kernel):
    stream = api.create_stream(kernel=KERNELS[kernel])
    columns = fleet_reports(stream, 8, 3000, present=0.9)
    parts = [columns.take(slice(start, None, 4)) for start in range(4)]
    as_json = [json.dumps({k: v.tolist() for k, v in p._asdict().items()}).encode() for p in parts]
    for content, headers in [
        (codecs.BOM_UTF8 + as_json[0], {"Content-Type": "Application/JSON; charset=utf-8"}),
        (gzip.compress(as_json[1]), JSON | GZIP),
        (iter([as_json[2][:99], as_json[2][99:]]), JSON),
        (gzip.compress(encode_batch(stream, *parts[3])), BINARY | GZIP),
    ]:
        assert post(api, stream, content, headers).status_code == 202
    assert exported(api, stream) == columns.rows()


def test_the_export_takes_a_window_and_a_device(api):
    stream, columns = filled_stream(api)
    wanted = (columns.device == "meter-1") & (columns.index >= 250) & (columns.index < 260)
    query = {"from": 250, "to": 260, "device": "meter-1"}
    assert exported(api, stream, **query) == columns.take(wanted).rows()
    assert exported(api, stream, device="nobody") == []


def test_names_stay_text_in_the_export(api):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "'=1", 'say "hi", twice', "a;=1", "007", "é%s"]
    stream = api.create_stream()
    report(api, stream, device=names)
    cells = [row[0] for row in exported(api, stream)]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert sorted(map(unescape_formula, cells)) == sorted(names)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"z1": [3, 4, float("nan")]}, "z1.2"),
        ({"z2": [0, 1, float("inf")]}, "z2.2"),
        ({"z1": [3, 4, True]}, "z1.2"),
        ({"index": [0, 1, True]}, "index.2"),
        ({"reading": 0.4242}, "reading"),
        ({"device": ""}, "device"),
        ({"device": ["a", "b", "../c"]}, "device"),
        ({"device": "x" * 129}, "device"),
        ({"index": [0, 1, -1]}, "index"),
        ({"index": [0, 1, 10**30]}, "index"),
        ({"z2": [0, 1]}, "z2"),
        ({"z2": [0, 1, 4242]}, "z2"),
        ({"z1": [3, 4, 0.4242]}, "z1"),
    ],
)
def test_a_bad_batch_is_refused_whole_by_field_and_not_echoed(api, change, field):
    stream = api.create_stream()
    response = post(api, stream, json.dumps(THREE | change), JSON)
    assert_problem(response, 422, "invalid-input", field)
    assert "4242" not in response.text
    assert get(api, stream)["reports"] == 0


def test_a_body_that_cannot_be_read_is_refused(api):
    stream = api.create_stream()
    binary, text = encode_batch(stream, **THREE), json.dumps(THREE).encode()
    for content, headers, *problem in [
        (binary[:-1], BINARY, 422, "invalid-input", "body"),
        (b"", BINARY, 422, "invalid-input", "body"),
        (text[:-1], JSON, 422, "invalid-input", "body"),
        (b"[" * 10**5, JSON, 422, "invalid-input", "body"),
        (text, JSON | GZIP, 400, "malformed", "body"),
        (gzip.compress(text)[:-3], JSON | GZIP, 400, "malformed", "body"),
        (gzip.compress(text) * 2, JSON | GZIP, 400, "malformed", "body"),
        (text, {}, 415, "unsupported-media-type", "Content-Type"),
        (
            text,
            JSON | {"Content-Encoding": "br"},
            415,
            "unsupported-media-type",
            "Content-Encoding",
        ),
    ]:
        assert_problem(post(api, stream, content, headers), *problem)
    assert get(api, stream)["reports"] == 0


def test_an_empty_batch_is_accepted(api):
    response = report(api, api.create_stream(), device=[], index=[], z1=[], z2=[])
    assert (response.status_code, response.json()) == (202, {"accepted": 0})


def test_a_stream_made_again_takes_reports_by_its_new_parameters_only(api):
    old = api.create_stream()
    assert report(api, old, {STREAM_ID_HEADER: old.id}).status_code == 202
    api.http.delete(path(old))
    new = api.create_stream(name=old.name, kernel=KERNELS["laplace"])
    refused = report(api, new, {STREAM_ID_HEADER: old.id})
    assert_problem(refused, 409, "stream-changed", STREAM_ID_HEADER)
    assert report(api, new, {STREAM_ID_HEADER: new.id}, z1=-0.5).status_code == 202
    assert exported(api, new) == [("m1", 0, -0.5, 1)]


@pytest.mark.parametrize("rest", ["/reports", "/device-tokens"])
def test_a_body_declared_too_large_is_refused_before_it_is_sent(server, rest):
    headers = JSON | bearer(server.admin_token) | {"Content-Length": limits.MAX_BODY_BYTES + 1}
    with connect(server) as connection:
        connection.sendall(head(path(server.create_stream(), rest), headers))
        assert_problem(read_response(connection), 413, "limit-exceeded", "body")


def test_a_body_that_proves_too_large_is_refused(server):
    stream, megabyte = server.create_stream(), b" " * 2**20
    chunks = (megabyte for _ in range(limits.MAX_BODY_BYTES // 2**20 + 1))
    assert_problem(post(server, stream, chunks, JSON), 413, "limit-exceeded", "body")
    packed = gzip.compress(bytes(limits.MAX_BODY_BYTES + 1), compresslevel=1)
    assert_problem(post(server, stream, packed, JSON | GZIP), 413, "limit-exceeded", "body")


def test_json_that_would_be_costly_to_parse_is_refused_unparsed(server):
    stream = server.create_stream()
    zeros = b'{"z1": [%b0]}' % (b"0," * limits.MAX_JSON_VALUES)
    assert_problem(post(server, stream, zeros, JSON), 413, "limit-exceeded", "body")
    for shape in (dict.fromkeys(range(10**4), 0), {"z1": [[0]] * 10**5}, [THREE] * 10**4):
        assert_problem(post(server, stream, json.dumps(shape), JSON), 422, "invalid-input", "body")
    names = [f'00:1b:"[{{{number}' for number in range(10**4)]
    assert report(server, stream, device=names).json() == {"accepted": 10**4}


def test_a_batch_of_too_many_reports_is_refused(server):
    stream = server.create_stream()
    body = encode_batch(stream, "m1", np.arange(limits.MAX_BATCH_REPORTS + 1), 0, 0)
    assert_problem(post(server, stream, body, BINARY), 413, "limit-exceeded", "index")
