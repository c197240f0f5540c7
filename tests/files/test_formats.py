"""Formats other than delimited text, and files that would grow without bound."""

import gzip
import io
import json
import zipfile
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet
import pytest

from hushwave_client.files.read import limits

TIMES = ["2024-02-14T00:00:00Z", "2024-02-14T01:00:00Z"]
VALUES = [1.234, 0.5]
PAIRS = list(zip(TIMES, VALUES, strict=True))
CSV = "time,kWh\n" + "".join(f"{time},{value}\n" for time, value in PAIRS)
RECORDS = [{"time": time, "kWh": value} for time, value in PAIRS]


def zipped(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def parquet(**columns):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), content)
    return content.getvalue()


def in_zone(unit):
    return pa.array(map(datetime.fromisoformat, TIMES), pa.timestamp(unit, "Europe/Berlin"))


SAME_READINGS = {
    "gzip": gzip.compress(CSV.encode()),
    "zip": zipped(**{"a/use.csv": CSV, "__MACOSX/a/._use.csv": "x", "README.txt": "Hello"}),
    "JSON in gzip": gzip.compress(json.dumps(RECORDS).encode()),
    "JSON lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON in UTF-16": json.dumps(RECORDS).encode("utf-16"),
    "JSON pairs": json.dumps({"data": [[1707868800000, 1.234], [1707872400000, 0.5]]}),
    "nested JSON": json.dumps(
        {
            "page": {"count": 2, "from": "2024-02-14"},
            "homes": [{"nodes": [{"at": {"from": t}, "use": v, "cost": 0.1} for t, v in PAIRS]}],
        }
    ),
    "Parquet": parquet(time=in_zone("ns"), kWh=pa.array(VALUES, pa.float32()), tags=[[1], []]),
    "spaces": CSV.replace(",", "   "),
    "spaces in times": CSV.replace("T", " ").replace("Z", " UTC").replace(",", " "),
    "spaces, date and time": "# date time use (kWh)\n"
    "2024-02-14 01:00 +0100 1,234\n2024-02-14 02:00 +0100 0,5\n",
}


@pytest.mark.parametrize("name", SAME_READINGS)
def test_each_format_gives_the_same_readings(preview, name):
    assert preview(SAME_READINGS[name]).rows == [("", *pair) for pair in PAIRS]


def test_one_of_several_tables_is_chosen_with_sheet(preview):
    lists = json.dumps({"gas": RECORDS[:1] * 2, "power": RECORDS})
    assert "--sheet: 'gas', 'power'" in preview(lists).refusal
    assert preview(lists, "--sheet power").values == VALUES
    archive = zipped(gas="", power=CSV)
    assert "--sheet: 'gas', 'power'" in preview(archive).refusal
    assert preview(archive, "--sheet power").values == VALUES


def nem12(*records):
    return "\n".join(["100,NEM12,202402160100,MDP,RETAIL", *records, "900"])


def channel(suffix, minutes=30):
    return f"200,NMI0000001,E1B1,1,{suffix},N1,M1,kWh,{minutes},"


def day(value, quality="A", count=48):
    return f"300,20240214,{f'{value},' * count}{quality},,,20240216010000,"


def test_nem12_is_in_market_time_and_its_null_intervals_are_missing(preview):
    text = nem12(
        channel("E1"), day(0.5, "V"), "400,1,2,N,,", "400,3,48,A,,", channel("B1"), day(0.25)
    )
    assert "--where channel=E1" in preview(text).refusal
    rows = preview(text, "--where channel=E1 --timezone Australia/Sydney").rows
    assert (len(rows), rows[0]) == (46, ("NMI0000001", "2024-02-13T15:00:00Z", 0.5))


def test_nem12_survives_being_saved_by_a_spreadsheet(preview):
    text = nem12(channel("E1"), day(0.5))
    for saved in (text.replace(",", ";"), f"sep=,\n{text}", text.partition("\n")[2]):
        assert preview(saved).values == [0.5] * 48


def green_button(*series):
    def entry(content, **links):
        tags = (f'<link rel="{rel.strip("_")}" href="{to}"/>' for rel, to in links.items())
        return f"<entry>{''.join(tags)}<content>{content}</content></entry>"

    entries = ""
    for at, (direction, power, value) in enumerate(series):
        kind = f"<e:flowDirection>{direction}</e:flowDirection><e:uom>72</e:uom>"
        kind += f"<e:powerOfTenMultiplier>{power}</e:powerOfTenMultiplier>"
        intervals = "".join(
            f"<e:IntervalReading><e:ReadingQuality><e:quality>{quality}</e:quality>"
            f"</e:ReadingQuality><e:timePeriod><e:duration>3600</e:duration><e:start>{start}"
            f"</e:start></e:timePeriod><e:value>{value}</e:value></e:IntervalReading>"
            for start, quality in ((1707868800, 17), (1707872400, 10))
        )
        entries = entry(f"<e:ReadingType>{kind}</e:ReadingType>", self=f"Type/{at}") + entries
        entries += entry("<e:MeterReading/>", self=f"Read/{at}", related=f"Type/{at}")
        block = f"<e:IntervalBlock>{intervals}</e:IntervalBlock>"
        entries += entry(block, self=f"Read/{at}/IntervalBlock/1")
    return f'<feed xmlns="http://www.w3.org/2005/Atom" xmlns:e="http://naesb.org/espi">{entries}</feed>'


