"""The manual names every setting, limit, route, problem, metric and option that there is."""

import re
from pathlib import Path

from hushwave_server import cli, settings
from hushwave_server.api.http.problems import ProblemType
from hushwave_server.api.openapi import operations
from hushwave_server.service.metrics import Metrics
from hushwave_shared import limits

DOCS = Path(__file__).parents[2] / "docs"


def table_rows(page):
    """By the code in their first cell."""
    return dict(re.findall(r"^\| `([^`]+)` \| (.*?) \|", (DOCS / page).read_text(), re.MULTILINE))


def test_every_setting_is_documented():
    read = set(re.findall(r"HUSHWAVE_\w+", Path(settings.__file__).read_text()))
    assert read == {name for name in table_rows("deployment.md") if name.startswith("HUSHWAVE_")}


def test_every_limit_is_documented_with_its_value():
    documented = {
        name: float(value.replace(",", "")) for name, value in table_rows("limits.md").items()
    }
    assert documented == {name: value for name, value in vars(limits).items() if name.isupper()}


def test_every_route_and_problem_is_documented(server):
    document = server.http.get("/openapi.json").json()
    rows = table_rows("api.md")
    assert {f"{method} {path}" for path, method, _ in operations(document)} <= rows.keys()
    assert {each.slug: str(each.status) for each in ProblemType}.items() <= rows.items()


def test_every_metric_command_and_option_is_documented():
    page = (DOCS / "deployment.md").read_text()
    metrics = re.findall(r"# TYPE (\w+)", Metrics().exposition(0).decode())
    commands = [f"hushwave-server {name}" for name in cli.main.commands]
    options = [each.opts[0] for command in cli.main.commands.values() for each in command.params]
    names = metrics + commands + [each for each in options if each.startswith("--")]
    assert [name for name in names if name not in page] == []
