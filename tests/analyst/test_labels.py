import io
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

from hushwave_client import InvalidInput
from hushwave_client.analyst.labels import request_bodies
from hushwave_client.connection import USUAL_BODY_BYTES
from hushwave_client.files import FileError, FileOptions
from hushwave_client.files.normalize.labels import read_labels

CLEAN = "device,feeder,town\n007,north,Zürich\nm2,NA,\n"
LABELS = {"007": {"feeder": "north", "town": "Zürich"}, "m2": {"feeder": "NA", "town": None}}


def read(content, only=(), **options):
    content = content if isinstance(content, bytes) else content.encode()
    return read_labels(io.BytesIO(content), FileOptions(**options), only)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", " , ").replace("\n", "\r"),
        "sep=,\nMeter list, 1 May\n\n" + CLEAN.replace("device", "Meter ID") + ",,\nOn 1/5/2024\n",
        CLEAN + CLEAN + "Total,2,\n",
        'feeder,town,device,\nnorth,"Zürich",="007",\nNA,,m2,\n',
    ],
)
def test_a_file_as_people_save_it_gives_the_same_labels(content):
    assert read(content) == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("m1,north\nm2,south\n", "no header"),
        ("meter_id,customer_id,feeder\n1,2,a\n", "choose one with --device"),
        ("device,a,a\nm1,x,y\n", "two columns"),
        ("device,a\nm1,x\nm1,y\n", "line 3: 'm1' has other labels"),
        ("device,a\nm1,x,y\n", "line 2: there are more cells"),
        ("device,a\n,x\n", "line 2: this row has labels but no device"),
        ("device,a\n1.23457E+12,x\n", "line 2: a spreadsheet has rounded"),
        ('device,a\nm1,"x\nm2,y\n', "line 2: "),
        ("device,a\n", "no devices"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(content, message):
    with pytest.raises(FileError, match=message):
        read(content)


def test_columns_can_be_chosen():
    content = "EAN,owner,feeder\n1,Ann,a\n"
    assert read(content, ("feeder",), device="ean") == {"1": {"feeder": "a"}}


def test_the_commands_set_use_list_and_remove_labels(hushwave, filled):
    name = filled(["007", "m2"], [[0.5] * 40] * 2, interval_seconds=1800)
    Path("labels.csv").write_text(CLEAN + "m3,=1+1,Bern\n", encoding="utf-8")
    result = hushwave(f"labels set {name} labels.csv")
    assert "feeder, town on 3 devices" in result.stdout and "from 1 of them" in result.stderr
    where = "--where feeder:north --where town:Zürich"
    for command in ("estimate", "profile", "series", "test independence"):
        assert "40 reports from 1 device" in hushwave(f"{command} {name} {where}").stdout
    assert hushwave(f"export {name} {where}").stdout.count('"007"') == 40
    assert "--where: 'town' has" in hushwave(f"estimate {name} --where town:x", 1).output
    assert "Zürich" in hushwave(f"labels list {name}").stdout
    assert '"feeder","\'=1+1",1' in hushwave(f"labels list {name} --csv").stdout
    assert "off 2 devices" in hushwave(f"labels remove {name} town --yes").stdout


def test_a_table_of_labels_is_taken_and_shown(analyst, filled, texts_of):
    name = filled(["1", "2", "3"], [[0.5] * 40] * 3)
    table = pd.DataFrame({"device": [1, 2, 3], "feeder": [7, 7, None], "pump": [True, False, True]})
    assert analyst.set_labels(name, table).without_reports == 0
    assert set(analyst.export(name, where={"feeder": 7, "pump": True}).device) == {"1"}
    assert analyst.estimate(name, where="pump:True").devices == 2
    listing = analyst.labels(name)
    assert listing.to_frame().to_numpy().tolist()[0] == ["feeder", "7", 2]
    assert "pump: False" in texts_of(listing.plot())
    for wrong in (table.drop(columns="device"), pd.concat([table, table]), {"1": "north"}):
        with pytest.raises(InvalidInput, match="labels: "):
            analyst.set_labels(name, wrong)


def test_many_labels_go_in_parts_and_only_once_all_are_checked(analyst, server):
    name = server.create_stream().name
    many = {f"{n:0120}": {"feeder": "x" * 128} for n in range(5000)}
    with pytest.raises(InvalidInput, match="value"):
        analyst.set_labels(name, many | {"last": {"feeder": ""}})
    assert analyst.labels(name).labels == {}
    assert [len(body) <= USUAL_BODY_BYTES for body in request_bodies(many)] == [True, True]
    assert analyst.set_labels(name, many).devices == 5000
    assert analyst.labels(name).labels == {"feeder": {"x" * 128: 5000}}


def test_a_stream_is_made_with_the_command_s_options(analyst):
    options = {"alpha": 2, "kernel": "sketch", "low": 0, "high": 2, "epoch": "7d"}
    for at, interval in enumerate(["30m", timedelta(minutes=30), pd.Timedelta("30min")]):
        stream = analyst.create_stream(f"as-typed-{at}", interval=interval, **options)
        assert (stream.interval_seconds, stream.kernel.epoch, stream.kernel.high) == (1800, 336, 2)
    for interval, message in [(30, "minutes"), (timedelta(seconds=0.5), "whole"), ("11m", "epoch")]:
        with pytest.raises(InvalidInput, match=message):
            analyst.create_stream("never", interval=interval, **options)
