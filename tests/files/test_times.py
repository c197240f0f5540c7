"""Each reading gets the instant at which its interval starts."""

import pytest

BRUSSELS = "--timezone Europe/Brussels"


def stamped(*times, header="time,kwh"):
    """The readings alternate in size, so that they never look like a register."""
    rows = (
        f'"{time}",{place + 1 if place < 9 else place % 2}\n' for place, time in enumerate(times)
    )
    return f"{header}\n{''.join(rows)}"


def on(day, *clocks):
    return stamped(*(f"{day} {clock}" for clock in clocks))


def by_clock(outcome):
    return [(when[11:16], value) for _, when, value in outcome.rows]


@pytest.mark.parametrize(
    "written",
    [
        "2024-01-31T18:30:00Z",
        "2024-01-31T13:30:00-05:00",
        "2024-01-31 19:30:00.0000000",
        "2024/01/31 19:30",
        "31/01/2024 19:30",
        "31.01.2024, 19:30:00",
        "1/31/2024 7:30 PM",
        "31 Jan 2024 18:30 UTC",
        "31-JAN-2024 19:30 GMT+01:00",
        "January 31, 2024 07:30:00 pm",
        "31.1.2024 19.30",
        "202401311930",
        "31 Jan 2024 19:30 - 31 Jan 2024 20:00",
        "2024-01-31 13:30:00 -05:00",
        "2024-01-31 13:30 UTC-05:00",
        "2024-01-31T13:30-05:00/2024-01-31T14:00-05:00",
        "1706725800",
        "1706725800000",
    ],
)
def test_a_time_is_read_in_its_usual_forms(preview, written):
    assert preview(stamped(written), BRUSSELS).times == ["2024-01-31T18:30:00Z"]


@pytest.mark.parametrize(
    "written",
    [
        "2024-02-30 00:00",
        "2024-01-31 24:30",
        "2024-01-31 13:00 PM",
        "2024-01-31 9:00 soon",
        "45322",
    ],
)
def test_a_time_that_is_none_is_refused(preview, written):
    assert preview(stamped("2024-01-01 00:00", written)).refusal.startswith("line 3: the time")


def test_a_date_and_a_time_of_day_are_joined(preview):
    text = "Time,Date,kwh\n12:00 AM,2024-01-31,1\n9:30,2024-01-31,2\n"
    for options in ("", "--time date --time time", "--time Time,Date"):
        assert preview(text, options).times == ["2024-01-31T00:00:00", "2024-01-31T09:30:00"]


def test_a_date_s_own_midnight_yields_to_the_time_of_day(preview):
    text = "Date,Time,kwh\n2024-01-31 00:00:00,09:30,1\n"
    assert preview(text).times == ["2024-01-31T09:30:00"]


def test_a_day_s_total_without_a_time_of_day_is_no_reading_at_midnight(preview):
    text = "Date,Time,kwh\n2024-01-30,09:00,1\n2024-01-30,,9\n2024-01-31,09:00,1\n"
    assert preview(text).refusal.startswith("line 3: this row has a value but no time")


def test_day_and_month_are_settled_by_any_line_or_by_an_option(preview):
    doubtful = stamped("01/01/2024", "01/02/2024")
    assert preview(doubtful).refusal == (
        "line 3: the dates can be read in more than one order; give --day-first or --month-first"
    )
    assert preview(doubtful, "--day-first").times[1] == "2024-02-01T00:00:00"
    assert preview(doubtful, "--month-first").times[1] == "2024-01-02T00:00:00"
    assert preview(stamped("01/02/2024", "13/02/2024")).times[0] == "2024-02-01T00:00:00"
    assert preview(stamped("13/02/2024", "02/14/2024")).refusal.startswith("line 3")
    assert preview(stamped("13/02/2024"), "--month-first").refusal.startswith("line 2")


def test_a_year_of_two_digits_is_not_guessed(preview):
    assert "--day-first or --year-first" in preview(stamped("15/07/10")).refusal
    assert preview(stamped("15/07/10"), "--day-first").times == ["2010-07-15T00:00:00"]
    assert preview(stamped("15/07/10"), "--year-first").times == ["2015-07-10T00:00:00"]


