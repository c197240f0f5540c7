"""What the page shows of a stream, and what each control does to it."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.fleets import HOMES, SLOTS, homes_stream, household_readings

WEEK = 7 * 48


def ask(server, stream, question="estimate", **query):
    response = server.http.get(f"/v1/streams/{stream.name}/{question}", params=query)
    return response.raise_for_status().json()


def test_a_fleet_shows_the_servers_numbers_its_cycles_and_the_promise(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    estimate = ask(server, homes)
    dashboard.expect_reports(HOMES * SLOTS)
    expect(dashboard.tile("Reports")).to_contain_text(f"from {HOMES} devices")
    expect(dashboard.tile("Privacy")).to_contain_text("3 for a reading144 for a day")
    expect(page.locator("#privacy")).to_contain_text("20.1 times as likely")
    expect(page.locator("#privacy")).to_contain_text(f"{estimate['spectrum']['cutoff']} lags")
    expect(page.locator("#stream-facts")).to_contain_text("1 Jan 2024 to 28 Jan 2024")
    expect(page.locator("#headline")).to_contain_text(
        "24 h and 12 h. Readings are highest around 18"
    )
    for title, name in {"Mean": "mean", "Variance γ(0)": "variance"}.items():
        value, _, low, _, high = dashboard.tile(title).locator("dd").inner_text().split()
        shown = {"value": float(value), "low": float(low), "high": float(high)}
        assert shown == pytest.approx(estimate[name], rel=0.01)

    expect(dashboard.plot("spectrum").locator(".textpoint")).to_contain_text(["24 h", "12 h"])
    assert {"24 h", "7 d"} <= set(dashboard.ticks("spectrum").all_text_contents())
    assert dashboard.ticks("week-profile").all_text_contents()[:2] == ["Mon", "Tue"]
    drawn = dashboard.lines("autocorrelation")["All reports"]
    assert drawn == estimate["autocorrelation"]["value"][1 : len(drawn) + 1]
    assert dashboard.lines("histogram")["All reports"] == estimate["histogram"]["value"]
    for period in ("day", "week"):
        profile = ask(server, homes, "profile", period=period)
        assert dashboard.lines(f"{period}-profile")["All reports"] == profile["mean"]["value"]


def test_two_windows_are_compared_and_the_address_holds_them(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    page.get_by_text("Window, comparison and device").click()
    page.get_by_role("group", name="Window (Europe/Paris)").get_by_label("Before").fill(
        "2024-01-15"
    )
    page.get_by_role("group", name="Compare with").get_by_label("From").fill("2024-01-22")
    page.get_by_role("button", name="Apply").click()
    dashboard.expect_reports(HOMES * 2 * WEEK, HOMES * WEEK)
    assert dashboard.view == {
        "stream": homes.name,
        "to": "2024-01-15",
        "compare_from": "2024-01-22",
    }

    page.reload()
    expect(dashboard.plot("day-profile").locator(".legendtext")).to_have_count(2)
    assert dashboard.lines("day-profile") == {
        "Before 2024-01-15": ask(server, homes, "profile", to=2 * WEEK)["mean"]["value"],
        "From 2024-01-22": ask(server, homes, "profile", **{"from": 3 * WEEK})["mean"]["value"],
    }
    page.get_by_role("button", name="Clear").click()
    dashboard.expect_reports(HOMES * SLOTS)
    page.go_back()
    dashboard.expect_reports(HOMES * 2 * WEEK, HOMES * WEEK)


def test_one_device_is_picked_out_and_levels_are_taken_out(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    page.get_by_label("Within device").check()
    expect(dashboard.tile("Variance within a device").locator("strong")).not_to_have_text("…")
    rows = dashboard.download("Download the summary as CSV")
    variance = next(float(row["value"]) for row in rows if row["quantity"] == "variance")
    assert variance == ask(server, homes, within_device=True)["variance"]["value"]

    page.get_by_text("Window, comparison and device").click()
    page.get_by_label("Name").fill("home-7")
    page.keyboard.press("Enter")
    dashboard.expect_reports(SLOTS)
    assert dashboard.view == {"stream": homes.name, "within_device": "true", "device": "home-7"}


def test_an_untimed_stream_counts_in_slots_and_takes_the_papers_overlay(
    dashboard, server, gaussian, homes
):
    page = dashboard.open(stream=gaussian.name, to=50_000)
    dashboard.expect_reports(50_000)
    expect(page.locator(".chart:visible h2")).to_have_text(["Autocorrelation", "Spectrum"])
    expect(dashboard.plot("autocorrelation")).to_contain_text("Lag (slots)")
    page.get_by_label("All lags").check()
    page.get_by_label("Overlay the paper's estimator").check()
    expect(dashboard.plot("autocorrelation").locator(".legendtext")).to_have_count(2)
    paper = ask(server, gaussian, method="paper", to=50_000)["autocorrelation"]["value"]
    assert dashboard.lines("autocorrelation")["The same, by the paper's estimator"] == paper[1:]

    page.get_by_role("link", name=homes.name).click()
    dashboard.expect_reports(HOMES * SLOTS)
    expect(page.get_by_label("Overlay the paper's estimator")).to_be_hidden()


def test_the_spectrums_axes_switch_and_zoom_from_the_keyboard(dashboard, homes):
    page = dashboard.open(stream=homes.name)
    plot = dashboard.plot("spectrum")
    types = "plot => [plot.layout.xaxis.type, plot.layout.yaxis.type]"
    assert plot.evaluate(types) == ["log", "log"]
    page.get_by_label("Linear periods").focus()
    for key in ("Space", "Tab", "Space", "Tab", "Tab"):
        page.keyboard.press(key)
    expect(plot).to_be_focused()
    dashboard.wait_until(plot, "plot.layout.yaxis.type === 'linear'")
    assert plot.evaluate(types) == ["linear", "linear"]

    ticks = dashboard.ticks("spectrum")
    whole = ticks.all_text_contents()
    for key in ("+", "+", "ArrowLeft"):
        page.keyboard.press(key)
    expect(ticks).not_to_have_text(whole)
    page.keyboard.press("Escape")
    expect(ticks).to_have_text(whole)


def test_a_download_holds_every_number_of_the_answer(dashboard, server, homes):
    dashboard.open(stream=homes.name)
    rows = dashboard.download("Download the spectrum as CSV")
    spectrum = ask(server, homes)["spectrum"]
    for column in ("frequency", "value", "low", "high"):
        assert [float(row[column]) for row in rows] == spectrum[column]
    assert rows[0]["period_seconds"] == ""
    assert float(rows[-1]["period_seconds"]) == pytest.approx(3600)
    assert rows[0]["unit"] == "kWh² per radian"


def test_what_users_typed_stays_text(dashboard, server):
    unit = '=1,"<b>µ</b>&amp;%{y}<br>$x$'
    stream = homes_stream(server, unit=unit)
    page = dashboard.open(stream=stream.name)
    expect(dashboard.tile("Mean")).to_contain_text(unit)
    expect(dashboard.plot("day-profile").locator(".ytitle")).to_have_text(f"Mean ({unit})")
    dashboard.plot("histogram").hover()
    expect(page.locator("#histogram .hovertext")).to_contain_text(unit)
    assert dashboard.download("Download the daily profile as CSV")[0]["unit"] == f"'{unit}"

    dashboard.open(token=None, stream="<i>absent</i>")
    expect(page.locator("#missing-name")).to_have_text("<i>absent</i>")


def test_a_stream_without_a_zone_is_shown_in_utc(new_dashboard, server):
    stream = homes_stream(server, timezone=None, origin="2024-01-01T00:00:00Z")
    dashboard = new_dashboard(server, timezone_id="America/Los_Angeles")
    page = dashboard.open(stream=stream.name, to="2024-01-08")
    dashboard.expect_reports(HOMES * WEEK)
    expect(page.locator("#stream-facts")).to_contain_text("1 Jan 2024 to 28 Jan 2024")
    expect(dashboard.plot("day-profile")).to_contain_text("Time of day (UTC)")


def test_a_backward_window_is_refused_with_the_cause(dashboard, homes):
    dashboard.expects_failed_requests = True
    page = dashboard.open(stream=homes.name, to="2024-01-08", **{"from": "2024-01-15"})
    expect(page.locator("#notices")).to_contain_text("swap them")
    expect(page.locator(".chart:visible")).to_have_count(0)


def test_a_noisy_stream_says_how_many_reports_it_needs_instead_of_charting(dashboard, server):
    stream = homes_stream(server, household_readings(homes=3, slots=100), alpha=0.3)
    page = dashboard.open(stream=stream.name)
    needed = ask(server, stream)["reports_needed"]
    expect(page.locator("#notices")).to_contain_text(f"about {needed:,} to go")
    expect(page.locator(".chart:visible")).to_have_count(0)


def test_a_flat_profile_is_given_no_peak_hour(dashboard, server):
    readings = np.random.default_rng(4).uniform(0, 2, (HOMES, SLOTS))
    page = dashboard.open(stream=homes_stream(server, readings).name)
    dashboard.plot("day-profile")
    expect(page.locator("#spectrum")).to_contain_text("No peak stands out")
    expect(page.locator("#headline")).to_have_text(re.compile("^Readings 30 min apart"))


def test_gaps_in_a_profile_stay_gaps(dashboard, server):
    readings = household_readings()
    readings.reshape(HOMES, -1, 48)[:, :, 10:20] = np.nan
    dashboard.open(stream=homes_stream(server, readings).name)
    drawn = dashboard.lines("day-profile")["All reports"]
    assert [slot for slot, value in enumerate(drawn) if value is None] == list(range(10, 20))
    expect(dashboard.plot("day-profile").locator(".js-line")).to_have_count(2)


def test_the_page_fits_a_phone_and_follows_its_colours(new_dashboard, server, homes):
    phone = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
    dashboard = new_dashboard(server, color_scheme="dark", **phone)
    page = dashboard.open(stream=homes.name, compare_from="2024-01-15")
    title = dashboard.plot("spectrum").locator(".xtitle")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(dashboard.ticks("autocorrelation")).to_contain_text(["2 d", "4 d"])
    in_the_dark = title.evaluate("text => getComputedStyle(text).fill")
    page.emulate_media(color_scheme="light")
    expect(title).not_to_have_css("fill", in_the_dark)


def test_the_planner_sets_the_kernels_side_by_side(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    page.get_by_role("link", name="Planner").click()
    page.get_by_label("α for a reading").fill("2")
    page.keyboard.press("Enter")
    plan = server.http.get("/v1/plan", params={"alpha": 2, "margin": 0.02}).json()["kernels"]
    expect(page.locator(".result")).to_have_text([f"{each['reports']:,} reports" for each in plan])

    page.get_by_label("Given").select_option("reports")
    page.get_by_label("of", exact=True).fill("1e7")
    page.get_by_role("button", name="Plan").click()
    expect(page.locator(".result").first).to_contain_text("±")
    dashboard.expects_failed_requests = True
    page.get_by_label("α for a reading").fill("99")
    page.keyboard.press("Enter")
    expect(page.locator("#plan .notice")).to_contain_text("alpha")
