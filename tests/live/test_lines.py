"""What the command makes of messages, shown through standard input."""

import json
import time

import pytest

from hushwave_client import Analyst
from tests.live.telegrams import P1_OPTIONS, START, at, slots, telegrams

HOME = f"--device-name home {P1_OPTIONS}"


@pytest.mark.parametrize(
    "kernel",
    [{"name": "range", "low": 0, "high": 2}, {"name": "quantile"}, {"name": "laplace", "c0": 2}],
)
def test_a_register_s_whole_slots_are_reported(listen, server, recorded, reports, kernel):
    stream = server.create_stream(interval_seconds=1800, kernel=kernel)
    result = listen(telegrams(11, 131), HOME, stream=stream)
    assert result.exit_code == 0
    assert recorded == pytest.approx(dict.fromkeys(slots(1, 2, 3), 0.6))
    assert reports(server, stream) == slots(1, 2, 3)


def test_whole_epochs_are_reported_and_the_rest_is_counted(listen, server, reports):
    kernel = {"name": "sketch", "low": 0, "high": 2, "epoch": 4}
    stream = server.create_stream(interval_seconds=1800, kernel=kernel, origin=at(0))
    result = listen(telegrams(90, 420), f"{HOME} --min-epoch 2h", stream=stream)
    assert result.exit_code == 0
    assert f"8 readings for {stream.name!r} in 2 reports" in result.stdout
    assert "Left out: 2 in epochs still open" in result.stdout
    assert "1 in epochs that closed with under half" in result.stdout
    assert reports(server, stream) == [("home", 1), ("home", 2)]


def test_a_second_run_privatizes_no_slot_again(listen, server, stream, reports):
    listen(telegrams(0, 60), HOME)
    result = listen(telegrams(0, 90), HOME)
    assert result.exit_code == 0
    assert "Recorded: 1 reading " in result.stdout
    assert "2 already spent" in result.stdout
    assert reports(server, stream) == slots(0, 1, 2)
    assert server.http.get(f"/v1/streams/{stream.name}").json()["repeats"] == 0


def test_repeated_messages_count_once(listen, recorded):
    lines = [json.dumps({"t": at(minute), "value": 0.1}) for minute in (0, 10, 10, 20, 0, 30)]
    result = listen(lines, "--device-name home --time t --combine sum")
    assert recorded == pytest.approx({slots(0)[0]: 0.3})
    assert "2 repeated or late" in result.stdout


def test_nested_fields_are_summed_and_converted(listen, recorded):
    lines = [
        json.dumps({"ms": (START.timestamp() + 60 * m) * 1000, "em": [{"a.w": "0400"}], "b": 200})
        for m in range(31)
    ]
    listen(
        lines,
        "--device-name home --time ms --value em.0.a.w --value b --combine mean --multiply 0.0005",
    )
    assert recorded == pytest.approx({slots(0)[0]: 0.3})


def test_a_field_can_name_the_devices(listen, recorded):
    both = zip(telegrams(0, 30, id="Müller"), telegrams(0, 30, id=7), strict=True)
    listen([line for pair in both for line in pair], f"{P1_OPTIONS} --device id")
    assert sorted(recorded) == slots(0, device="7") + slots(0, device="Müller")


def test_local_times_need_a_zone(listen, recorded):
    lines = [line.replace("+00:00", "") for line in telegrams(60, 90)]
    result = listen(lines, HOME)
    assert result.exit_code == 1
    assert "give --timezone" in result.stderr
    listen(lines, f"{HOME} --timezone Europe/Amsterdam")
    assert list(recorded) == slots(0)


