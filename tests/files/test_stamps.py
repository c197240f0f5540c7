"""What a file shows about its times is heeded, and doubt is asked about: starts, ends and zones."""

import random
from datetime import datetime, timedelta
from itertools import accumulate

import pytest

from tests.support.meter_files import (
    BERLIN,
    DAYS,
    HALF_HOURS,
    IN_BERLIN,
    MINUTE,
    edges,
    hourly,
    local,
    pasted,
    readings,
    table,
    use,
)


def by_old_clock(start, end):
    return f"{start.astimezone(BERLIN).replace(tzinfo=None) + (end - start):%d.%m.%Y %H:%M}"


def with_24(_, end):
    is_midnight = local(end, "%H%M") == "0000"
    return local(end - MINUTE, "%d.%m.%Y;24:00") if is_midnight else local(end, "%d.%m.%Y;%H:%M")


WAYS_TO_WRITE = {
    "end by the new clock": ("Periodenende;kWh", lambda _, end: local(end)),
    "end by the old clock": ("Zeit bis;kWh", by_old_clock),
    "end with an offset": ("fin;kWh", lambda _, end: local(end, "%Y-%m-%dT%H:%M%z")),
    "24:00": ("Datum;Zeit;kWh", with_24),
    "start and end": ("von;bis;kWh", lambda *span: ";".join(map(local, span))),
    "end and start": ("To;From;kWh", lambda *span: ";".join(map(local, span[::-1]))),
    "start and end, unnamed": ("a;b;kWh", lambda *span: ";".join(map(local, span))),
    "a date and two clocks": (
        "Datum;Cas od;Cas do;kWh",
        lambda start, end: local(start, "%d.%m.%Y;%H:%M;") + local(end, "%H:%M"),
    ),
    "last minute as end": (
        "Date;Start Time;End Time;kWh",
        lambda start, end: local(start, "%Y-%m-%d;%H:%M;") + local(end - MINUTE, "%H:%M"),
    ),
    "two times": ("Period;kWh", lambda *span: " to ".join(map(local, span))),
    "two clocks": ("Zeit;kWh", lambda start, end: local(start) + local(end, " - %H:%M")),
    "ISO interval": ("period;kWh", lambda *span: "/".join(local(t, "%FT%T%z") for t in span)),
    "abbreviations": ("time;kWh", lambda start, _: local(start, "%Y-%m-%d %H:%M %Z")),
    "column of zones": ("time;zone;kWh", lambda start, _: local(start, "%Y-%m-%d %H:%M;%Z")),
}


@pytest.mark.parametrize("way", WAYS_TO_WRITE)
@pytest.mark.parametrize("season", DAYS)
def test_intervals_are_placed_however_they_are_written(preview, way, season):
    header, cells = WAYS_TO_WRITE[way]
    for minutes, order in ((15, 1), (60, 1), (30, -1)):
        text, right = table(header, edges(DAYS[season], minutes), cells, order)
        assert readings(preview(text, IN_BERLIN)) == right, (minutes, order)


@pytest.mark.parametrize("season", DAYS)
def test_stated_lengths_fit_a_stream_s_slots_across_clock_changes(send, server, reports, season):
    for way in ("a date and two clocks", "last minute as end", "two times"):
        text, right = table(WAYS_TO_WRITE[way][0], edges(DAYS[season], 15), WAYS_TO_WRITE[way][1])
        stream = server.create_stream(interval_seconds=900)
        outcome = send(text, stream, IN_BERLIN)
        assert len(reports(stream)) == len(right), outcome.notes


ENDS = "End,interval_end,PeriodEndUTC,Hour Ending,endtime,valid_to,Bis,Endzeitpunkt,Intervallende"
ENDS += ",Eindtijd,Datum tot,Heure de fin,Fecha fin,Hasta,Ora fine,Data de fim,Sluttid,Til,Data do"
ENDS += ",Päättymisaika,Koniec okresu,Konec intervalu,Until (time)"
OTHERS = "Start,Data do consumo,Weekend time,Date de la mesure,Zeit von,Kalender,Sendezeit,Total"


