"""The product as it is installed: from a wheel, and without its extras."""

import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from tests.support.server import clean_environment

ROOT = Path(__file__).parents[2]
EXTRAS = ("scipy", "fastapi", "sqlalchemy", "uvicorn", "pandas", "pyarrow", "matplotlib")


def python(*arguments, cwd=None, status=0, **settings):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=clean_environment(**settings),
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_every_package_and_nothing_else(wheel):
    sources = {
        file.relative_to(package.parent).as_posix()
        for package in ROOT.glob("*/hushwave_*/")
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources


def test_the_wheel_runs_the_demo_outside_the_checkout(wheel, tmp_path):
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    elsewhere = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    found = python("-c", "import hushwave_server; print(hushwave_server.__file__)", **elsewhere)
    assert Path(found.stdout).is_relative_to(tmp_path)
    demo = python("site/bin/hushwave-server", "demo", "--once", **elsewhere)
    assert "Cycles found: 24 h" in demo.stdout


@pytest.fixture
def base_install(server, tmp_path):
    """Run Python code where no package of an extra can be imported."""

    def run(code, *arguments, status=0):
        return python(
            "-c",
            f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}))\n{code}",
            *arguments,
            cwd=tmp_path,
            status=status,
            HUSHWAVE_URL=server.url,
            HUSHWAVE_TOKEN=server.admin_token,
            HUSHWAVE_STATE=str(tmp_path),
        )

    return run


def test_the_base_install_reports_and_estimates(base_install, server):
    stream = server.create_stream().name
    code = f"""
from hushwave_client import Analyst, Reporter
from hushwave_client.cli import main
with Reporter(stream="{stream}", device="m1", max_alpha=1) as reporter:
    reporter.record_many([0.5] * 100, index=range(100))
assert len(Analyst().export("{stream}")) == 100
main()
"""
    assert "100 reports from 1 device" in base_install(code, "estimate", stream).stdout


def test_a_question_loads_no_reporter_and_collects_garbage_once_loaded(base_install, server):
    code = """
import gc
from hushwave_client.cli import main
main(standalone_mode=False)
assert gc.isenabled() and "hushwave_client.reporter" not in sys.modules
"""
    assert base_install(code, "estimate", server.create_stream().name).stdout


@pytest.mark.parametrize(
    ("side", "line", "extra"),
    [
        ("client", "preview meters.csv", "files"),
        ("client", "plan --alpha 1 --margin 0.1 --plot plan.png", "analysis"),
        ("server", "demo --once", "server"),
    ],
)
def test_a_command_that_needs_an_extra_names_it(base_install, side, line, extra):
    done = base_install(f"from hushwave_{side}.cli import main; main()", *line.split(), status=1)
    [message] = done.stderr.splitlines()
    assert f"pip install '.[{extra}]'" in message


def test_every_pin_installs_on_the_python_of_debian_12():
    pins = set((ROOT / "constraints.txt").read_text().split())
    pinned = [each for each in metadata.distributions() if f"{each.name}=={each.version}" in pins]
    needs = {each.name: each.metadata.get("Requires-Python", "") for each in pinned}
    assert needs
    assert [name for name, python in needs.items() if "3.11.2" not in SpecifierSet(python)] == []
