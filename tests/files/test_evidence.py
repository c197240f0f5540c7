"""What a file shows about its values is heeded, and doubt is asked about."""

import random
from datetime import UTC, datetime, timedelta
from itertools import accumulate

import pytest

from tests.support.meter_files import (
    DAYS,
    HALF_HOURS,
    IN_BERLIN,
    edges,
    hourly,
    local,
    pasted,
    readings,
    table,
    use,
)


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
