import os
from pathlib import Path

import pytest

from tests.support.postgres import Cluster, find_programs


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
    with Cluster() as cluster:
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
    from tests.support.server import RunningServer

    with RunningServer(f"sqlite:///{tmp_path_factory.mktemp('server') / 'hushwave.db'}") as running:
        yield running
