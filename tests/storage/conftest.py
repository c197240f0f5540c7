import pytest

from hushwave_server.storage import Store


@pytest.fixture
def store(database_url):
    with Store(database_url) as opened:
        yield opened
