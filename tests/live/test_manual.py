"""The recipes and examples of docs/live.md, run as written."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from hushwave_client import Reporter
from hushwave_client.live.address import Address
from tests.live.telegrams import START, at, slots

PAGE = (Path(__file__).parents[2] / "docs/live.md").read_text(encoding="utf-8")
COMMANDS = re.findall(r"hushwave listen (mqtt\S+) +(.*)", PAGE.replace("\\\n", ""))


@pytest.mark.parametrize(("url", "options"), COMMANDS)
def test_each_command_reports_a_slot(listen, recorded, monkeypatch, url, options):
    Address.parse(url)
    words = shlex.split(options.replace("--stream homes", ""))
    values = [words[place + 1] for place, word in enumerate(words) if word == "--value"]
    clock = (int(START.timestamp() + 60 * minute) * 10**9 for minute in range(31))
    monkeypatch.setattr("hushwave_client.live.inbox.time_ns", clock.__next__)

    def message(minute):
        total = f"{50 + minute / 100 / max(len(values), 1):.3f}"
        fields = {"time": at(minute), "timestamp": at(minute)} | dict.fromkeys(values, total)
        return json.dumps(fields) if values else total

    assert listen(map(message, range(31)), shlex.join(words)).exit_code == 0
    assert recorded == pytest.approx({slots(0)[0]: 0.3})


def test_the_python_examples_report_their_slots(server, stream, reports, monkeypatch):
    monkeypatch.setenv("HUSHWAVE_URL", server.url)
    monkeypatch.setenv("HUSHWAVE_TOKEN", server.admin_token)
    live, columns = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    samples = [(at(minute), 50 + minute / 100) for minute in range(61)]
    exec(live.replace('"homes"', repr(stream.name)), {"samples": samples})
    times = np.datetime64("2024-02-14T01:00") + np.arange(31)
    with Reporter(stream=stream.name, device="home", max_alpha=2) as reporter:
        exec(columns, {"reporter": reporter, "times": times, "totals": 50 + np.arange(31) / 100})
    assert reports(server, stream) == slots(0, 1, 2)
