from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.dashboard.browser import Dashboard, launch
from tests.dashboard.fleets import gaussian_stream, homes_stream


# Not for the whole session: Playwright holds the thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@pytest.fixture
def new_dashboard(browser):
    """Opens tabs, and holds each to no console error and no request to another host."""
    tabs = []
    with ExitStack() as contexts:

        def new(server, **options):
            tabs.append(Dashboard(contexts.enter_context(browser.new_context(**options)), server))
            return tabs[-1]

        yield new
    for tab in tabs:
        assert tab.errors == []
        for url in tab.requests:
            assert url.removeprefix("blob:").startswith(f"{tab.server.url}/")
            assert tab.server.admin_token not in url


@pytest.fixture
def dashboard(new_dashboard, server):
    return new_dashboard(server)


@pytest.fixture(scope="session")
def homes(server):
    return homes_stream(server)


@pytest.fixture(scope="session")
def gaussian(server):
    return gaussian_stream(server)
