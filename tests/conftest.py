import os
from pathlib import Path

import pytest

from tests.support.postgres import Cluster, find_programs
from tests.support.server import RunningServer


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("HUSHWAVE_TEST_DATA")
    if not folder:
        pytest.skip("HUSHWAVE_TEST_DATA names no folder of real meter data")
    return Path(folder)


@pytest.fixture(scope="session")
def postgres_installed():
    if find_programs() is None:
        pytest.skip("PostgreSQL's server programs are not installed")


@pytest.fixture(scope="session")
def postgres(postgres_installed):
    # No test cuts the power, and files that were never synced are quicker to delete.
    with Cluster(fsync="off") as cluster:
        yield cluster


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'hushwave.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for all tests that need no other. Each makes streams of its own."""
    with RunningServer(f"sqlite:///{tmp_path_factory.mktemp('server') / 'hushwave.db'}") as running:
        yield running


@pytest.fixture(autouse=True)
def private_client_state(tmp_path, monkeypatch):
    """No test may touch the state of the person who runs it."""
    monkeypatch.setenv("HUSHWAVE_STATE", str(tmp_path / "client-state.db"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("HUSHWAVE_TEST_NO_SKIPS"):
        reason = report.longrepr[-1]
        # The real data is other people's, so even CI may be without it.
        if "HUSHWAVE_TEST_DATA" not in reason:
            report.outcome, report.longrepr = "failed", f"no test may skip here. {reason}"
    return report