@pytest.mark.parametrize("name", f"{ENDS},{OTHERS}".split(","))
def test_a_header_s_word_for_the_end_is_heeded(preview, name):
    text = f"{name},kWh\n2024-02-14T09:00Z,0.5\n2024-02-14T10:00Z,0.2\n"
    assert preview(text).times[0][11:13] == ("08" if name in ENDS.split(",") else "09")


@pytest.mark.parametrize(
    ("header", "form", "order"),
    [
        ("time;kWh", "%Y-%m-%d %H:%M", 1),
        ("time;kWh", "%Y-%m-%dT%H:%M%z", -1),
        ("time;kWh", "%Y-%m-%d %H:%M %Z", 1),
    ],
)
@pytest.mark.parametrize("season", DAYS)
def test_a_day_from_half_past_to_midnight_is_asked_about(preview, header, form, order, season):
    text, right = table(header, edges(DAYS[season], 30), lambda _, end: local(end, form), order)
    assert "--stamp end" in preview(text, IN_BERLIN).refusal
    assert readings(preview(text, f"{IN_BERLIN} --stamp end")) == right


def test_evidence_that_conflicts_or_only_hints_is_asked_about(preview):
    starts = edges("2024-02-14", 60)
    assert "but the days run" in preview(table("End;kWh", starts, lambda t, _: local(t))[0]).refusal
    for prose in ("Times mark the end of each 15-minute interval", "Zeitstempel: Intervallende"):
        assert "--stamp end" in preview(f"{prose}\n{hourly(0.5, 0.2)}").refusal
    assert preview("Billing period end,2024-08-01\n" + hourly(0.5, 0.2)).values == [0.5, 0.2]
    assert "--stamp" in preview("End date,kWh\n2024-01-30,5\n2024-01-31,3\n").refusal


@pytest.mark.parametrize("order", [1, -1])
def test_a_midnight_dated_with_the_day_that_it_closes_is_moved(preview, order):
    def cells(_, end):
        return local(end - MINUTE, "%Y-%m-%d;") + local(end, "%H:%M")

    text, right = table("Date;Time;kWh", edges("2024-02-14", 60, days=3), cells, order)
    assert "--stamp end" in preview(text, IN_BERLIN).refusal
    assert readings(preview(text, f"{IN_BERLIN} --stamp end")) == right


@pytest.mark.parametrize(
    "lengths",
    [
        [60] * 4 + [30] * 6,
        [15] * 40 + [60] * 3,
        [30] * 99 + [10] * 5,
        [15] * 4 + [30] * 4 + [60] * 3,
    ],
)
def test_each_end_is_moved_back_by_its_own_length(preview, send, server, lengths):
    times = list(accumulate((n * MINUTE for n in lengths), initial=edges("2024-02-14", 60)[5]))
    text, right = table("end;kWh", times, lambda _, end: end.isoformat())
    assert readings(preview(text)) == right
    stream = server.create_stream(interval_seconds=3600)
    assert "does not last" in send(text, stream, "--combine sum").refusal


def test_an_end_written_as_the_last_minute_gives_a_round_start(preview):
    times = edges("2024-02-14", 30)[3:9]
    text, right = table("time;kWh", times, lambda _, end: local(end - MINUTE))
    assert "--stamp end" in preview(text).refusal
    assert readings(preview(text, f"{IN_BERLIN} --stamp end")) == right


def test_a_gap_among_ends_is_no_longer_reading(preview):
    text, right = table("end;kWh", edges("2024-02-14", 30), lambda _, end: end.isoformat())
    lines = text.splitlines(keepends=True)
    del lines[10:13], right[9:12]
    assert readings(preview("".join(lines))) == right


