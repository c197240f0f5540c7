"""Small files in the shapes of real exports. Their right readings are model-labelled."""

import json
import re
import shlex
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "meter-cases"
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_a_file_is_read_rightly_or_refused_with_its_cause(case, preview, send, server):
    path, options = FOLDER / case["file"], shlex.join(case["options"])
    if case["command"] == "send":
        outcome = send(path, server.create_stream(interval_seconds=3600, unit="kWh"), options)
    else:
        outcome = preview(path, options)

    cause = case.get("refusal_naming") or (outcome.code and case.get("or_refusal_naming"))
    if cause:
        assert re.search(cause, outcome.refusal)
    else:
        times, values = outcome.times, outcome.values
        found = {"count": len(times), "first": times[0], "last": times[-1]}
        found["sum"] = pytest.approx(sum(values))
        assert {key: found[key] for key in case["readings"]} == case["readings"]
