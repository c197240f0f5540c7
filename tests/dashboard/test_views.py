"""What the page shows of a stream, and how its charts are read."""

import re
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from hushwave_server.demo.simulators import GaussianArma
from tests.dashboard.browser import numbers_in
from tests.dashboard.fleets import (
    HOMES,
    SLOTS,
    WEEK,
    ask,
    homes_stream,
    household_readings,
    send,
    set_labels,
    sketch_stream,
)

PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True}


def row_of(band, row):
    return [band[part][row] for part in ("value", "low", "high")]


def test_a_fleet_shows_the_servers_numbers_its_cycles_and_the_promise(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    estimate = ask(server, homes)
    dashboard.expect_reports(HOMES * SLOTS)
    expect(dashboard.tile("Reports")).to_contain_text(f"from {HOMES} devices")
    expect(dashboard.tile("Privacy")).to_contain_text("3 for a reading52,560 a year")
    expect(page.locator("#privacy")).to_contain_text("20.1 times as likely")
    expect(page.locator("#privacy")).to_contain_text(f"{estimate['spectrum']['cutoff']} lags")
    expect(page.locator("#stream-facts")).to_contain_text("1 Jan 2024 to 28 Jan 2024")
    day = ask(server, homes, "profile")
    highest = day["mean"]["label"][day["peak"]["likeliest"]]
    expect(page.locator("#headline")).to_contain_text(
        f"24 h and 12 h. Readings are highest around {highest}"
    )
    for title, name in {"Mean": "mean", "Variance": "variance"}.items():
        value, _, low, _, high = dashboard.tile(title).first.locator("dd").inner_text().split()
        shown = {"value": float(value), "low": float(low), "high": float(high)}
        assert shown == pytest.approx(estimate[name], rel=0.01)

    expect(dashboard.plot("spectrum").locator(".textpoint")).to_contain_text(["24 h", "12 h"])
    assert {"24 h", "7 d"} <= set(dashboard.ticks("spectrum").all_text_contents())
    assert dashboard.ticks("week-profile").all_text_contents()[:2] == ["Mon", "Tue"]
    drawn = dashboard.lines("autocorrelation")["All reports"]
    assert drawn == estimate["autocorrelation"]["value"][1 : len(drawn) + 1]
    smoothed = dashboard.plot("autocorrelation").evaluate("plot => plot.data.at(-1).y")
    assert smoothed == estimate["autocorrelation"]["smoothed"][1 : len(drawn) + 1]
    assert dashboard.lines("dates")["All reports"] == ask(server, homes, "series")["mean"]["value"]
    assert dashboard.lines("histogram")["All reports"] == estimate["histogram"]["value"]
    for period in ("day", "week"):
        profile = ask(server, homes, "profile", period=period)
        assert dashboard.lines(f"{period}-profile")["All reports"] == profile["mean"]["value"]


def test_an_untimed_stream_counts_in_slots_and_takes_the_papers_overlay(
    dashboard, server, gaussian, homes
):
    page = dashboard.open(stream=gaussian.name, to=50_000)
    dashboard.expect_reports(50_000)
    expect(page.locator(".chart:visible h2")).to_have_text(["Autocorrelation", "Spectrum"])
    expect(dashboard.plot("autocorrelation")).to_contain_text("Lag (slots)")
    page.get_by_label("All lags").check()
    page.get_by_label("Overlay the paper's estimator").check()
    dashboard.wait_until(dashboard.plot("spectrum"), "plot.data.filter(t => t.name).length > 1")
    paper = ask(server, gaussian, method="paper", to=50_000)["autocorrelation"]["value"]
    name = "Before 50000 · the paper's estimator"
    assert dashboard.lines("autocorrelation")[name] == paper[1:]
    expect(page.locator("#notices .remark")).to_contain_text("Bell-shaped readings are assumed")
    dashboard.open(token=None, stream=gaussian.name, to=50_000, compare_from=50_000, paper="true")
    expect(page.locator("#legend span")).to_have_text(["Before 50000", name, "From 50000"])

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
    unit, label, value = '=1,"<b>µ</b>&amp;%{y}<br>$x$', "=<i>a</i>", "b:&c=#%{x}<br>/"
    stream = homes_stream(server, unit=unit)
    set_labels(server, stream, label, value)
    page = dashboard.open(stream=stream.name)
    dashboard.field(label).select_option(f"{value} (40 devices)")
    page.get_by_role("button", name="Apply").click()
    assert dashboard.view["where"] == f"{label}:{value}"
    name = f"{label}: {value}"
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    expect(dashboard.tile("Mean")).to_contain_text(unit)
    expect(dashboard.plot("day-profile").locator(".ytitle")).to_have_text(f"Mean ({unit})")
    row = dashboard.download("Download the daily profile as CSV")[0]
    assert (row["unit"], row["series"]) == (f"'{unit}", f"'{name}")
    assert dashboard.file_name == f"{stream.name}-day-profile-i-a-i-b-c-x-br.csv"
    dashboard.plot("week-profile")
    tooltip = dashboard.tooltips("histogram", 0.1)
    expect(tooltip).to_contain_text(unit)
    expect(tooltip).to_contain_text(name)

    dashboard.open(token=None, stream="<i>absent</i>")
    expect(page.locator("#missing-name")).to_have_text("<i>absent</i>")


@pytest.mark.parametrize(("low", "high", "unit"), [(49.98, 50.02, "Hz"), (0, 20_000, "W")])
def test_a_tooltip_has_the_digits_to_show_its_interval(dashboard, server, low, high, unit):
    readings = low + household_readings().clip(0, 2) * (high - low) / 2
    kernel = {"name": "range", "low": low, "high": high}
    stream = homes_stream(server, readings, kernel=kernel, unit=unit)
    dashboard.open(stream=stream.name)
    dashboard.plot("week-profile")
    tooltip = dashboard.tooltips("day-profile", 24 / 47)
    expect(tooltip).to_contain_text("12:00")
    truth = row_of(ask(server, stream, "profile")["mean"], 24)
    shown = numbers_in(tooltip.text_content().split("12:00")[1])
    assert shown == pytest.approx(truth, abs=(truth[2] - truth[1]) / 20)


def test_a_finding_stands_once_above_the_numbers_that_it_qualifies(dashboard, server):
    stream = homes_stream(server, 5 * household_readings())
    page = dashboard.open(stream=stream.name)
    dashboard.plot("week-profile")
    findings = ask(server, stream)["findings"]
    clipped = next(each["message"] for each in findings if each["code"] == "clipped")
    notice = page.locator(".notice", has_text="Readings are clipped")
    expect(notice).to_contain_text(clipped)
    assert notice.bounding_box()["y"] < dashboard.tile("Mean").bounding_box()["y"]
    assert "highest" not in page.locator("main").inner_text().lower()
    assert "clipped" in dashboard.download("Download the summary as CSV")[0]["findings"]


def test_a_sketch_stream_gives_its_own_promise(dashboard, server):
    stream = sketch_stream(server)
    page = dashboard.open(stream=stream.name)
    expect(dashboard.tile("Privacy")).to_contain_text("6 for an epoch of 2 d1,095 a year")
    expect(page.locator("#privacy")).to_contain_text("All the readings of 2 d are hidden together")
    expect(page.locator("#notices")).to_contain_text("Dependence within an epoch")
    assert dashboard.lines("histogram")["All reports"] == ask(server, stream)["histogram"]["value"]
    dashboard.plot("dates")
    for option in ("Within device", "Totals"):
        expect(page.get_by_label(option)).to_be_hidden()


def test_stray_clocks_stretch_neither_the_heading_nor_the_dates(dashboard, server):
    stream = server.create_stream(alpha=3.0, interval_seconds=1800)
    for readings, time in [
        (np.ones((1, 1)), "1970-01-01"),
        (household_readings(), "2024-01-01"),
        (np.ones((1, 1)), "2028-01-04"),
    ]:
        send(server, stream, readings, start=int(stream.index_at(f"{time}T00:00Z")))
    page = dashboard.open(stream=stream.name)
    expect(page.locator("#stream-facts")).to_contain_text(
        "1 Jan 2024 to 28 Jan 2024, and 2 reports dated far outside"
    )
    assert len(dashboard.lines("dates")["All reports"]) == 28
    assert len(dashboard.download("Download the load over dates as CSV")) == 30


def test_a_stream_without_a_zone_is_shown_in_utc(new_dashboard, server):
    stream = homes_stream(server, timezone=None, origin="2024-01-01T00:00:00Z")
    dashboard = new_dashboard(server, timezone_id="America/Los_Angeles")
    page = dashboard.open(stream=stream.name, to="2024-01-08")
    dashboard.expect_reports(HOMES * WEEK)
    expect(page.locator("#stream-facts")).to_contain_text("1 Jan 2024 to 28 Jan 2024")
    expect(dashboard.plot("day-profile")).to_contain_text("Time of day (UTC)")


def test_a_zoom_that_would_show_nothing_is_dropped(dashboard, homes):
    page = dashboard.open(stream=homes.name, all_lags="true")
    plot = dashboard.plot("autocorrelation")
    for key in ("End", "+", "+"):
        plot.press(key)
    dashboard.wait_until(plot, "plot.layout.xaxis.range[0] > 7 * 86400")
    page.get_by_label("All lags").uncheck()
    dashboard.wait_until(plot, "`${plot.layout.xaxis.range}` === `1800,${2 * 86400}`")
    expect(page.get_by_role("button", name="Reset zoom")).to_be_hidden()


def test_the_lag_of_a_day_is_in_words_and_within_reach_of_keys_and_pointer(
    dashboard, server, homes
):
    page = dashboard.open(stream=homes.name)
    truth = pytest.approx(row_of(ask(server, homes)["autocorrelation"], 48), abs=0.005)
    plot = dashboard.plot("autocorrelation")
    caption = page.locator("#autocorrelation .captions").inner_text()
    assert numbers_in(caption.split("at 24\xa0h")[0])[-3:] == truth
    for key in ["PageDown"] * 5 + ["ArrowLeft"] * 2:
        plot.press(key)
    expect(dashboard.readout("autocorrelation")).to_contain_text("Lag 24 h:")
    assert numbers_in(dashboard.readout("autocorrelation").inner_text())[1:] == truth
    dashboard.plot("week-profile")
    expect(dashboard.tooltips("autocorrelation", 47 / 95)).to_contain_text(
        re.compile(r"Lag 24 h0\.")
    )


def test_fingers_read_points_zoom_and_choose_the_window(new_dashboard, server, homes):
    dashboard = new_dashboard(server, **PHONE)
    page = dashboard.open(stream=homes.name)
    screen = page.context.new_cdp_session(page)

    def touch(figure, *moments):
        """Each moment has the place of each finger, as a share of the chart's width."""
        pixels = [[dashboard.point_at(figure, share) for share in each] for each in moments]
        kinds = ["touchStart"] + ["touchMove"] * (len(moments) - 1) + ["touchEnd"]
        for kind, fingers in zip(kinds, [*pixels, []], strict=True):
            points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(fingers)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    for figure in ("dates", "day-profile", "week-profile"):
        dashboard.plot(figure)
    touch("autocorrelation", [46 / 95])
    expect(dashboard.readout("autocorrelation")).to_contain_text("Lag 23 h 30 min:")
    page.locator("#autocorrelation").get_by_role("button", name="Next point").tap()
    expect(dashboard.readout("autocorrelation")).to_contain_text("Lag 24 h:")
    touch("autocorrelation", [0.4, 0.6], [0.3, 0.7], [0.1, 0.9])
    width = "(plot.layout.xaxis.range[1] - plot.layout.xaxis.range[0]) / 3600"
    dashboard.wait_until(dashboard.plot("autocorrelation"), f"Math.abs({width} - 12) < 1")
    touch("dates", [6.5 / 27], [10 / 27], [13.5 / 27])
    dashboard.expect_reports(HOMES * WEEK)


def test_a_noisy_stream_says_how_many_reports_it_needs_and_for_what(dashboard, server):
    stream = homes_stream(server, household_readings(homes=3, slots=100), alpha=0.3)
    page = dashboard.open(stream=stream.name)
    needed = ask(server, stream)["reports_needed"]
    expect(page.locator("#notices")).to_contain_text(f"about {needed:,} to go")
    expect(page.locator("#notices")).to_contain_text("No autocorrelation or spectrum")
    expect(page.locator(":is(#autocorrelation, #spectrum):visible")).to_have_count(0)


def test_a_flat_profile_is_given_no_peak_hour(dashboard, server):
    readings = np.random.default_rng(4).uniform(0, 2, (HOMES, SLOTS))
    page = dashboard.open(stream=homes_stream(server, readings).name)
    dashboard.plot("day-profile")
    expect(page.locator("#spectrum")).to_contain_text("No cycle is named")
    expect(page.locator("#headline")).to_be_empty()


def test_the_headline_is_not_sure_of_one_of_two_equal_peaks(dashboard, server):
    day = np.full(48, 0.8)
    day[[16, 38]], day[[47, 0]] = 1.8, 0.1
    stream = homes_stream(server, np.tile(day, (HOMES, 7)))
    expect(dashboard.open(stream=stream.name).locator("#headline")).to_contain_text(
        re.compile(r"are perhaps highest around (08|19):00 and lowest around (23:30|00:00)")
    )


def test_a_lone_day_is_named_once_and_drawn_with_its_interval(dashboard, server):
    stream = homes_stream(server, household_readings(slots=48))
    page = dashboard.open(stream=stream.name, step="day")
    expect(page.locator("#stream-facts")).to_have_text(re.compile("· 1 Jan 2024$"))
    expect(dashboard.plot("dates").locator(".yerror")).to_have_count(1)


def test_the_labels_of_a_logarithmic_axis_stay_apart(dashboard, server):
    # This spectrum spans between one and two decades.
    readings = GaussianArma(np.random.default_rng(4), ar=[0.6]).advance(50_000)
    stream = server.create_stream(alpha=8.0, kernel={"name": "range", "low": -4, "high": 4})
    send(server, stream, readings)
    dashboard.open(stream=stream.name)
    labels = dashboard.plot("spectrum").locator(".ytick text")
    boxes = labels.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
    boxes.sort(key=lambda box: box["top"])
    assert len(boxes) > 2
    assert all(upper["bottom"] <= lower["top"] for upper, lower in pairwise(boxes))


def test_gaps_in_a_profile_stay_gaps(dashboard, server):
    readings = household_readings()
    readings.reshape(HOMES, -1, 48)[:, :, 10:20] = np.nan
    dashboard.open(stream=homes_stream(server, readings).name)
    drawn = dashboard.lines("day-profile")["All reports"]
    assert [slot for slot, value in enumerate(drawn) if value is None] == list(range(10, 20))
    expect(dashboard.plot("day-profile").locator(".js-line")).to_have_count(2)


def test_the_page_fits_a_phone_and_follows_its_colours(new_dashboard, server, homes):
    dashboard = new_dashboard(server, color_scheme="dark", **PHONE)
    page = dashboard.open(stream=homes.name, to="2024-01-15", compare_from="2024-01-15")
    title = dashboard.plot("spectrum").locator(".xtitle")
    dashboard.field("feeder").tap()
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    expect(dashboard.ticks("autocorrelation")).to_contain_text(["12 h", "24 h"])
    in_the_dark = title.evaluate("text => getComputedStyle(text).fill")
    page.emulate_media(color_scheme="light")
    expect(title).not_to_have_css("fill", in_the_dark)