@pytest.mark.parametrize("season", DAYS)
@pytest.mark.parametrize(("name", "minutes"), [("Hora", 60), ("Settlement Period", 30)])
def test_numbered_periods_are_counted_from_midnight(preview, season, name, minutes):
    day_before = f"{datetime.fromisoformat(DAYS[season]) - timedelta(1):%F}"

    def cells(start, end):
        midnight = edges(local(start, "%F"), 60)[0]
        return f"{local(start, '%d/%m/%Y')};{(end - midnight) // (minutes * MINUTE)}"

    text, right = table(f"Fecha;{name};kWh", edges(day_before, minutes, days=3), cells)
    assert readings(preview(text, IN_BERLIN)) == right


@pytest.mark.parametrize("season", DAYS)
@pytest.mark.parametrize("first", [0, 1])
def test_hours_numbered_by_the_clock_are_placed(preview, season, first):
    def cells(start, _):
        return f"{local(start, '%F')};{int(local(start, '%H')) + first}"

    text, right = table("Date;Hour;kWh", edges(DAYS[season], 60), cells)
    assert readings(preview(text, IN_BERLIN)) == right


def test_numbered_hours_may_head_columns_and_need_a_whole_day(preview):
    header = "Date," + ",".join(f"H{hour}" for hour in range(1, 26))
    row = ",".join(map(str, use(24)))
    outcome = preview(f"{header}\n2024-02-14,{row},\n", "--timezone UTC")
    assert (outcome.times[0], outcome.values) == ("2024-02-14T00:00:00Z", use(24))
    assert "--timezone" in preview(f"{header}\n2024-10-27,{row},0.5\n").refusal
    assert "--stamp" in preview("Date,Hour,kWh\n2024-02-14,1,0.5\n2024-02-14,2,0.2\n").refusal


@pytest.mark.parametrize(
    ("top", "cell", "hour"),
    [
        ("Time (Europe/Helsinki),kWh", "", "09"),
        ("time (GMT+2),kWh", "", "10"),
        ("timeUTC,kWh", "", "12"),
        ("Zeit (MEZ/MESZ),kWh", "", "10"),
        ("Time zone:,America/New_York\ntime,kWh", "", "16"),
        ("All times are in UTC\ntime,kWh", "", "12"),
        ("Times are shown in Pacific Time\ntime,kWh", "", "19"),
        ("Zeitzone,UTC+01:00\ntime,kWh", "", "11"),
        ("time,tz,kWh", "Asia/Tokyo,", "03"),
        ("time,offset,kWh", "-05:00,", "17"),
    ],
)
def test_a_stated_zone_is_heeded(preview, top, cell, hour):
    assert preview(f"{top}\n2024-07-14 12:00,{cell}0.5\n").times == [f"2024-07-14T{hour}:00:00Z"]


