"""The dashboard in a real headless Chromium, as its user sees it."""

import csv
import re
import shutil
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

PATIENCE_MS = 120_000
# Chromium itself logs each request that fails, and no page can stop it.
FAILED_REQUEST = "Failed to load resource"
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")

expect.set_options(timeout=PATIENCE_MS)


def launch(playwright):
    path = shutil.which("chromium") or playwright.chromium.executable_path
    if not Path(path).exists():
        pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    return playwright.chromium.launch(executable_path=path, args=[*offline, "--disable-gpu"])


class Dashboard:
    """One tab. It notes every request and every error on the console."""

    def __init__(self, context, server, url=None):
        self.server = server
        self.url = url or server.url
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.requests, self.errors = [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("console", self._note)
        self.expects_failed_requests = False

    def _note(self, message):
        is_expected = self.expects_failed_requests and message.text.startswith(FAILED_REQUEST)
        if message.type in ("error", "warning") and not is_expected:
            self.errors.append(message.text)

    def finish(self):
        """Sign out and leave, then check for console errors and requests to another host."""
        self.page.unroute_all(behavior="ignoreErrors")
        self.page.evaluate("sessionStorage.clear(); localStorage.clear()")
        self.page.goto("about:blank")
        errors, self.errors = self.errors, []
        requests, self.requests = self.requests, []
        self.expects_failed_requests = False
        assert errors == [], errors
        for url in requests:
            assert url.removeprefix("blob:").startswith(f"{self.url}/")
            assert self.server.admin_token not in url

    def open(self, **view):
        """Follow a link such as the demo prints. `token=None` leaves the token out."""
        view = {"token": self.server.admin_token} | view
        given = {name: value for name, value in view.items() if value is not None}
        self.page.goto(f"{self.url}/#{urlencode(given, doseq=True)}")
        return self.page

    @property
    def view(self):
        return dict(parse_qsl(urlsplit(self.page.evaluate("location.href")).fragment))

    def sign_in(self, token):
        self.page.get_by_label("Token", exact=True).fill(token)
        self.page.keyboard.press("Enter")

    def tile(self, title):
        return self.page.locator("#tiles .card", has=self.page.locator("dt", has_text=title))

    def expect_reports(self, *counts):
        """Wait until each window shows its number of reports."""
        expect(self.tile("Reports").locator("strong")).to_have_text([f"{n:,}" for n in counts])

    def plot(self, figure):
        plot = self.page.locator(f"#{figure}:not(.blank) .plot")
        expect(plot.locator(".trace").first).to_be_attached()
        return plot

    def wait_until(self, plot, condition):
        self.page.wait_for_function(f"plot => {condition}", arg=plot.element_handle())

    def lines(self, figure):
        """The values that a chart draws, by the name of each line."""
        named = "plot => plot.data.filter(each => each.name).map(each => [each.name, each.y])"
        return dict(self.plot(figure).evaluate(named))

    def ticks(self, figure):
        return self.plot(figure).locator(".xtick")

    def captions(self, figure):
        """One for each line, when the view has a selection."""
        return self.page.locator(f"#{figure} .captions p[class]")

    def readout(self, figure):
        return self.page.locator(f"#{figure} .readout p")

    def point_at(self, figure, share):
        """The pixel at a share of the width of a chart's plotting area."""
        plot = self.plot(figure)
        plot.scroll_into_view_if_needed()
        box = plot.locator(".nsewdrag").bounding_box()
        return box["x"] + share * box["width"], box["y"] + box["height"] / 2

    def drag(self, figure, start, end):
        start, end = self.point_at(figure, start), self.point_at(figure, end)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()

    def tooltips(self, figure, share=0.5):
        self.page.mouse.move(*self.point_at(figure, share), steps=2)
        return self.page.locator(f"#{figure} .hovertext")

    def field(self, label, group="Show"):
        """A field of the selection's form, which is unfolded if need be."""
        if self.page.locator("#selection").get_attribute("open") is None:
            self.page.locator("#selection summary").click()
        fields = self.page.get_by_role("group", name=group)
        return fields.get_by_label(re.compile(f"^{re.escape(label)}"))

    def download(self, button):
        """The rows of a CSV file. Its name is left in `file_name`."""
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=button).click()
        self.file_name = download.value.suggested_filename
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


def numbers_in(text):
    return [float(each) for each in _NUMBER.findall(text.replace("−", "-").replace(",", ""))]
