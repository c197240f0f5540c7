"""Streams, exports, erasure and tokens, through `Analyst`."""

import io

import numpy as np
import pandas as pd
import pytest

from hushwave_client import Analyst, InvalidInput, errors
from hushwave_client.analyst import Export
from hushwave_client.analyst.export import whole_rows
from hushwave_shared import LaplaceKernel, Stream, limits
from hushwave_shared.spreadsheet import quoted_cell
from tests.support.nginx import Nginx
from tests.support.reports import make_stream

AWKWARD_NAMES = ["=1+1", "'=x", "'plain", 'a,"b"', "007", " padded ", "#1?%20", "é\u2028日本", "NA"]


def test_a_stream_is_created_listed_and_deleted(analyst):
    made = analyst.create_stream(
        "météo", alpha=1, kernel={"name": "quantile", "scale": 5}, interval_seconds=600
    )
    assert (made.kernel.scale, made.max_lag) == (5, 1152)
    assert analyst.stream("météo").id == made.id
    assert made.id in [stream.id for stream in analyst.streams()]
    with pytest.raises(errors.Conflict):
        analyst.create_stream(made)

    analyst.delete_stream("météo")
    with pytest.raises(errors.NotFound):
        analyst.stream("météo")


def test_a_stream_is_created_from_models(analyst):
    stream = Stream(name="from-model", alpha=2.0, kernel=LaplaceKernel(c0=2.0))
    assert analyst.create_stream(stream).parameters() == stream
    assert (
        analyst.create_stream("from-kernel", alpha=2, kernel=stream.kernel).kernel == stream.kernel
    )


def test_a_misspelt_field_is_named(analyst):
    with pytest.raises(InvalidInput, match="intervall: unknown field"):
        analyst.create_stream("s", alpha=1, kernel={"name": "quantile"}, intervall=60)


@pytest.mark.parametrize("kernel", [{"name": "laplace", "c0": 2}, {"name": "quantile"}])
def test_an_export_holds_the_very_reports_sent(analyst, filled, kernel):
    readings = np.random.default_rng(0).normal(size=(len(AWKWARD_NAMES), 3))
    export = analyst.export(filled(AWKWARD_NAMES, readings, kernel=kernel))
    z1, z2 = export.stream.privatize(readings, random_bytes=np.random.default_rng(1).bytes)

    assert (export.z1.dtype, len(export)) == (z1.dtype, readings.size)
    assert set(zip(export.device, export.index, export.z1, export.z2, strict=True)) == {
        (name, slot, z1[row, slot], z2[row, slot])
        for row, name in enumerate(AWKWARD_NAMES)
        for slot in range(3)
    }


@pytest.mark.parametrize("size", [1, 7, 100, 10_000])
def test_an_export_is_read_alike_however_it_is_cut_into_chunks(size):
    names = [*AWKWARD_NAMES, "a", 'a",1', "a", 'a"', "line\u2028separator"]
    rows = [(name, index, 255, 1) for name in names for index in range(3)]
    csv = "".join(f"{quoted_cell(name)},{index},255,1\n" for name, index, *_ in rows).encode()
    chunks = (csv[start : start + size] for start in range(0, len(csv), size))
    export = Export.read(make_stream(), whole_rows(chunks))
    assert list(zip(export.device, export.index, export.z1, export.z2, strict=True)) == rows


@pytest.mark.parametrize("last_row", ['"a",1,255,1', '"a",1,2', '"a'])
def test_an_export_that_a_proxy_ends_within_a_row_is_refused(server, empty, last_row):
    csv = f'device,index,z1,z2\n"a",0,255,1\n{last_row}'
    with (
        Nginx(server.url, f"location ~ /reports$ {{ return 200 '{csv}'; }}") as proxy,
        Analyst(proxy.url, server.admin_token) as analyst,
    ):
        with pytest.raises(errors.Interrupted, match="middle of a row"):
            analyst.export(empty)
        with pytest.raises(errors.Interrupted, match="middle of a row"):
            analyst.export_csv(empty, io.BytesIO())


def test_an_exported_frame_has_times_in_the_streams_zone(analyst, homes):
    frame = analyst.export(homes, device="home-0007", start=2, stop=3).to_frame()
    assert frame[["device", "index"]].values.tolist() == [["home-0007", 2]]
    assert str(frame["time"][0]) == "2024-01-01 01:00:00+01:00"


def test_an_empty_stream_exports_no_rows(analyst, empty):
    assert analyst.export(empty).to_frame().shape == (0, 5)
    file = io.BytesIO()
    analyst.export_csv(empty, file)
    assert file.getvalue() == b"device,index,z1,z2\n"


def test_devices_are_erased_whatever_their_names(analyst, filled):
    stream = filled([*AWKWARD_NAMES, "kept"], np.ones((len(AWKWARD_NAMES) + 1, 4)))
    assert {analyst.erase_device(stream, name) for name in AWKWARD_NAMES} == {4}
    assert set(analyst.export(stream).device) == {"kept"}


def test_reports_before_a_time_are_erased(analyst, filled):
    stream = filled(["a"], np.ones((1, 10)), interval_seconds=3600, origin="2024-01-01T00:00Z")
    with pytest.raises(InvalidInput, match="write the date as 2024-01-01"):
        analyst.erase_before(stream, "20240101")
    with pytest.raises(errors.Rejected, match="before"):
        analyst.erase_before(stream, None)
    assert analyst.erase_before(stream, pd.Timestamp("2024-01-01 04:00+01:00")) == 3
    assert analyst.export(stream).index.min() == 3


def test_a_read_token_reads_but_does_not_export_until_it_is_revoked(analyst, server, homes):
    issued = analyst.create_token("read", stream=homes, label="intern")
    assert issued.id in [token.id for token in analyst.tokens(homes)]
    with Analyst(server.url, token=issued.token) as reader:
        assert [stream.name for stream in reader.streams()] == [homes]
        with pytest.raises(errors.Forbidden):
            reader.export(homes)
        analyst.revoke_token(issued.id)
        with pytest.raises(errors.Unauthorized):
            reader.streams()


def test_device_tokens_are_split_to_fit_and_listed_across_pages(analyst, server, monkeypatch):
    stream = server.create_stream().name
    names = [f"m{number}" for number in range(10_001)]
    monkeypatch.setattr(limits, "MAX_BULK_TOKENS", 4000)
    issuing = analyst.create_device_tokens(stream, names)
    first = next(issuing)
    assert len(list(analyst.tokens(stream))) == 4000
    issued = [first, *issuing]

    assert [each.device for each in issued] == names
    assert sorted(token.id for token in analyst.tokens(stream)) == sorted(
        each.id for each in issued
    )
    access = server.http.get("/v1/access", headers={"Authorization": f"Bearer {issued[-1].token}"})
    assert access.json()["device"] == names[-1]
    analyst.delete_stream(stream)


@pytest.mark.parametrize("devices", ["meter", [], [1, 2], ["fine", "a/b"]])
def test_no_device_token_is_issued_for_a_faulty_list(analyst, empty, devices):
    with pytest.raises(InvalidInput, match="device"):
        analyst.create_device_tokens(empty, devices)
    assert list(analyst.tokens(empty)) == []
