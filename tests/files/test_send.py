"""`hushwave send` to a real server."""

import os
import struct
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import pytest

from hushwave_client import Reporter
from hushwave_client.cli import send as send_module

HALF_HOURLY = {"origin": "2024-01-01T00:00:00Z", "interval_seconds": 1800}


def at_minutes(*minutes, value=0.5, header="time,kwh", zone="Z"):
    rows = (f"2024-01-01T{each // 60:02}:{each % 60:02}:00{zone},{value}\n" for each in minutes)
    return f"{header}\n{''.join(rows)}"


@pytest.fixture
def stream(server):
    return server.create_stream(**HALF_HOURLY)


@pytest.fixture
def slots(reports):
    return lambda stream: sorted(index for _, index in reports(stream))


@pytest.fixture
def privatized(monkeypatch):
    """The readings handed to the reporter, by slot: the reports cannot show them."""
    seen = {}
    record_many = Reporter.record_many

    def watched(reporter, readings, *, index, device):
        seen.update(zip(index.tolist(), readings.tolist(), strict=True))
        return record_many(reporter, readings, index=index, device=device)

    monkeypatch.setattr(Reporter, "record_many", watched)
    return seen


def test_a_plain_file_is_sent_and_summed_up(send, stream, reports):
    text = "device,time,value\n" + "".join(
        f"{device},2024-01-01T{clock}Z,{value}\n"
        for device, clock, value in [
            ("007", "00:00", 0.5),
            ("b", "00:00", 1),
            ("007", "00:30", ""),
            ("007", "01:00", 7),
        ]
    )
    assert send(text, stream).output.splitlines() == [
        f"Sent:    3 reports to {stream.name!r}, from 2 devices",
        "Skipped: 1 missing, 0 already spent",
        "Clipped: 1 of the file's readings, to the stream's range",
        "Spent:   α = 1 for a reading; 17,520 a year; "
        "2 so far by '007', which has the most readings here",
    ]
    assert set(reports(stream)) == {("007", 0), ("007", 2), ("b", 0)}


def test_each_device_s_readings_reach_its_own_slots(send, server, reports, monkeypatch):
    monkeypatch.setattr(send_module, "_ROWS_AT_ONCE", 250)
    stream = server.create_stream(alpha=10.0)
    rows = "".join(f"m{row % 5},{2 * (row % 5 == row // 5 % 5)}\n" for row in range(1000))
    assert send(f"device,value\n{rows}", stream).code == 0
    sent = reports(stream)
    top = stream.mechanism.z2.highest
    right = [z2 == top * (name == f"m{index % 5}") for (name, index), (_, z2) in sent.items()]
    assert len(right) == 1000
    assert sum(right) > 980  # at α = 10, about one answer in 800 is a lie


def test_sending_again_sends_only_what_is_new(send, stream, reports, server):
    send(at_minutes(0, 30), stream)
    first = reports(stream)
    again = send(at_minutes(0, 30, 60), stream)
    assert "Sent:    1 report " in again.output
    assert "2 already spent" in again.output
    assert first.items() < reports(stream).items()
    assert server.http.get(f"/v1/streams/{stream.name}").json()["repeats"] == 0


def test_an_interrupted_send_resumes(send, stream, slots, server, monkeypatch):
    record_many = Reporter.record_many

    def interrupted(reporter, readings, *, index, device):
        if index[0] == 2:
            raise KeyboardInterrupt
        return record_many(reporter, readings, index=index, device=device)

    text = at_minutes(0, 30, 60, 90, 120)
    with monkeypatch.context() as patch:
        patch.setattr(send_module, "_ROWS_AT_ONCE", 2)
        patch.setattr(Reporter, "record_many", interrupted)
        assert send(text, stream).code == 1
    assert "2 already spent" in send(text, stream).output
    assert slots(stream) == [0, 1, 2, 3, 4]
    assert server.http.get(f"/v1/streams/{stream.name}").json()["conflicts"] == 0


def test_a_fault_on_the_last_line_spends_nothing(send, stream, slots, monkeypatch):
    monkeypatch.setattr(send_module, "_ROWS_AT_ONCE", 1)
    text = at_minutes(0, 30, 60)
    assert send(text + "2024-01-01T01:00:00Z,9\n", stream).refusal.startswith("line 5")
    assert slots(stream) == []
    assert "0 already spent" in send(text, stream).output


def test_no_reading_reaches_the_disk_or_the_terminal(stream, server, tmp_path, slots):
    settings = {"HUSHWAVE_STATE": str(tmp_path), "TMPDIR": str(tmp_path)}
    settings |= {"HUSHWAVE_URL": server.url, "HUSHWAVE_TOKEN": server.admin_token}
    command = [sys.executable, "-c", "from hushwave_client.cli import main; main()", "send", "-"]
    result = subprocess.run(
        [*command, "--stream", stream.name, "--max-alpha", "1"],
        input=at_minutes(0, 30, value=0.731731).encode(),
        env=os.environ | settings,
        capture_output=True,
        check=True,
    )
    assert slots(stream) == [0, 1]
    left = result.stdout + result.stderr + b"".join(map(Path.read_bytes, tmp_path.iterdir()))
    assert b"731731" not in left
    assert struct.pack("d", 0.731731) not in left


