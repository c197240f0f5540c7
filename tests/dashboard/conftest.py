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


@pytest.fixture(scope="module")
def shared_tab(browser, server):
    with browser.new_context() as context:
        yield Dashboard(context, server)


@pytest.fixture
def dashboard(shared_tab):
    """Opening a window costs more than most tests do, so they take turns in one."""
    yield shared_tab
    shared_tab.finish()


@pytest.fixture
def new_dashboard(browser):
    """Opens a window of its own, with these options of a browser context."""
    with ExitStack() as stack:

        def new(server, **options):
            tab = Dashboard(stack.enter_context(browser.new_context(**options)), server)
            stack.callback(tab.finish)
            return tab

        yield new


@pytest.fixture(scope="session")
def homes(server):
    return homes_stream(server)


@pytest.fixture(scope="session")
def gaussian(server):
    return gaussian_stream(server)
