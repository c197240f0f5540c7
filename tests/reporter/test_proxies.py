"""Behind a real nginx, only Hushwave's own answer counts."""

import io

import numpy as np
import pytest

from hushwave_client import MEMORY, Analyst, errors
from hushwave_client.reporter.delivery import courier
from tests.support.nginx import Nginx
from tests.support.server import wait_until

FOREIGN = [
    'return 202 "<html>Queued</html>";',
    """return 200 '{"status": "ok"}';""",
    "return 204;",
    "return 400;",
    "return 403;",
    """return 404 '{"type": "about:blank", "detail": "no such route"}';""",
    """return 409 '{"type": "about:blank", "detail": "locked"}';""",
]


@pytest.fixture
def nginx(server):
    with Nginx(server.url) as proxy:
        yield proxy


def reports_in(server, name):
    info = server.http.get(f"/v1/streams/{name}").json()
    return info["reports"] + info["pending"]


def test_no_answer_of_a_proxy_settles_a_report(reporter_for, server, nginx, monkeypatch):
    monkeypatch.setattr(courier, "LONGEST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr(courier, "LINGER_SECONDS", 0.02)
    name = server.create_stream().name
    with reporter_for(name, url=nginx.url, token=server.admin_token, state=MEMORY) as reporter:
        for index, directive in enumerate(FOREIGN):
            nginx.restart(directive)
            seen = len(nginx.answers())
            assert reporter.record(0.4, index=index).recorded
            wait_until(lambda seen=seen: len(nginx.answers()) > seen + 1)
            assert (reporter.pending, reporter.refused) == (index + 1, [])
        nginx.restart()
    assert reports_in(server, name) == len(FOREIGN)


def test_batches_shrink_to_a_proxys_limit(reporter_for, server, nginx):
    name = server.create_stream().name
    with reporter_for(name, url=nginx.url, token=server.admin_token) as reporter:
        reporter.record_many(np.ones(600_000), index=range(600_000))
        reporter.flush()
        assert "POST 413" not in nginx.answers()
        nginx.restart("client_max_body_size 30k;")
        reporter.record_many(np.ones(200_000), index=range(600_000, 800_000))
        reporter.flush()
    assert 0 < nginx.answers().count("POST 413") < 10
    assert reports_in(server, name) == 800_000


@pytest.mark.parametrize(("directive", "count"), [("", 9000), ("client_max_body_size 8k;", 300)])
def test_bulk_tokens_fit_a_proxys_limit(server, directive, count):
    name = server.create_stream().name
    names = [f"{number:0128}" for number in range(count)]
    with Nginx(server.url, directive) as nginx, Analyst(nginx.url, server.admin_token) as analyst:
        assert [each.device for each in analyst.create_device_tokens(name, names)] == names
        assert ("POST 413" in nginx.answers()) == bool(directive)
        assert len(list(analyst.tokens(name))) == count
        analyst.delete_stream(name)


@pytest.mark.parametrize("directive", FOREIGN)
def test_an_analyst_takes_no_answer_of_a_proxy_for_the_servers(server, directive):
    file = io.BytesIO()
    with Nginx(server.url, directive) as nginx, Analyst(nginx.url, server.admin_token) as analyst:
        for call in (
            analyst.streams,
            lambda: analyst.stream("homes"),
            lambda: analyst.estimate("homes"),
            lambda: analyst.export_csv("homes", file),
            lambda: analyst.erase_device("homes", "m1"),
            lambda: analyst.delete_stream("homes"),
            lambda: analyst.revoke_token("0123"),
        ):
            with pytest.raises(errors.ServerError, match="any proxy") as caught:
                call()
            assert (type(caught.value), caught.value.problem) == (errors.ServerError, None)
    assert not file.getvalue()