def test_a_zone_that_could_mean_several_is_asked_about(preview):
    assert preview("time (CET),kWh\n2024-01-14 12:00,1\n").times == ["2024-01-14T11:00:00Z"]
    for top in ("time (CET),kWh", "Time zone,Mars\ntime,kWh", "time (IST),kWh"):
        assert "--timezone" in preview(f"{top}\n2024-07-14 12:00,1\n").refusal
    shared = "time,kWh\n2024-01-14 12:00 CST,1\n"
    assert "CST could be several zones" in preview(shared).refusal
    assert preview(shared, "--timezone Asia/Shanghai").times == ["2024-01-14T04:00:00Z"]
    stamped = "Exported at 09:41 UTC\ntime,kWh\n2024-07-14 12:00,1\n"
    assert preview(stamped).times == ["2024-07-14T12:00:00"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("form", ["PT{minutes}M", "{minutes}", "{seconds}", "{minutes} min"])
def test_a_column_of_lengths_tells_a_longer_interval_from_a_gap(preview, form, order):
    times = edges(DAYS["winter"], 30)
    del times[9]

    def cells(start, end):
        minutes = (end - start) // MINUTE
        return f"{local(end)};{form.format(minutes=minutes, seconds=60 * minutes)}"

    text, right = table("End;Duration;kWh", times, cells, order)
    assert readings(preview(text, IN_BERLIN)) == right


@pytest.mark.parametrize(
    ("header", "first"),
    [
        ("Times are Eastern Standard Time\ntime,kwh", None),
        ("time (Australian Eastern Standard Time),kwh", "14:00"),
        ("Greenwich Mean Time,kwh", "00:00"),
        ("Heure TU,kwh", "00:00"),
        ("Alle Zeiten in Winterzeit\nZeit,kWh", None),
        ("time (Central European Standard Time),kwh", None),
        ("time (NEM time),kwh", None),
    ],
)
def test_a_zone_in_words_is_heeded_or_asked_about(preview, header, first):
    outcome = preview(hourly(3, 1, 2, header=header).replace("Z,", ","))
    if first:
        assert outcome.times[0].endswith(f"T{first}:00Z")
    else:
        assert "--timezone" in outcome.refusal


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Time;kWh", lambda start, _: local(start, "%a %d/%m/%Y %H:%M")),
        ("Date;Time;kWh", lambda start, _: local(start, "%A, %B %d, %Y;%I:%M %p")),
        ("Zeit;kWh", lambda start, _: local(start, "Mi., %d.%m.%Y %H:%M")),
        ("Time;kWh", lambda start, _: local(start, "%F %I:%M %p").lower().replace("m", ".m.")),
        ("Date;Time;kWh", lambda start, _: local(start, "%Y%m%d;%H%M")),
        (
            "Date;End;kWh",
            lambda start, end: f"{local(start, '%F')};{int(local(end, '%H%M')) or 2400}",
        ),
        ("Period;kWh", lambda start, end: f"{local(start)}\xa0to {local(end)}"),
        ("INTERVALENDDTTM;kWh", lambda _, end: local(end)),
    ],
)
def test_weekdays_and_clocks_without_a_colon_need_no_option(preview, header, cells):
    text, right = table(header, edges(DAYS["winter"], 30), cells)
    assert readings(preview(text, IN_BERLIN)) == right


def closing_its_day(_, end):
    return local(end - MINUTE, "%F ") + local(end, "%H:%M")


def homes(header="device;time;kWh", **homes):
    """A fleet's file from each home's edges and its way to write a time."""
    tables = (
        table("", times, lambda *span, home=home, cells=cells: f"{home};{cells(*span)}")[0][1:]
        for home, (times, cells) in homes.items()
    )
    return f"{header}\n{''.join(tables)}"


def by_start(start, _):
    return local(start)


def by_end(_, end):
    return local(end)


@pytest.mark.parametrize(
    ("usual", "odd", "cells"),
    [
        (HALF_HOURS, HALF_HOURS, by_end),
        (HALF_HOURS, HALF_HOURS, closing_its_day),
        (HALF_HOURS, HALF_HOURS, lambda *span: closing_its_day(*span).replace("00:00", "24:00")),
        (HALF_HOURS, HALF_HOURS, lambda _, end: local(end - MINUTE)),
        (HALF_HOURS[20:31], HALF_HOURS[20:31], by_end),
        (HALF_HOURS, HALF_HOURS[17:], by_end),
        (HALF_HOURS, HALF_HOURS[::2], by_end),
        (HALF_HOURS, edges("2024-01-20", 30), by_end),
        (edges("2024-01-20", 1440, 5), edges("2024-01-20", 1440, 5), by_end),
    ],
)
@pytest.mark.parametrize("header", ["device;time;kWh", "device;start;kWh"])
def test_one_device_of_ends_among_starts_is_refused(preview, usual, odd, cells, header):
    text = homes(header, a=(usual, by_start), b=(usual, by_start), odd=(odd, cells))
    for stamp in ("", "--stamp start", "--stamp end"):
        refusal = preview(text, f"{IN_BERLIN} {stamp}").refusal
        assert refusal.startswith(f"line {2 * len(usual)}: this device's times run one interval")
    alone = preview(text, f"{IN_BERLIN} --where device=odd --stamp end")
    assert readings(alone) == table("", odd, by_end)[1]


