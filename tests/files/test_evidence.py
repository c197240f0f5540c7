"""What a file shows about itself is heeded, and doubt is asked about.

Files are written from known instants with the standard library, so the right answer is known.
"""

import random
import shlex
from datetime import UTC, datetime, timedelta
from itertools import accumulate, pairwise
from zoneinfo import ZoneInfo

import pytest

BERLIN = ZoneInfo("Europe/Berlin")
IN_BERLIN = "--timezone Europe/Berlin"
DAYS = {"winter": "2024-02-14", "spring": "2024-03-31", "autumn": "2024-10-27"}
MINUTE = timedelta(minutes=1)


def use(count, seed=0):
    draw = random.Random(seed)
    return [round(draw.uniform(0.05, 0.95), 3) for _ in range(count)]


def edges(day, minutes, days=1):
    """The edges of the intervals of whole days in Berlin, in UTC."""
    opens = datetime.fromisoformat(day).replace(tzinfo=BERLIN)
    first, last = opens.astimezone(UTC), (opens + timedelta(days)).astimezone(UTC)
    return [first + at * minutes * MINUTE for at in range((last - first) // (minutes * MINUTE) + 1)]


def local(time, form="%Y-%m-%d %H:%M"):
    return time.astimezone(BERLIN).strftime(form)


def table(header, times, cells, order=1):
    """A file with `cells(start, end)` and a reading for each interval, and the right readings."""
    rows = list(zip(pairwise(times), use(len(times) - 1), strict=True))
    lines = [f"{cells(*span)};{value}\n" for span, value in rows]
    right = [(f"{start:%Y-%m-%dT%H:%M:%SZ}", value) for (start, _), value in rows]
    return f"{header}\n{''.join(lines[::order])}", right


def readings(outcome):
    return [(when, value) for _, when, value in outcome.rows]


def hourly(*cells, header="time,kwh", minutes=60):
    first = datetime(2024, 7, 14, tzinfo=UTC)
    rows = (f"{first + at * minutes * MINUTE:%FT%RZ},{cell}\n" for at, cell in enumerate(cells))
    return f"{header}\n{''.join(rows)}"


def pasted(refusal, option):
    arguments = shlex.split(refusal[refusal.index(option) :])
    return shlex.join([arguments[0], arguments[1].rstrip(",")])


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


def totals(count, first=4000):
    return [round(total, 3) for total in accumulate(use(count - 1), initial=first)]


REGISTERS = {
    "short": totals(4),
    "from zero": totals(12, 0),
    "with dropouts": [0 if at in (0, 5, 6) else each for at, each in enumerate(totals(12))],
    "with a false value": [12 if at == 3 else each for at, each in enumerate(totals(7))],
    "with a stale value": [4000, 4000.4, 4000.9, 4000.4, 4001.8, 4002],
    "restarting daily": totals(24, 0) * 3,
    "of a solar panel's day": ([0] * 8 + totals(9, 0.2) + [totals(9, 0.2)[-1]] * 7) * 2,
    "at equal steps": [4000 + step / 2 for step in range(6)],
    "mostly at rest": [812] * 20 + [813] * 20 + [815] * 20,
}


@pytest.mark.parametrize("kind", REGISTERS)
def test_a_register_is_not_taken_for_use(preview, kind):
    text = hourly(*REGISTERS[kind])
    assert "--cumulative" in preview(text).refusal
    assert max(preview(text, "--cumulative --resets").values) <= 2


def test_a_register_s_name_counts_where_its_values_are_too_few(preview):
    assert "--cumulative" in preview(hourly(12.5, 13.9, header="Zeit,Zählerstand")).refusal
    assert preview(hourly(*use(9), header="time,Total kWh")).values == use(9)


def test_ordinary_use_is_not_asked_about(preview):
    solar = [0] * 6 + [0.1, 0.5, 1.2, 2, 2.6, 3, 2.9, 2.4, 1.7, 0.9, 0.3, 0.1] + [0] * 6
    for values in (solar * 2, [0, 0, 5, 0, 9, 0, 0, 2], range(12), [0.1, 0.2, 0.4], [3] * 9):
        assert preview(hourly(*values)).values == list(values)
    assert all(preview(hourly(*use(12, seed))).code == 0 for seed in range(30))


def test_a_register_read_unevenly_is_sent_in_the_stream_s_slots(preview, send, server, reports):
    draw, first = random.Random(0), datetime(2024, 2, 14, tzinfo=UTC)
    seconds = list(accumulate((draw.randint(20, 90) for _ in range(220)), initial=-10))
    text = "time,kwh\n" + "".join(
        f"{first + timedelta(seconds=each)},{500 + each / 3600:.6f}\n" for each in seconds
    )
    assert "--interval" in preview(text, "--cumulative").refusal
    assert preview(text, "--cumulative --interval 1h").values == pytest.approx([1] * 3, abs=1e-4)
    stream = server.create_stream(interval_seconds=1800)
    send(text, stream, "--cumulative")
    assert len(reports(stream)) == 6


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


@pytest.mark.parametrize(
    ("header", "cell", "option"),
    [
        ("time,energyWh", "", "--multiply 0.001"),
        ("time,Leistung [kW]", "", "--multiply 0.5"),
        ("time,Watts", "", "--multiply 0.0005"),
        ("Einheit: Wh\ntime,Wert", "", "--multiply 0.001"),
        ("Puissance atteinte en W\ntime,Valeur", "", "--multiply 0.0005"),
        ("time,value,uom", ",MWh", "--multiply 1000"),
        ("time,value,Read Type", ",Active Import Interval (kW)", "--multiply 0.5"),
        ("time,Gas (m³)", "", "--multiply"),
    ],
)
def test_a_stated_unit_is_held_against_the_stream_s(send, server, header, cell, option):
    stream = server.create_stream(interval_seconds=1800, unit="kWh")
    text = hourly(f"0.5{cell}", f"0.2{cell}", header=header, minutes=30)
    assert send(text, stream).refusal.endswith(option)


def test_other_words_are_not_taken_for_units(send, server):
    stream = server.create_stream(interval_seconds=3600, unit="kWh")
    assert send(hourly(0.5, 0.2, header="Address,12 W Main St VA\ntime,use"), stream).code == 0


def test_units_that_differ_between_rows_or_columns_are_refused(preview):
    text = hourly("0.5,kWh", "200,Wh", header="time,value,unit")
    assert preview(text, pasted(preview(text).refusal, "--where")).values == [0.5]
    both = hourly("1,2", header="time,a (kWh),b (Wh)")
    assert "different units" in preview(both, "--value 2 --value 3").refusal


@pytest.mark.parametrize("values", [(187, 632, 114), (0, 0, 0, 187, 632, 114)])
def test_a_file_that_would_be_nearly_all_clipped_spends_nothing(send, server, reports, values):
    stream, text = server.create_stream(interval_seconds=3600), hourly(*values, header="time,use")
    refusal = send(text, stream).refusal
    assert "--multiply" in refusal
    assert "187" not in refusal
    assert not reports(stream)
    assert "Clipped: 3 " in send(text, stream, "--allow-clipping").output


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Status", "gültig", "ungültig"),
        ("Qualité", "Estimée", "Non valide"),
        ("quality", "no error", "Missing"),
        ("isValid", "true", "false"),
        ("valid", "1", "0"),
        ("error", "0", "1"),
        ("Remark", "", "no data"),
    ],
)
def test_a_row_flagged_invalid_is_missing(preview, name, good, bad):
    text = hourly(f"0.5,{good}", f"0.7,{bad}", f"0,{good}", header=f"time,kwh,{name}")
    assert preview(text).values == [0.5, 0]
    assert preview(text, f"--where {name}=*").values == [0.5, 0.7, 0]