def test_bad_payloads_are_counted_and_never_quoted(listen, recorded):
    def telegram(value="86421", time='"2024-02-14T00:15Z"'):
        return f'{{"time": {time}, "import_kwh": {value}}}'

    bad = [
        *("86421", "86421 kWh", '{"86421": 1}', "[86421", "[" * 5000, b"\xff86421", "unavailable"),
        *map(telegram, ("true", "null", "NaN", "86421e999", '"86421,5"', "[86421]", "86421" * 999)),
        *(
            telegram(time=each)
            for each in ('"86421x"', "86421", "86421e40", "{}", '"9999-12-31T23:00-12:00"')
        ),
        " " * 70_000 + telegram(),
    ]
    result = listen([*telegrams(0, 14), *bad, "", *telegrams(16, 30)], HOME)
    assert result.exit_code == 0
    assert f"Ignored:  {len(bad)} bad" in result.stdout
    assert "86421" not in result.output
    assert recorded == pytest.approx({slots(0)[0]: 0.6})


def test_a_flood_of_bad_payloads_makes_a_few_lines(listen):
    assert listen(["?"] * 1000, HOME).stderr.count("left out") == 4


def test_one_sample_a_slot_needs_no_option_but_more_are_asked_about(listen, recorded):
    def lines(*minutes):
        return [json.dumps({"t": at(minute), "value": 1.5}) for minute in minutes]

    result = listen(lines(29, 30, 31, 32), "--device-name home --time t")
    assert result.exit_code == 1
    assert "give --cumulative" in result.stderr
    assert not recorded
    listen(lines(30, 60, 60, 120), "--device-name home --time t --stamp end")
    assert recorded == dict.fromkeys(slots(0, 1, 3), 1.5)


def test_bare_numbers_take_their_time_of_arrival(listen, recorded, monkeypatch):
    minutes = iter(range(100))
    monkeypatch.setattr(
        "hushwave_client.live.inbox.time_ns",
        lambda: int(START.timestamp() + 60 * next(minutes)) * 10**9,
    )
    listen(
        [f"{4000 + minute / 100:010.3f}\r" for minute in range(61)],
        "--device-name home --cumulative",
    )
    assert recorded == pytest.approx(dict.fromkeys(slots(0, 1), 0.3))


def test_a_slot_that_has_not_begun_is_not_spent(listen, recorded):
    lines = [json.dumps({"t": time.time() + 1800 * n, "value": 1}) for n in (1, 2, 3)]
    assert "in the future" in listen(lines, "--device-name home --time t").stderr
    assert not recorded


def test_a_spent_budget_skips_slots_and_stops_nothing(listen, server, stream, reports):
    result = listen(telegrams(0, 120), f"{HOME} --budget 2")
    assert result.exit_code == 0
    assert "would pass the budget" in result.stderr
    assert reports(server, stream) == slots(0, 1)


def test_likely_mistakes_are_pointed_out(listen):
    assert "Check its unit" in listen(telegrams(0, 120), f"{HOME} --multiply 1000").stderr
    assert "--max-gap" in listen(telegrams(10, 400)[::15], HOME).stderr


def test_a_token_that_cannot_deliver_spends_no_slot(listen, server, stream, recorded):
    with Analyst(server.url, token=server.admin_token) as analyst:
        issued = analyst.create_token("ingest", stream=stream.name, device="m1")
    assert "sends only as 'm1'" in listen(telegrams(0, 60), HOME, token=issued.token).stderr
    assert "401" in listen(telegrams(0, 60), HOME, token="wrong").stderr
    assert not recorded


def test_a_stream_without_a_clock_is_refused(listen, server):
    assert "has no clock" in listen([], HOME, stream=server.create_stream()).stderr


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("-", "", "name the device"),
        ("-", f"{HOME} --combine sum", "leave --combine out"),
        ("-", f"{HOME} --value import_kwh", "twice"),
        ("-", f"{HOME} --max-gap 30", "30 seconds, minutes"),
        ("mqtt://me:hunter2@127.0.0.1", HOME, "write mqtt://HOST"),
        ("mqtt://me:hunter2/x@127.0.0.1/meter", HOME, "%2F"),
        ("mqtt://me:hunter2@127.0.0.1/meter/p+", HOME, "one whole level"),
        ("mqtt://:hunter2@127.0.0.1/meter", HOME, "needs its user"),
    ],
)
def test_wrong_options_are_named_without_the_password(listen, source, options, cause):
    result = listen([], options, source)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert "hunter2" not in result.output