def test_times_in_no_zone_are_not_passed_off_as_utc(preview):
    outcome = preview(stamped("2024-07-01 12:00"))
    assert outcome.times == ["2024-07-01T12:00:00"]
    assert "--timezone" in outcome.notes
    assert "line 3" in preview(stamped("2024-07-01T12:00Z", "2024-07-01 13:00")).refusal


def test_a_zone_in_the_header_is_heeded(preview):
    assert (
        preview(stamped("2024-07-01 12:00", header="time_utc,kwh")).times[0].endswith("12:00:00Z")
    )


@pytest.mark.parametrize(
    ("clocks", "values"),
    [
        (["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"], [1, 2, 3, 4, 5, 6]),
        (["01:30", "02:00", "02:00", "02:30", "02:30", "03:00"], [1, 2, 4, 3, 5, 6]),
        (["03:00", "02:30", "02:00", "02:30", "02:00", "01:30"], [6, 5, 4, 3, 2, 1]),
    ],
    ids=["as it happened", "sorted by the clock", "newest first"],
)
def test_the_file_s_order_tells_the_passes_of_the_repeated_hour_apart(preview, clocks, values):
    outcome = preview(on("2024-10-27", *clocks), BRUSSELS)
    in_utc = ["23:30", "00:00", "00:30", "01:00", "01:30", "02:00"]
    assert by_clock(outcome) == list(zip(in_utc, values, strict=True))
    assert "--timezone" in preview(on("2024-10-27", *clocks)).refusal


def test_each_device_has_its_own_repeated_hour(preview):
    text = "device,time,kwh\n" + "".join(
        f"{device},2024-10-27 02:00,{value}\n" for value, device in enumerate("abab")
    )
    assert preview(text, BRUSSELS).values == [0, 2, 1, 3]


def test_a_lone_time_in_the_repeated_hour_is_left_out_until_it_is_placed(preview):
    text = on("2024-10-27", "01:00", "02:00", "03:00")
    outcome = preview(text, BRUSSELS)
    assert by_clock(outcome) == [("23:00", 1), ("02:00", 3)]
    assert "line 3: left out" in outcome.notes
    assert ("00:00", 2) in by_clock(preview(text, f"{BRUSSELS} --repeated-hour first"))
    assert ("01:00", 2) in by_clock(preview(text, f"{BRUSSELS} --repeated-hour second"))


def test_a_skipped_time_stands_for_the_next_hour_only_if_that_is_absent(preview):
    late = preview(on("2024-03-31", "01:00", "02:00", "04:00"), BRUSSELS)
    assert by_clock(late) == [("00:00", 1), ("01:00", 2), ("02:00", 3)]
    assert "line 3: clocks in Europe/Brussels skipped" in late.notes
    full = on("2024-03-31", "01:00", "02:00", "03:00")
    assert "another zone" in preview(full, BRUSSELS).refusal
    assert preview(full, f"{BRUSSELS} --drop-skipped-hour").values == [1, 3]
    assert preview(full.replace(",2\n", ",\n"), BRUSSELS).values == [1, 3]


@pytest.mark.parametrize(
    "text",
    [
        stamped("2024-01-01 08:00", "2024-01-01 16:00", "2024-01-02 00:00"),
        on("2024-01-01", "08:00", "16:00", "00:00"),
        "day,08:00,16:00,00:00\n2024-01-01,1,2,3\n",
    ],
)
def test_times_that_look_like_ends_of_intervals_need_an_option(preview, text):
    assert "--stamp end" in preview(text).refusal
    assert preview(text, "--stamp end").rows == [
        ("", f"2024-01-01T{hour:02}:00:00", value) for hour, value in ((0, 1), (8, 2), (16, 3))
    ]


def test_a_lone_end_needs_an_interval(preview):
    text = stamped("2024-01-01 09:00", header="Interval end,kwh")
    assert "--interval" in preview(text).refusal
    assert by_clock(preview(text, "--interval 15m")) == [("08:45", 1)]
    assert by_clock(preview(text, "--stamp start")) == [("09:00", 1)]


def test_ends_are_moved_back_in_real_time_across_a_clock_change(preview):
    outcome = preview(on("2024-03-31", "01:30", "03:00", "03:30"), f"{BRUSSELS} --stamp end")
    assert by_clock(outcome) == [("00:00", 1), ("00:30", 2), ("01:00", 3)]


