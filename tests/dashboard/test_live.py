"""Signing in, and staying true while streams, tokens and the server come and go."""

import os
import re
import subprocess
import sysconfig

import pytest
from playwright.sync_api import expect

from tests.dashboard.fleets import (
    HOMES,
    SLOTS,
    homes_stream,
    household_readings,
    issue_token,
    send,
)
from tests.support.nginx import Nginx
from tests.support.server import RunningServer

ESTIMATES = re.compile(r"/estimate\?")
STORED = "JSON.stringify([sessionStorage, localStorage])"
# A band's outline runs along its top and back along its bottom, and ends with a null.
BAND_WIDTH = "plot => plot.data[0].y.reduce((sum, y, at) => sum + (at < 48 ? y : -y), 0)"


def test_a_token_is_pasted_once_and_signing_out_forgets_it(dashboard, server, homes):
    dashboard.expects_failed_requests = True
    page = dashboard.open(token=None, stream=homes.name)
    for wrong in ("wrong", "“curly”"):
        dashboard.sign_in(wrong)
        expect(page.get_by_role("alert")).to_contain_text("refused this token")
        expect(page.get_by_label("Token", exact=True)).to_be_focused()
    dashboard.sign_in(f" {server.admin_token} ")
    dashboard.expect_reports(HOMES * SLOTS)
    page.reload()
    dashboard.expect_reports(HOMES * SLOTS)
    assert page.evaluate("localStorage.length") == 0

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token", exact=True)).to_be_visible()
    assert server.admin_token not in page.evaluate(STORED)


def test_signing_out_reaches_every_tab_and_leaves_no_device_in_an_address(dashboard, server, homes):
    page = dashboard.open(token=None, stream=homes.name, device="home-1")
    page.get_by_label("Stay signed in").check()
    dashboard.sign_in(server.admin_token)
    dashboard.open(token=None, stream=homes.name, device="home-2")
    dashboard.expect_reports(SLOTS)
    with page.context.new_page() as tab:
        tab.goto(page.url)
        expect(tab.get_by_role("heading", level=1)).to_contain_text(homes.name)
        with page.expect_event("load"), tab.expect_event("load"):
            tab.get_by_role("button", name="Sign out").click()
        for each in (tab, page):
            expect(each.get_by_role("heading", level=1)).to_have_text("Sign in")
            assert each.url == f"{dashboard.url}/"
            assert server.admin_token not in each.evaluate(STORED)
    page.go_back()
    expect(page).to_have_url(f"{dashboard.url}/")


def test_signing_out_reaches_a_tab_that_is_on_another_page(dashboard, server, homes):
    page = dashboard.open(stream=homes.name, device="home-1")
    dashboard.expect_reports(SLOTS)
    page.goto("about:blank")
    with page.context.new_page() as tab:
        tab.goto(f"{dashboard.url}/#token={server.admin_token}")
        with tab.expect_event("load"):
            tab.get_by_role("button", name="Sign out").click()
    page.go_back(wait_until="commit")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert page.url == f"{dashboard.url}/"
    assert server.admin_token not in page.evaluate(STORED)


def test_another_token_replaces_the_stored_one(dashboard, server, homes):
    page = dashboard.open(token=None, stream=homes.name)
    page.get_by_label("Stay signed in").check()
    dashboard.sign_in(server.admin_token)
    dashboard.open(token=issue_token(server, role="read")["token"], stream=homes.name)
    expect(dashboard.field("Device")).to_be_disabled()
    assert server.admin_token not in page.evaluate(STORED)


def test_the_sign_in_page_says_where_tokens_come_from_and_links_to_the_api(dashboard):
    page = dashboard.open(token=None)
    expect(page.locator("#sign-in")).to_contain_text("hushwave.token")
    expect(page.locator("#sign-in")).to_contain_text("hushwave tokens create read")
    reference = page.get_by_role("link", name="API").evaluate("link => link.href")
    assert reference == f"{dashboard.url}/docs"
    assert page.request.get(reference).ok


def test_a_links_token_leaves_the_address_and_the_history(dashboard, homes):
    page = dashboard.open(stream=homes.name)
    dashboard.expect_reports(HOMES * SLOTS)
    assert dashboard.view == {"stream": homes.name}
    assert "token" not in str(page.evaluate("navigation.entries().map(entry => entry.url)"))