def test_starts_and_ends_are_told_apart_in_any_order_and_number(preview):
    header, *rows = homes(a=(HALF_HOURS, by_start), b=(HALF_HOURS, by_end)).splitlines(
        keepends=True
    )
    random.Random(0).shuffle(rows)
    text = header + "".join(rows)
    assert len(preview(text, pasted(preview(text).refusal, "--where 'device=")).rows) == 192
    mostly_ends = homes(a=(HALF_HOURS, by_start), b=(HALF_HOURS, by_end), c=(HALF_HOURS, by_end))
    assert "ends do beside starts" in preview(mostly_ends, "--stamp end").refusal


def test_a_column_that_marks_starts_and_ends_is_heeded(preview):
    marked = {
        "a": (HALF_HOURS, lambda time, _: f"{local(time)};start"),
        "b": (HALF_HOURS[5:20], lambda _, time: f"{local(time)};end"),
    }
    text = homes("device;time;marks;kWh", **marked)
    assert preview(text).refusal.startswith("'marks' marks some times as starts and some as ends")
    alone = preview(text, f"{IN_BERLIN} --where marks=end --stamp end")
    assert readings(alone) == table("", HALF_HOURS[5:20], by_end)[1]


@pytest.mark.parametrize(
    "kept", [slice(1, None), slice(-1), slice(1, -1), slice(2), slice(-2, None)]
)
@pytest.mark.parametrize("others", ["a", "ab"])
def test_a_device_that_only_lacks_some_rows_is_read(preview, others, kept):
    text = homes(**dict.fromkeys(others, (HALF_HOURS, by_start)), odd=(HALF_HOURS[kept], by_start))
    right = table("", HALF_HOURS[kept], by_start)[1]
    assert readings(preview(text, IN_BERLIN))[-len(right) :] == right


@pytest.mark.parametrize(("minutes", "joins_at"), [(30, 0), (1440, 0), (1440, 3)])
def test_a_device_that_has_sent_one_more_reading_is_read(preview, minutes, joins_at):
    times = edges("2024-01-10", minutes, days=9)
    usual = times[: -1440 // minutes]
    ahead = times[joins_at : len(usual) + 1]
    text = homes(**dict.fromkeys("abc", (usual, by_start)), odd=(ahead, by_start))
    right = table("", ahead, by_start)[1]
    assert readings(preview(text, IN_BERLIN))[-len(right) :] == right


def test_devices_that_are_polled_a_second_apart_are_read(preview):
    def polled(seconds):
        return lambda time, _: f"{local(time)}:0{seconds + (time.hour == 5)}"

    text = homes(a=(HALF_HOURS, polled(0)), b=(HALF_HOURS, polled(1)))
    assert preview(text).values == 2 * use(96)


@pytest.mark.parametrize("cells", [("Mile End", "West End"), ("desde 22h", "hasta 22h")])
def test_a_place_or_a_tariff_marks_no_starts_or_ends(preview, cells):
    text, right = table(
        "time;kind;kWh", HALF_HOURS, lambda time, _: f"{local(time)};{cells[time.hour % 2]}"
    )
    assert readings(preview(text, IN_BERLIN)) == right


def test_a_column_that_only_seems_to_mark_starts_and_ends_can_be_vouched_for(preview):
    versions = "Inicial", "Final"
    text, right = table(
        "time;version;kWh", HALF_HOURS, lambda time, _: f"{local(time)};{versions[time.day % 2]}"
    )
    keep_all = pasted(preview(text).refusal, "--where 'version")
    assert readings(preview(text, f"{IN_BERLIN} --stamp start {keep_all}")) == right


def test_devices_that_come_and_go_are_not_taken_for_ends(preview):
    draw = random.Random(0)
    spans = [(0, 97), (0, 97), (1, 97), (0, 96), (0, 50)] * 100
    spans += [(draw.randrange(40), draw.randrange(50, 96)) for _ in range(200)]
    fleet = {f"h{at}": (HALF_HOURS[slice(*span)], by_start) for at, span in enumerate(spans)}
    assert len(preview(homes(**fleet)).rows) == sum(stop - first - 1 for first, stop in spans)
