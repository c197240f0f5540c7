from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.dashboard.browser import Dashboard, launch
from tests.dashboard.fleets import gaussian_stream, homes_stream, set_labels
from tests.support.nginx import Nginx


# Not for the whole session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@pytest.fixture(scope="module")
def proxied_url(server):
    """The server behind a real nginx, under a prefix. Compressing there weakens the ETags."""
    directives = f"""
        gzip on;
        gzip_types application/json;
        location /hushwave/ {{ proxy_pass {server.url}/; }}
    """
    with Nginx(server.url, directives) as proxy:
        yield f"{proxy.url}/hushwave"


@pytest.fixture(scope="module")
def shared_tab(browser, server, proxied_url):
    with browser.new_context() as context:
        yield Dashboard(context, server, proxied_url)


@pytest.fixture
def dashboard(shared_tab):
    """Opening a window costs more than most tests do, so they take turns in one, behind nginx."""
    yield shared_tab
    shared_tab.finish()


@pytest.fixture
def new_dashboard(browser):
    """Opens a window of its own, with these options of a browser context, and no proxy."""
    with ExitStack() as stack:

        def new(server, url=None, **options):
            tab = Dashboard(stack.enter_context(browser.new_context(**options)), server, url)
            stack.callback(tab.finish)
            return tab

        yield new


@pytest.fixture(scope="session")
def homes(server):
    stream = homes_stream(server)
    set_labels(server, stream, "feeder", "north", "south")
    return stream


@pytest.fixture(scope="session")
def gaussian(server):
    return gaussian_stream(server)