def test_new_reports_narrow_the_band_and_leave_the_zoom_alone(dashboard, server):
    readings = household_readings(slots=2 * SLOTS)
    stream = homes_stream(server, readings[:, :SLOTS])
    page = dashboard.open(stream=stream.name)
    plot = dashboard.plot("day-profile")
    before = plot.evaluate(BAND_WIDTH)
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 100, steps=4)
    # Drawing anew in the middle of the drag must not cut it short.
    send(server, stream, readings[:, SLOTS : SLOTS + 1], start=SLOTS)
    dashboard.wait_until(plot, f"({BAND_WIDTH})(plot) !== {before}")
    page.mouse.up()
    expect(page.get_by_role("button", name="Reset zoom")).to_be_visible()
    zoom = plot.evaluate("plot => plot.layout.xaxis.range")

    send(server, stream, readings[:, SLOTS:], start=SLOTS)
    dashboard.expect_reports(2 * HOMES * SLOTS)
    dashboard.wait_until(plot, f"({BAND_WIDTH})(plot) < {0.9 * before}")
    assert plot.evaluate("plot => plot.layout.xaxis.range") == zoom


def test_polls_use_the_etag_and_pause_while_the_page_is_hidden(
    new_dashboard, server, proxied_url, homes
):
    dashboard = new_dashboard(server, proxied_url)
    page = dashboard.page
    page.clock.install()
    dashboard.open(stream=homes.name)
    dashboard.plot("week-profile")
    dashboard.plot("spectrum")
    set_hidden = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden, True)
    already_asked = len(dashboard.requests)
    for _ in range(10):
        page.clock.fast_forward("01:00")
        page.wait_for_timeout(20)
    # Two of the five questions may have been waiting for their turn.
    assert len(dashboard.requests) <= already_asked + 2

    with page.expect_response(ESTIMATES) as answer:
        page.evaluate(set_hidden, False)
    assert answer.value.status == 304


def test_the_first_steps_stay_until_they_are_done_and_work_as_shown(
    new_dashboard, sqlite_url, tmp_path
):
    def run(script, admin_token=""):
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.defpath])
        environment = os.environ | {"PATH": path, "HUSHWAVE_ADMIN_TOKEN": admin_token}
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, check=True)

    with RunningServer(sqlite_url) as server:
        (tmp_path / "hushwave.token").write_text(server.admin_token)
        dashboard = new_dashboard(server)
        steps = dashboard.open().locator("pre:visible")
        expect(steps).to_have_count(3)
        settings, create, send_sample = steps.all_inner_texts()
        run(f"{settings}\n{create}")
        expect(dashboard.page.get_by_role("heading", level=1)).to_contain_text("no reports yet")
        assert steps.all_inner_texts() == [settings, send_sample]
        (tmp_path / "hushwave.token").unlink()
        run(f"{settings}\n{send_sample}", server.admin_token)
        dashboard.expect_reports(201_600)
        # The server stops before the tab closes.
        dashboard.expects_failed_requests = True


def test_the_page_says_when_the_server_is_gone_and_recovers(new_dashboard, sqlite_url):
    with RunningServer(sqlite_url) as server:
        stream = homes_stream(server)
        dashboard = new_dashboard(server)
        page = dashboard.open()
        dashboard.expect_reports(HOMES * SLOTS)

        dashboard.expects_failed_requests = True
        server.kill()
        expect(page.get_by_role("alert")).to_contain_text("The server is not answering")
        expect(dashboard.plot("spectrum")).to_be_visible()
        server.start()
        send(server, stream, household_readings(slots=1), start=SLOTS)
        dashboard.expect_reports(HOMES * (SLOTS + 1))
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_revoked_token_hides_the_data_and_a_new_one_brings_the_view_back(
    dashboard, server, homes
):
    dashboard.expects_failed_requests = True
    issued = issue_token(server, role="read")
    page = dashboard.open(token=issued["token"], stream=homes.name, to="2024-01-08")
    dashboard.expect_reports(HOMES * 7 * 48)
    server.http.delete(f"/v1/tokens/{issued['id']}").raise_for_status()
    expect(page.get_by_role("alert")).to_contain_text("refused this token")
    expect(page.locator("#tiles")).to_be_hidden()
    dashboard.sign_in(server.admin_token)
    expect(page.locator("#tiles")).to_be_visible()
    dashboard.expect_reports(HOMES * 7 * 48)