def test_an_unknown_flag_on_nothing_but_zeros_is_asked_about(preview):
    text = hourly("0.5,W", "0,F", "0,W", "0.3,E", header="time,kwh,Status")
    assert preview(text, pasted(preview(text).refusal, "--where")).values == [0.5, 0, 0.3]


@pytest.mark.parametrize(("name", "codes"), [("tariff_id", "T1 T2"), ("CHANNEL_ID", "1 2")])
def test_a_column_of_codes_is_not_taken_for_devices(preview, name, codes):
    text = f"time,{name},kwh\n" + "".join(f"2024-01-01,{code},0.5\n" for code in codes.split())
    assert len(preview(text, pasted(preview(text).refusal, "--device")).rows) == 2


def test_tariffs_filled_in_turn_are_summed_but_not_with_exports(preview):
    cells = "0.5,", "0.2,", ",0.7", ",", ",0.1", "0.1,0.2"
    assert preview(hourly(*cells, header="time,HT kWh,NT kWh")).values == [0.5, 0.2, 0.7, 0.1, 0.3]
    assert "--value" in preview(hourly(*cells, header="time,Import T1,Export T1")).refusal


def test_serial_numbers_and_costs_are_not_taken_for_readings(preview):
    cells = "1,6430000001,0.5,9", "2,6430000001,0.2,4"
    assert preview(hourly(*cells, header="time,Nr,Tunnus,kWh,Cost")).values == [0.5, 0.2]