def test_each_green_button_series_has_its_own_scale(preview, send, server):
    text = green_button((1, -3, 187000), (19, 1, 25))
    assert "--where direction=delivered" in preview(text).refusal
    assert preview(text, "--where direction=delivered").rows == [("", TIMES[0], 187)]
    assert preview(text, "--where direction=received").values == [250]
    stream = server.create_stream(interval_seconds=3600, unit="kWh")
    assert "--multiply 0.001" in send(green_button((1, 0, 187)), stream).refusal


REFUSED = {
    "PDF": b"%PDF-1.7 7.31",
    "web page": "<!DOCTYPE html><table><td>7.31",
    "NEM13": "100,NEM13,202402160100,A,B\n250,7.31",
    "no Green Button": '<?xml version="1.0"?><use>7.31</use>',
    "line 1: this XML is damaged": green_button((1, 0, 7.31))[:-9],
    "bad number": green_button((1, 0, "7.31x")),
    "document type": '<!DOCTYPE a [<!ENTITY b "7.31"><!ENTITY c "&b;&b;">]><a>&c;</a>',
    "JSON is damaged": '[{"use": 7.31',
    "no list of records": '{"use": 7.31}',
    "nested too deeply": '{"a":' * 100_000,
    "Parquet file is damaged": b"PAR1 7.31",
    "cut short": gzip.compress(CSV.encode())[:-12],
    "other than one gzip": gzip.compress(gzip.compress(CSV.encode())),
    "line 3: this NEM12 day": nem12(channel("E1"), day(7.31, count=47)),
    "NEM12 day does not hold": nem12(channel("E1"), day(7.31, count=96)),
    "line 3: a NEM12 record": nem12(channel("E1"), day(7.31).replace("0214", "0299")),
    "NEM12 day is not a plain number": nem12(channel("E1"), day("~7.31")),
    "spans more than": zipped(
        **{
            "content.xml": '<table:table ><table:table-row table:number-rows-repeated="999999">'
            '<table:table-cell table:number-columns-repeated="90" office:value-type="float"/>'
        }
    ),
    "sheet spans": zipped(**{"xl/workbook.xml": "", "sheet": '<c r="XFD1048576">7.31</c>'}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_anything_else_is_refused_with_its_cause_and_no_reading(preview, cause):
    outcome = preview(REFUSED[cause])
    assert cause in outcome.refusal
    assert "7.31" not in outcome.notes


def test_a_file_that_grows_too_much_is_refused(preview, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", limits.MEGABYTE)
    zeros, wide = b"0" * 3 * limits.MEGABYTE, "x" * 10_000
    time = datetime(2024, 1, 1, tzinfo=UTC)
    for content in (
        gzip.compress(zeros),
        zipped(table=zeros),
        zipped(**{"xl/workbook.xml": zeros}),
        zipped(**{"xl/workbook.xml": f"<si>{wide}</si>" + '<c t="s"><v>0</v></c>' * 1000}),
        parquet(time=[time] * 1000, note=[wide] * 1000),
        json.dumps({"note": wide, "rows": [[1]] * 1000}),
    ):
        assert "unpacks to more than" in preview(content).refusal


@pytest.mark.parametrize("options", ["", "--encoding utf-8"])
@pytest.mark.parametrize("lines_between", [0, 60_000])
def test_a_stray_byte_is_named_and_changes_no_name(preview, options, lines_between):
    rows = "".join(f"Müller,{1_700_000_000 + at},1,\n" for at in range(lines_between + 1))
    content = f"device,time,value,note\n{rows}".encode() + b"b,1700000000,1,\xe9\n"
    refusal = preview(content, options).refusal
    if "garbled" in refusal:
        assert "give --encoding utf-8" in refusal
        refusal = preview(content, "--encoding utf-8").refusal
    assert refusal.startswith(f"line {lines_between + 3}: this is not text in utf-8")


@pytest.mark.parametrize(
    ("header", "cell", "options"),
    [
        ("time,kwh,device", "Müller", ""),
        ("time,kwh,device", "дом", ""),
        ("time,kwh,device", "家", ""),
        ("time,kwh,status", "ungültig", ""),
        ("time,kwh,kind", "Überschuss", "--where kind!=Überschuss"),
        ("időszak vége,kwh,kind", "a", ""),
    ],
)
def test_garbled_words_are_refused_unless_the_encoding_is_named(preview, header, cell, options):
    text = f"{header}\n2024-01-15 10:00,1,{cell}\n2024-01-15 11:00,2,ok\n"
    saved_twice = text.encode().decode("cp1252").encode()
    assert "garbled" in preview(saved_twice, options).refusal
    assert preview(saved_twice, f"{options} --encoding utf-8").values == [1, 2]


def test_an_interval_without_a_unit_is_asked_about(preview):
    outcome = preview(CSV, "--interval 30")
    assert outcome.code == 2
    assert "30m" in outcome.notes