def test_preview_s_output_is_the_same_file_to_send(send, preview, stream):
    text = at_minutes(0, 30, 90, header="time,kwh,meter", value="0.5,=m1")
    assert "Sent:    3 reports" in send(text, stream).output
    assert "3 already spent" in send(preview(text).output, stream, saved_as="clean.csv").output


def test_a_second_file_without_devices_must_say_whose_it_is(send, stream, reports):
    text = at_minutes(0, 30)
    send(text, stream, saved_as="export.csv")
    ((name, _), _) = reports(stream)
    assert "export" not in name
    assert f"{name!r}; give --device-name" in send(text, stream, saved_as="copy.csv").refusal
    assert "2 already spent" in send(text, stream, f"--device-name {name}", "copy.csv").output
    assert "Sent:    2 reports" in send(text, stream, "--device-name other", "next.csv").output


def test_a_file_keeps_the_name_that_it_was_first_sent_under(send, stream, server, reports):
    send(at_minutes(0, 30), stream, "--device-name home")
    assert "2 already spent" in send(at_minutes(0, 30), stream).output
    other = server.create_stream(**HALF_HOURLY)
    assert "4 so far" in send(at_minutes(0, 30), other).output


def test_two_people_s_files_of_one_name_do_not_collide(send, stream, reports, tmp_path):
    for person in "ab":
        send(at_minutes(0), stream, f"--state {tmp_path / person}")
    assert len(reports(stream)) == 2


def test_a_device_s_token_names_the_device(send, stream, server, reports):
    def token(**grant):
        return server.http.post("/v1/tokens", json={"stream": stream.name, **grant}).json()["token"]

    # A device's own token may report only slots near its issue.
    days = (date.today() - date(2024, 1, 2)).days
    text = at_minutes(0).replace("2024-01-01", str(date(2024, 1, 1) + timedelta(days)))
    own = token(role="ingest", device="m1")
    assert "only as 'm1'" in send(text, stream, "--device-name m2", token=own).refusal
    assert "only read" in send(text, stream, token=token(role="read")).refusal
    assert send(text, stream, token=own).code == 0
    assert "--device-name" in send(text, stream, token=token(role="ingest", device="m2")).refusal
    assert set(reports(stream)) == {("m1", 48 * days)}


def test_the_limits_on_privacy_are_kept(send, stream, slots):
    assert "max_alpha" in send(at_minutes(0), stream, "--max-alpha 0.5").refusal.replace("-", "_")
    assert "budget" in send(at_minutes(0, 30, 60), stream, "--budget 2").refusal
    assert slots(stream) == []


def test_a_window_budget_sends_a_share_and_says_so(send, stream, slots):
    text = at_minutes(*range(0, 30 * 48, 30))
    assert "duration" in send(text, stream, "--budget 24 --budget-window 48").refusal
    result = send(text, stream, "--budget 24 --budget-window 24h")
    sent = len(slots(stream))
    assert sent in (23, 24)
    assert f"{48 - sent} to keep within the budget" in result.output


def test_local_times_are_in_the_stream_s_zone_unless_told_otherwise(send, server, stream, slots):
    text = at_minutes(120, 150, zone="")
    assert "--timezone" in send(text, stream).refusal
    zoned = server.create_stream(**HALF_HOURLY, timezone="Europe/Paris")
    send(text, zoned)
    assert slots(zoned) == [2, 3]
    send(text, stream, "--timezone UTC")
    assert slots(stream) == [4, 5]


@pytest.mark.parametrize(("combine", "reading"), [("sum", 1.5), ("mean", 0.5)])
def test_finer_readings_are_combined_in_whole_slots(
    send, stream, slots, privatized, combine, reading
):
    text = at_minutes(0, 10, 20, 30, 50, 60, 70, 80)
    assert "line 3: readings come every 10m, but slots are 30m" in send(text, stream).refusal
    assert "line 5: skipped" in send(text, stream, f"--combine {combine}").notes
    assert slots(stream) == [0, 2]
    assert privatized[0] == privatized[2] == reading


@pytest.mark.parametrize(
    ("minutes", "cause", "option", "filled"),
    [
        ((0, 60, 120), "line 3: readings come every 1h", "--interval 30m", [0, 2, 4]),
        (
            (0, 30, 60, *range(120, 900, 60)),
            "line 4: from here readings come less often",
            "--interval 30m",
            [0, 1, 2, *range(4, 30, 2)],
        ),
        ((29, 59), "line 2: this time is not on the stream's grid", "--snap nearest", [1, 2]),
        ((29, 59), "line 2: this time is not on the stream's grid", "--snap down", [0, 1]),
    ],
)
def test_times_that_fit_no_slot_need_an_option(send, stream, slots, minutes, cause, option, filled):
    refusal = send(at_minutes(*minutes), stream).refusal
    assert refusal.startswith(cause)
    assert option in refusal
    send(at_minutes(*minutes), stream, option)
    assert slots(stream) == filled


