"""The `hushwave` commands, against a real server."""

import csv
import io
import json
import re
import socket
import stat
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from hushwave_client import Analyst
from hushwave_client.cli import main


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_every_listed_command_has_help(hushwave):
    listed = hushwave("--help").stdout
    for name in main.list_commands(None):
        assert f"\n  {name} " in listed
        assert f" {name} [OPTIONS]" in hushwave(f"{name} --help").stdout


def test_a_stream_is_created_shown_and_deleted_only_on_purpose(hushwave):
    hushwave(
        "streams create flats --alpha 0.5 --kernel range --low -1 --high 2 --interval 15m "
        "--unit kWh --timezone Europe/Paris --origin 2024-01-01"
    )
    assert re.search(
        r"flats +α = 0.5 for a reading; 17,520 a year +range \(low -1, high 2\) +15 min",
        hushwave("streams list").stdout,
    )
    assert "α = 0.5 for a reading; 17,520 a year" in hushwave("streams show flats").stdout
    shown = json.loads(hushwave("streams show flats --json").stdout)
    assert (shown["interval_seconds"], shown["origin"]) == (900, "2023-12-31T23:00:00Z")

    assert "--yes" in hushwave("streams delete flats", status=2).stderr
    assert shown in json.loads(hushwave("streams list --json").stdout)["streams"]
    hushwave("streams delete flats --yes")
    assert "flats" in hushwave("streams show flats", status=1).stderr


def test_an_epoch_is_a_length_of_time_or_without_a_clock_a_number_of_slots(hushwave):
    sketch = "--alpha 2 --kernel sketch --low 0 --high 2"
    shown = hushwave(f"streams create weeks {sketch} --epoch 7d --interval 30m").stdout
    assert "α = 2 for an epoch of 7 d; 104.3 a year" in shown
    assert "epoch 336" in shown
    assert "an epoch of 64 slots" in hushwave(f"streams create runs {sketch} --epoch 64").stdout
    for options, cause in {
        "": "needs --epoch",
        "--epoch 7d": "needs --interval",
        "--epoch 7 --interval 30m": "7d",
        "--epoch 100m --interval 7m": "whole number of slots of 7 min",
        "--epoch 7d --interval 1s": "from 4 to 65,536",
    }.items():
        assert cause in hushwave(f"streams create s {sketch} {options}", status=2).stderr


def test_show_gives_the_first_and_last_slots_in_local_time(hushwave, homes):
    shown = hushwave(f"streams show {homes}").stdout
    assert "134,400 from 100 devices" in shown
    assert "1343, at 2024-01-28 23:30:00+01:00" in shown


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("streams create s --alpha 1 --kernel range", 2, "range kernel needs --low and --high"),
        ("streams create s --alpha 1 --kernel quantile --c0 2", 2, "--c0 does not apply"),
        ("streams create s --alpha 1 --kernel range --low 2 --high 1", 1, "--low: must be below"),
        ("streams create s --alpha 99 --kernel quantile", 1, "--alpha: "),
        ("streams create s --alpha nan --kernel quantile", 1, "--alpha: "),
        ("streams create s --alpha 1 --kernel quantile --interval 1y", 2, "such as 30m"),
        ("streams create s --alpha 1 --kernel quantile --interval 400d", 1, "--interval: "),
        ("streams create ../s --alpha 1 --kernel quantile", 1, "name: "),
        ("estimate {homes} --from 9 --to 3", 1, "--from: the window ends"),
        ("estimate {homes} --from 20240101", 1, "--from: write the date as 2024-01-01"),
        ("estimate {homes} --max-lag 4000", 1, "--max-lag: "),
        ("estimate {homes} --method paper", 1, "--method: "),
        ("estimate {homes} --json --csv", 2, "one of --json and --csv"),
        ("estimate {homes} --plot figure.docx", 1, "--plot: "),
        ("estimate {homes} --plot nowhere/figure.png", 1, "No such file"),
        ("estimate {homes} --token wrong", 1, "401"),
        ("plan --alpha 1", 1, "--margin: give either"),
        ("erase {homes} --yes", 2, "one of --device and --before"),
        ("erase {homes} --before 2024", 2, "before index 2024? This cannot be undone"),
        ("tokens create ingest", 1, "--stream: is required"),
        ("tokens revoke hw_secret", 1, "not the token itself"),
    ],
)
def test_a_mistake_gets_a_plain_message(hushwave, homes, line, status, message):
    assert message in hushwave(line.format(homes=homes), status).stderr


def test_a_server_that_is_down_is_named(hushwave):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        assert f"no answer from {url}" in hushwave(f"streams list --url {url}", status=1).stderr


def test_the_summary_gives_peaks_and_intervals(hushwave, analyst, homes):
    summary, estimate = hushwave(f"estimate {homes}").stdout, analyst.estimate(homes)
    daily = re.search(r"lag 48 \(24 h\) +(\S+) +(\S+) to (\S+)", summary).groups()
    band = estimate.autocorrelation

    assert summary.startswith(f"{homes}: 134,400 reports from 100 devices\n")
    assert re.search(r"strongest first: 24 h, .*12 h", summary)
    assert list(map(float, daily)) == pytest.approx(
        [band.value[48], band.low[48], band.high[48]], abs=0.005
    )
    assert max(map(len, summary.splitlines())) <= 80


def test_json_and_csv_hold_the_whole_estimate(hushwave, server, sensor):
    answer = server.http.get(f"/v1/streams/{sensor}/estimate?method=paper").json()
    assert json.loads(hushwave(f"estimate {sensor} --method paper --json").stdout) == answer

    rows = rows_of(hushwave(f"estimate {sensor} --method paper --csv").stdout)
    for quantity in ("autocorrelation", "autocovariance", "spectrum"):
        values = [float(row["value"]) for row in rows if row["quantity"] == quantity]
        assert values == answer[quantity]["value"]
    assert not {"nan", "inf"} & {cell for row in rows for cell in row.values()}