@pytest.mark.parametrize(
    "text",
    [
        hourly(0.5, 0.2).replace("0.5\n", "0.5\nTotal 14 July,0.5\n"),
        hourly("use,0.5", "use,0.2", "Total,0.7", header="time,type,kwh"),
    ],
)
def test_a_total_among_the_rows_is_named_with_the_option_that_drops_it(preview, text):
    refusal = preview(text).refusal
    assert "total" in refusal
    assert preview(text, pasted(refusal, "--where")).values == [0.5, 0.2]


def fleet(**values_of):
    rows = (
        f"{device},{1_720_915_200 + 3600 * at},{value}\n"
        for device, values in values_of.items()
        for at, value in enumerate(values)
    )
    return f"device,time,value\n{''.join(rows)}"


@pytest.mark.parametrize(("homes", "hours"), [(1, 5), (30, 48), (3, 40_000)])
def test_one_register_in_a_fleet_is_asked_about(preview, homes, hours):
    others = {f"home{at}": use(hours, at) for at in range(homes)}
    text = fleet(**others, odd=[round(500 + total, 3) for total in accumulate(use(hours))])
    assert preview(text).refusal.startswith(f"line {homes * hours + 2}: from here the readings")
    assert preview(text, "--where device=odd --cumulative").values == use(hours)[1:]


def test_chance_makes_no_register_of_one_device_among_many(preview):
    assert len(preview(fleet(**{f"h{at}": use(6, at) for at in range(5000)})).rows) == 30_000


def test_use_is_not_taken_for_a_register_that_keeps_restarting(preview):
    text = fleet(register=accumulate(range(100, 148)), home=use(48))
    refusal = preview(text, "--cumulative --resets").refusal
    assert refusal.startswith("line 50: from here the values fall too often")


def test_a_register_that_counts_down_from_zero_is_asked_about(preview):
    assert "register" in preview(hourly(*(-900 - each for each in accumulate(use(24))))).refusal


@pytest.mark.parametrize("filler", [-9999, 9999.9, 65535, 4294967295])
def test_a_logger_s_filler_is_missing(preview, filler):
    outcome = preview(hourly(0.5, filler, 0.25, 0.75))
    assert outcome.values == [0.5, 0.25, 0.75]
    assert "line 3: missing" in outcome.notes


def test_nines_among_their_like_are_a_reading(preview):
    assert preview(hourly(450, 999, 120)).values == [450, 999, 120]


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


HALF_HOURS = edges(DAYS["winter"], 30, days=2)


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


@pytest.mark.parametrize("kept", [slice(1, 48), slice(1, 30), slice(20, 23), slice(0)])
@pytest.mark.parametrize("options", ["", "--stamp start", "--stamp end"])
def test_a_date_alone_that_holds_the_day_s_total_is_no_reading(preview, kept, options):
    rows = [f"2024-02-14 {at // 2}:{at % 2 * 3}0,{value}\n" for at, value in enumerate(use(48))]
    rows = [*rows[kept], "2024-02-15 09:00,0.5\n", "2024-02-15 09:30,0.25\n"]
    text = f"time,kwh\n2024-02-14,{sum(use(48)):.3f}\n{''.join(rows)}"
    refusal = preview(text, options).refusal
    assert refusal.startswith(
        "line 2: this row has a date alone, and seems to hold the day's total"
    )
    values = preview(text, f"--stamp start {pasted(refusal, '--where')}").values
    assert values == [*use(48)[kept], 0.5, 0.25]


def test_a_date_alone_is_a_midnight_unless_the_values_show_totals(preview):
    text, right = table("time;kWh", HALF_HOURS, lambda time, _: local(time).removesuffix(" 00:00"))
    assert readings(preview(text, IN_BERLIN)) == right
    short = "time,kwh\n2024-02-14,3\n2024-02-14 08:00,1\n2024-02-14 16:00,2\n"
    assert "total" in preview(short).refusal
    assert preview(short, "--where time=*").values == [3, 1, 2]


@pytest.mark.parametrize("form", ["%d.%m.%Y %H.%M", "%d/%m/%Y %Hh%M", "%Y%m%d%H%M", "%F %H"])
def test_a_large_midnight_written_without_a_colon_is_no_date_alone(preview, form):
    values = [3.5, *[0.01] * 23] * 2
    times = edges(DAYS["winter"], 60, days=2)
    rows = (f"{local(time, form)};{value}\n" for time, value in zip(times, values, strict=False))
    assert preview(f"time;kWh\n{''.join(rows)}").values == values


def test_one_device_s_totals_are_found_among_the_others_midnights(preview):
    text = "device,time,kwh\n" + "".join(
        f"{home},2024-02-{day}{clock},{value}\n"
        for home, first in (("a", 1), ("b", 0), ("c", 2), ("d", 1), ("odd", 3))
        for day in (14, 15, 16)
        for clock, value in (("", first), (" 08:00", 2), (" 16:00", 1))
    )
    assert preview(text).refusal.startswith("line 38: this row has a date alone")
