"""Real exports, against readings worked out here with the standard library alone."""

import csv
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import pytest
from python_calamine import CalamineWorkbook


def rows_of(path, separator=","):
    if path.suffix == ".xlsx":
        return (
            CalamineWorkbook.from_path(path)
            .get_sheet_by_index(0, load_merged_cells=False)
            .to_python()
        )
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def unbroken(first, minutes, values, device=""):
    """Readings that follow one another in real time, whatever the clocks did."""
    start = datetime.fromisoformat(first)
    return {
        (device, start + place * timedelta(minutes=minutes)): float(str(value).replace(",", "."))
        for place, value in enumerate(values)
        if value not in ("", "?")
    }


def london(path):
    return {
        (device, datetime.fromisoformat(time[:19] + "Z")): float(value)
        for device, time, value in rows_of(path)[1:]
    }


def uci(path):
    return unbroken("2010-07-15T07:49+02:00", 1, [row[2] for row in rows_of(path, ";")[1:]])


def pge(path):
    values = []
    for _, day, clock, _, value, *_ in rows_of(path)[7:]:
        # One row stands for the two hours that began at 01:00, and could be either or both.
        values += ["", ""] if (day, clock) == ("2024-11-03", "01:00") else [value]
    return unbroken("2023-12-19T00:00-08:00", 60, values)


def enel(path):
    values = [value for row in rows_of(path, ";")[1:] for value in row[1:97]]
    return unbroken("2024-09-01T00:00+02:00", 15, values)


def with_passes_apart(values, first):
    """The eight quarters from `first` are sorted by the clock, so the two passes alternate."""
    hours = values[first : first + 8]
    return values[:first] + hours[::2] + hours[1::2] + values[first + 8 :]


def fluvius(path):
    offtake = [row for row in rows_of(path, ";")[1:] if row[7].startswith("Afname")]
    repeat = [row[:2] for row in offtake].index(["31-10-2021", "02:00:00"])
    values = with_passes_apart([row[8] for row in offtake], repeat)
    return unbroken("2021-10-12T00:00+02:00", 15, values)


def homewizard(path):
    totals = [Decimal(row[1]) + Decimal(row[2]) for row in rows_of(path)[1:]]
    return unbroken("2022-09-01T00:00+02:00", 15, [end - start for start, end in pairwise(totals)])


def dsmr(path):
    return {
        ("", datetime.fromisoformat(time)): float(Decimal(low) + Decimal(normal))
        for time, low, normal, *_ in rows_of(path)[1:]
    }


def eredes(path):
    rows = rows_of(path)[8:]
    repeat = [row[1:3] for row in rows].index(["2024/10/27", "01:00"])
    values = with_passes_apart([Decimal(str(row[3])) / 4 for row in rows], repeat)
    return unbroken("2024-09-13T00:00+01:00", 15, values)


def zonneplan(path):
    return unbroken("2023-12-31T00:00+01:00", 60, [row[3] for row in rows_of(path)[1:-2]])


EXPORTS = {
    "london_three_homes.csv": (london, 30, "--timezone UTC"),
    "uci_household_question_marks.txt": (
        uci,
        1,
        "--value Global_active_power --timezone Europe/Paris",
    ),
    "pge_green_button.csv": (
        pge,
        60,
        "--timezone America/Los_Angeles",
    ),
    "enel_wide_decimal_comma.csv": (enel, 15, "--timezone Europe/Rome"),
    "fluvius_nl_quarter_hours.csv": (
        fluvius,
        15,
        "--where 'Register=Afname*' --timezone Europe/Brussels --device-name home",
    ),
    "homewizard_cumulative.csv": (
        homewizard,
        15,
        "--value 'Import T1 kWh' --value 'Import T2 kWh' --cumulative --timezone Europe/Amsterdam",
    ),
    "dsmr_reader_hourly.csv": (dsmr, 60, "--value 2 --value 3"),
    "eredes_pt.xlsx": (
        eredes,
        15,
        "--value 4 --stamp end --multiply 0.25 --timezone Europe/Lisbon",
    ),
    "zonneplan_nl.xlsx": (
        zonneplan,
        60,
        "--value ElectricityConsumptionUsageKwh --timezone Europe/Amsterdam",
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_right_readings_in_the_right_slots(
    name, real_data, preview, send, server, reports
):
    path = real_data / "exports" / name
    derive, minutes, options = EXPORTS[name]
    expected = derive(path)

    shown = preview(path, options)
    assert len(shown.rows) == len(expected)
    assert {
        (device.removeprefix("home"), datetime.fromisoformat(time)): value
        for device, time, value in shown.rows
    } == expected
    assert preview(shown.output).output == shown.output

    stream = server.create_stream(interval_seconds=60 * minutes)
    sent = send(path, stream, options)
    assert sent.code == 0, sent.notes
    assert sorted(index for _, index in reports(stream)) == sorted(
        time.timestamp() / (60 * minutes) for _, time in expected
    )


@pytest.mark.parametrize(
    ("name", "options", "remedy"),
    [
        ("london_three_homes.csv", "--timezone Europe/London", "--timezone UTC"),
        ("homewizard_cumulative.csv", "--value 2", "--cumulative"),
        ("eredes_pt.xlsx", "--value 4 --timezone Europe/Lisbon", "--stamp end"),
        (
            "fluvius_nl_quarter_hours.csv",
            "--time 1,2 --value 9 --timezone CET",
            "--where 'Register=Afname*'",
        ),
    ],
)
def test_an_option_forgotten_or_wrong_is_caught(real_data, preview, name, options, remedy):
    assert remedy in preview(real_data / "exports" / name, options).refusal
