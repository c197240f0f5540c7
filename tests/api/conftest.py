import pytest

from tests.support.server import RunningServer


@pytest.fixture(scope="session")
def postgres_server(postgres):
    with RunningServer(postgres.new_database()) as running:
        yield running


@pytest.fixture(params=["server", "postgres_server"], ids=["sqlite", "postgres"])
def api(request):
    """A shared server, on each database in turn."""
    return request.getfixturevalue(request.param)