@pytest.mark.parametrize(
    "text",
    [
        "day;00:00-01:00;01:00-02:00;02:00-03:00\n2024-01-01;1;2;3;\n",
        "day;00:00-01:00;01:00-02:00\n2024-01-01;1;2\n",
        "day,hour,kwh\n2024-01-01,00:00 - 01:00,1\n2024-01-01,01:00 - 02:00,2\n",
        "day;hour;kwh\n2024-01-01;00-01;1\n2024-01-01;01-02;2\n",
        on("2024-01-01", "00:00-01:00", "01:00-02:00"),
        on("2024-01-01", "00:00-01:00", "01:00-02:00", "02:00-03:00"),
    ],
)
def test_a_span_of_hours_is_not_taken_for_an_offset(preview, text):
    assert by_clock(preview(text))[:2] == [("00:00", 1), ("01:00", 2)]


def test_a_window_keeps_the_readings_that_start_in_it(preview):
    text, window = on("2024-01-01", "01:00", "02:00", "03:00"), "--from 2024-01-01T01:00"
    window += " --to 2024-01-01T03:00"
    assert preview(text, window).values == [1, 2]
    assert preview(text, f"{window} --stamp end").values == [2, 3]


def test_a_bare_column_can_be_given_a_clock(preview):
    outcome = preview("1\n2\n", f"--start 2024-03-31T01:30 --interval 30m {BRUSSELS}")
    assert outcome.times == ["2024-03-31T00:30:00Z", "2024-03-31T01:00:00Z"]
    assert "--interval" in preview("1\n2\n", "--start 2024-03-31T01:30Z").refusal


def register(*values):
    rows = (f"2024-01-01T{hour:02}:00Z,{value}\n" for hour, value in enumerate(values) if value)
    return f"time,total\n{''.join(rows)}"


def test_a_register_s_rise_belongs_to_the_interval_before_it(preview):
    outcome = preview(register(8350.274, 8350.385, 8350.705), "--cumulative")
    assert by_clock(outcome) == [("00:00", 0.111), ("01:00", 0.32)]


def test_use_across_a_gap_in_a_register_is_put_in_no_slot(preview):
    outcome = preview(register(10, 11, None, 15, 17, "?", 30, 33), "--cumulative")
    assert by_clock(outcome) == [("00:00", 1), ("03:00", 2), ("06:00", 3)]


def test_a_register_that_falls_needs_an_option(preview):
    reset, dropout = register(90, 91, 1, 3), register(90, 91, "0", 94, 96)
    assert preview(reset, "--cumulative").refusal.startswith("line 4: the register falls")
    assert preview(reset, "--cumulative --resets").values == [1, 2]
    assert preview(dropout, "--cumulative --resets").values == [1, 2]
    assert preview(dropout, "--cumulative --missing 0").values == [1, 2]


def test_a_register_that_drops_out_for_long_does_not_come_back_as_use(preview):
    outcome = preview(register(90, 91, "0", "0", "0", 99, 101), "--cumulative --resets")
    assert by_clock(outcome) == [("00:00", 1), ("05:00", 2)]


def test_a_fall_is_seen_across_a_missing_reading(preview):
    assert "falls" in preview(register(90, 91, "?", "0", 99), "--cumulative").refusal


def test_one_register_s_reset_is_not_hidden_by_another_s_rise(preview):
    text = "time,a,b\n2024-01-01T00:00Z,2,10\n2024-01-01T01:00Z,1,20\n"
    assert "falls" in preview(text, "--value a --value b --cumulative").refusal


def test_registers_of_two_devices_are_not_subtracted_from_each_other(preview):
    text = "device,time,total\na,2024-01-01,1\na,2024-01-02,3\nb,2024-01-03,50\nb,2024-01-04,51\n"
    assert preview(text, "--cumulative").values == [2, 1]


def test_a_register_is_not_sent_as_readings_by_oversight(preview):
    totals = register(*(500 + hour * hour for hour in range(12)))
    assert "--cumulative" in preview(totals).refusal
    assert preview(totals, "--no-cumulative").values[-1] == 621


def test_plain_numbers_are_not_taken_for_times(preview):
    text = "time,value\n0,0.5\n900,0.7\n"
    assert "--start 0" in preview(text).refusal
    assert preview(text, "--start 0").rows == [("", "0", 0.5), ("", "1", 0.7)]