@pytest.mark.usefixtures("gaussian")
def test_a_token_for_one_stream_sees_it_alone_and_no_single_device(dashboard, server, homes):
    dashboard.expects_failed_requests = True
    page = dashboard.open(token=issue_token(server, role="read", stream=homes.name)["token"])
    dashboard.expect_reports(HOMES * SLOTS)
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_count(1)
    dashboard.open(token=None, stream=homes.name, device="home-1")
    expect(page.locator(".fault")).to_contain_text("export grant")
    expect(dashboard.field("Device")).to_be_disabled()
    expect(page.locator(".chart:visible")).to_have_count(0)


def test_an_ingest_token_is_told_that_it_cannot_read(dashboard, server, homes):
    dashboard.expects_failed_requests = True
    page = dashboard.open(token=issue_token(server, role="ingest", stream=homes.name)["token"])
    expect(page.get_by_role("alert")).to_contain_text("refused this token")


def test_a_deleted_stream_is_gone_and_its_successor_starts_afresh(dashboard, server):
    dashboard.expects_failed_requests = True
    stream = homes_stream(server)
    page = dashboard.open(stream=stream.name)
    dashboard.plot("spectrum")
    server.http.delete(f"/v1/streams/{stream.name}").raise_for_status()
    expect(page.get_by_role("heading", level=1)).to_have_text("No such stream")
    server.create_stream(name=stream.name, alpha=1.0, kernel={"name": "quantile"})
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{stream.name} has no reports yet")
    expect(page.locator("pre:visible").last).to_contain_text(f"YOUR-FILE --stream {stream.name}")
    expect(page.locator(".chart:visible")).to_have_count(0)


def test_a_busy_server_is_asked_again(dashboard, homes):
    dashboard.expects_failed_requests = True
    problem = {"type": "urn:hushwave:problem:busy", "detail": "too many scans"}
    busy = {"status": 429, "headers": {"Retry-After": "1"}, "json": problem}
    dashboard.page.route(ESTIMATES, lambda route: route.fulfill(**busy))
    page = dashboard.open(stream=homes.name)
    expect(page.get_by_role("alert")).to_contain_text("Too many scans")
    page.unroute(ESTIMATES)
    dashboard.expect_reports(HOMES * SLOTS)
    expect(page.get_by_role("status")).to_have_text("Live")


def test_a_slow_answer_to_an_earlier_view_is_dropped(dashboard, homes):
    held = []
    dashboard.page.route(re.compile(r"/estimate\?to=2024-01-08"), lambda route: held.append(route))
    with dashboard.page.expect_request(ESTIMATES):
        page = dashboard.open(stream=homes.name, to="2024-01-08")
    expect(page.locator("#spectrum")).to_contain_text("Estimating")
    dashboard.open(token=None, stream=homes.name)
    dashboard.expect_reports(HOMES * SLOTS)

    held[0].fulfill(response=held[0].fetch())
    page.wait_for_timeout(200)
    assert dashboard.tile("Reports").locator("strong").inner_text() == f"{HOMES * SLOTS:,}"


def test_a_request_that_hangs_is_warned_of_and_made_again(new_dashboard, server):
    stream = homes_stream(server)
    dashboard = new_dashboard(server)
    dashboard.expects_failed_requests = True
    page = dashboard.page
    page.clock.install()
    dashboard.open(stream=stream.name)
    dashboard.expect_reports(HOMES * SLOTS)
    held = []
    page.route(ESTIMATES, lambda route: route.continue_() if held else held.append(route))
    while not held:
        page.wait_for_timeout(50)
    send(server, stream, household_readings(slots=1), start=SLOTS)

    page.clock.fast_forward("00:11")
    expect(page.get_by_role("status")).to_have_text("Waiting")
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    page.clock.fast_forward("00:20")
    dashboard.expect_reports(HOMES * (SLOTS + 1))
    expect(page.get_by_role("status")).to_have_text("Live")


def test_a_proxys_404_is_shown_and_holds_up_no_other_chart(new_dashboard, server, homes):
    with Nginx(server.url, "if ($arg_period = day) { return 404; }") as proxy:
        dashboard = new_dashboard(server, proxy.url)
        dashboard.expects_failed_requests = True
        page = dashboard.open(stream=homes.name)
        expect(page.get_by_role("alert")).to_contain_text("a proxy, answered with status 404")
        expect(page.locator("#day-profile")).to_contain_text("could not be loaded")
        dashboard.plot("week-profile")
        expect(page.get_by_role("status")).to_have_text("Offline")
        proxy.restart()
        dashboard.plot("day-profile")
        expect(page.get_by_role("status")).to_have_text("Live")