@pytest.mark.parametrize(
    "line", ["estimate {}", "profile {}", "test lag {} 1", "test independence {}"]
)
def test_an_empty_stream_gets_a_reason_and_no_numbers(hushwave, empty, line):
    line = line.format(empty)
    reason = json.loads(hushwave(f"{line} --json").stdout)["reason"]
    assert hushwave(line).stdout.split() == f"{empty}: 0 reports from 0 devices {reason}".split()
    assert hushwave(f"{line} --csv").stderr == f"{reason}\n"


@pytest.mark.parametrize(("name", "start"), [("a.svg", b"<?xml"), ("bare", b"\x89PNG")])
def test_a_plot_goes_to_the_file_named_and_leaves_the_output_alone(hushwave, homes, name, start):
    assert json.loads(hushwave(f"profile {homes} --json --plot {name}").stdout)["status"] == "ok"
    assert Path(name).read_bytes().startswith(start)


def test_the_profile_names_the_peak(hushwave, homes):
    assert re.search(r"Highest at 1[89]:\d0", hushwave(f"profile {homes}").stdout)
    assert re.search(r"\nSat [▁-█]{48}\n", hushwave(f"profile {homes} --period week").stdout)


def test_a_test_states_its_finding(hushwave, sensor):
    assert "Evidence at the 5% level" in hushwave(f"test independence {sensor}").stdout
    true_value = hushwave(f"test lag {sensor} 1 --autocorrelation 0.6 --level 0.999").stdout
    assert "No evidence at the 0.1% level" in true_value


def test_the_plan_lists_each_kernel(hushwave, analyst):
    shown = hushwave("plan --alpha 1 --margin 0.02").stdout
    for each in analyst.plan(1, margin=0.02).kernels:
        assert re.search(rf"\n{each.kernel.name} .* {each.reports:,} +±0.02", shown)


def test_an_export_is_private_and_never_partial_or_in_place_of_another_file(hushwave, homes):
    hushwave(f"export {homes} --to 2 -o reports.csv")
    written = Path("reports.csv").read_text()
    assert len(rows_of(written)) == 200
    assert written == hushwave(f"export {homes} --to 2").stdout
    assert stat.S_IMODE(Path("reports.csv").stat().st_mode) == 0o600

    assert "File exists" in hushwave(f"export {homes} -o reports.csv", status=1).stderr
    hushwave("export no-such-stream -o other.csv", status=1)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        ("reports.csv", written)
    ]


def test_erase_counts_what_it_erased(hushwave, filled):
    stream = filled(["a", "b"], np.ones((2, 5)))
    assert "Erased 5 reports" in hushwave(f"erase {stream} --device a --yes").stdout
    assert "Erased 1 report " in hushwave(f"erase {stream} --before 1 --yes").stdout


def test_erase_says_first_that_an_epoch_goes_whole(hushwave, server):
    stream = server.create_stream(kernel={"name": "sketch", "low": 0, "high": 1, "epoch": 48})
    question = hushwave(f"erase {stream.name} --before 50", 2).stderr
    assert "and all of an epoch of 48 slots that runs on past it?" in question


def test_erasing_a_device_without_reports_points_to_its_spelling(hushwave, empty):
    result = hushwave(f"erase {empty} --device typo --yes")
    assert "no reports of a device named 'typo'" in result.stderr


def test_a_missing_token_is_named(server):
    runner = CliRunner(env={"HUSHWAVE_URL": server.url, "HUSHWAVE_TOKEN": None})
    assert "set HUSHWAVE_TOKEN" in runner.invoke(main, ["streams", "list"]).stderr


def test_a_token_is_printed_alone_then_listed_and_revoked(hushwave, sensor):
    token = hushwave(f"tokens create read --stream {sensor} --export --label Lab").stdout.strip()
    hushwave(f"export {sensor} --to 1 --token {token}")
    listed = hushwave(f"tokens list --stream {sensor}").stdout
    assert token not in listed
    assert re.search(rf"read\+export +{sensor} .* Lab", listed)

    [info] = json.loads(hushwave(f"tokens list --stream {sensor} --json").stdout)["tokens"]
    hushwave(f"tokens revoke {info['id']}")
    hushwave(f"estimate {sensor} --token {token}", status=1)


def test_bulk_tokens_go_to_a_new_private_file(hushwave, server):
    stream = server.create_stream().name
    Path("names.txt").write_bytes("\ufeff007\r\n\r\n =sum \r\n007\r\n".encode())
    hushwave("tokens bulk no-such-stream names.txt -o tokens.csv", status=1)
    hushwave(f"tokens bulk {stream} names.txt -o tokens.csv")
    hushwave(f"tokens bulk {stream} names.txt -o tokens.csv", status=1)

    rows = rows_of(Path("tokens.csv").read_text())
    assert [row["device"] for row in rows] == ["007", "'=sum"]
    assert stat.S_IMODE(Path("tokens.csv").stat().st_mode) == 0o600
    assert len(hushwave(f"tokens list --stream {stream}").stdout.splitlines()) == 3
    with Analyst(server.url, token=rows[0]["token"]) as device:
        assert device.stream(stream).reports is None


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"a\n\nb/c\n", "names.txt, line 3"), ("é".encode("utf-16"), "UTF-8"), (b"\n", "one or more")],
)
def test_a_faulty_list_of_devices_gets_no_tokens(hushwave, empty, content, message):
    Path("names.txt").write_bytes(content)
    assert message in hushwave(f"tokens bulk {empty} names.txt -o tokens.csv", status=1).stderr
    assert not Path("tokens.csv").exists()