def test_readings_that_no_slot_can_hold_are_refused(send, stream):
    assert "a multiple of it" in send(at_minutes(0, 20, 40), stream, "--combine sum").refusal
    stray = at_minutes(*range(0, 900, 30), 875)
    assert "line 32: a second reading" in send(stray, stream, "--snap down").refusal


def test_a_slower_device_among_others_is_refused(send, stream):
    header = "time,kwh,device"
    text = at_minutes(0, 30, 60, header=header, value="1,a")
    text += at_minutes(0, 60, 120, 180, header=header, value="1,b")
    assert send(text, stream).refusal.startswith("line 6: from here")


def test_times_before_the_origin_are_refused_with_the_option_that_drops_them(send, stream, slots):
    text = at_minutes(0, 30) + "2023-12-31T23:30:00Z,1\n"
    refusal = send(text, stream).refusal
    assert refusal.startswith("line 4: this is before the stream's origin")
    send(text, stream, refusal[refusal.index("--from") :])
    assert slots(stream) == [0, 1]


def test_another_unit_than_the_stream_s_needs_a_factor(send, server, privatized):
    stream = server.create_stream(**HALF_HOURLY, unit="kWh")
    text = at_minutes(0, header="time,Use (Wh)", value=250)
    assert "is in Wh, but the stream is in kWh" in send(text, stream).refusal
    send(text, stream, "--multiply 0.001")
    assert privatized == {0: 0.25}


def test_a_file_and_a_stream_must_agree_on_having_a_clock(send, server, stream, slots):
    untimed = server.create_stream()
    assert "has no clock" in send(at_minutes(0), untimed).refusal
    send("0.5\n0.7\n", untimed)
    assert slots(untimed) == [0, 1]
    assert "--start" in send("0.5\n0.7\n", stream).refusal
    send("0.5\n0.7\n", stream, "--start 48")
    assert slots(stream) == [48, 49]
    assert "line 3: slots run from 0" in send("index,kwh\n1,1\n-1,1\n", untimed).refusal


@pytest.mark.parametrize("rows_at_once", [3, 1000])
def test_a_longer_export_completes_an_open_epoch(send, server, slots, monkeypatch, rows_at_once):
    monkeypatch.setattr(send_module, "_ROWS_AT_ONCE", rows_at_once)
    kernel = {"name": "sketch", "low": 0, "high": 2, "epoch": 8}
    stream = server.create_stream(kernel=kernel, **HALF_HOURLY)
    first = send(at_minutes(*range(6 * 30, 21 * 30, 30)), stream, "--min-epoch 4h")
    assert "Sent:    1 report " in first.output
    assert "8 readings are in those reports; 5 in epochs still open" in first.output
    assert "2 in epochs that closed with under half" in first.output
    assert "α = 1 for an epoch of 4 h; 2,190 a year; 1 so far" in first.output
    assert "a longer export from 2024-01-01T08:00 UTC" in first.notes
    second = send(at_minutes(*range(0, 24 * 30, 30)), stream)
    assert "16 readings are in those reports\nSkipped: 0 missing, 8 already" in second.output
    assert slots(stream) == [0, 1, 2]
    assert "min_epoch" in send(at_minutes(0), stream, "--min-epoch 7d").notes


def test_one_device_in_another_unit_is_refused_before_any_slot_is_spent(send, server, reports):
    stream = server.create_stream(kernel={"name": "range", "low": 0, "high": 2}, **HALF_HOURLY)

    def fleet(odd):
        homes = {f"home{at}": 0.5 for at in range(30)} | {"odd": odd}
        return "device,time,value\n" + "".join(
            f"{name},2024-01-01T0{at // 2}:{at % 2 * 3}0Z,{value}\n"
            for name, value in homes.items()
            for at in range(6)
        )

    assert send(fleet(500), stream).refusal.startswith("line 182: this device's readings lie far")
    assert reports(stream) == {}
    assert "Clipped: 6 " in send(fleet(3), stream).output


def test_history_too_old_for_a_device_s_token_goes_with_a_gateway_s(send, stream, server, reports):
    grant = {"stream": stream.name, "role": "ingest"}
    own, gateway = (
        server.http.post("/v1/tokens", json=each).json()["token"]
        for each in (grant | {"device": "m1"}, grant)
    )
    text = at_minutes(0, 30, 60)
    refusal = send(text, stream, token=own).refusal
    assert "gateway's token" in refusal
    assert reports(stream) == {}
    outcome = send(text, stream, token=gateway)
    assert outcome.code == 0
    assert sorted(reports(stream)) == [("m1", 0), ("m1", 1), ("m1", 2)]
