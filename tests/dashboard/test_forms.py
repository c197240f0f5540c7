"""The forms: selecting and comparing reports, and planning a stream."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import numbers_in
from tests.dashboard.fleets import (
    HOMES,
    SLOTS,
    WEEK,
    ask,
    homes_stream,
    household_readings,
    send,
)


def test_two_windows_are_compared_and_each_is_named_wherever_it_shows(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    dashboard.field("Before").fill("2024-01-02")
    dashboard.field("From", "Compare with").fill("2024-01-08")
    page.get_by_role("button", name="Apply").click()
    dashboard.expect_reports(HOMES * 48, HOMES * 3 * WEEK)
    assert dashboard.view == {
        "stream": homes.name,
        "to": "2024-01-02",
        "compare_from": "2024-01-08",
    }

    page.reload()
    one_day, weeks = "Before 2024-01-02", "From 2024-01-08"
    expect(dashboard.captions("spectrum")).to_contain_text([one_day, weeks])
    expect(dashboard.captions("spectrum").last).to_contain_text("does not explain: 24")
    dashboard.wait_until(dashboard.plot("day-profile"), "plot.data.filter(t => t.name).length > 1")
    assert dashboard.lines("day-profile") == {
        one_day: ask(server, homes, "profile", to=48)["mean"]["value"],
        weeks: ask(server, homes, "profile", **{"from": WEEK})["mean"]["value"],
    }
    dashboard.plot("profile-difference")
    tooltips = dashboard.tooltips("day-profile")
    for window in (one_day, weeks):
        expect(tooltips.filter(has_text=window)).to_have_count(1)
    dashboard.field("From")
    page.get_by_role("button", name="Clear").click()
    dashboard.expect_reports(HOMES * SLOTS)
    page.go_back()
    dashboard.expect_reports(HOMES * 48, HOMES * 3 * WEEK)


def test_two_segments_are_compared_by_the_server(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    dashboard.field("feeder").select_option("north (20 devices)")
    dashboard.field("feeder", "Compare with").select_option("south (20 devices)")
    page.get_by_role("button", name="Apply").click()
    dashboard.expect_reports(HOMES * SLOTS // 2, HOMES * SLOTS // 2)

    answer = ask(server, homes, "compare", where="feeder:north", other_where="feeder:south")
    name = "feeder: north minus feeder: south"
    assert dashboard.lines("profile-difference") == {name: answer["profile"]["value"]}
    drawn = dashboard.lines("autocorrelation-difference")[name]
    assert drawn == answer["autocorrelation"]["value"][1 : len(drawn) + 1]
    verdict = page.locator("#difference .verdict").inner_text()
    assert numbers_in(verdict)[:3] == pytest.approx(list(answer["mean"].values()), abs=0.001)
    assert ("differ by more than" in verdict) == answer["rejected"]
    expect(page.locator("#difference .notice")).to_contain_text(answer["findings"][-1]["message"])


def test_weekdays_are_compared_with_weekends_but_not_with_themselves(dashboard, server, homes):
    page = dashboard.open(stream=homes.name, days="mon-fri", compare_days="sat,sun")
    dashboard.expect_reports(HOMES * 20 * 48, HOMES * 8 * 48)
    answer = ask(server, homes, "compare", days="mon-fri", other_days="sat,sun")
    assert list(dashboard.lines("profile-difference").values()) == [answer["profile"]["value"]]
    expect(page.locator("#spectrum")).to_be_hidden()

    dashboard.expects_failed_requests = True
    dashboard.open(token=None, stream=homes.name, compare_days="sat,sun")
    expect(page.locator("#difference")).to_contain_text("The two selections overlap")
    expect(page.locator("#difference")).not_to_contain_text("other_")
    dashboard.expect_reports(HOMES * SLOTS, HOMES * 8 * 48)


def test_dragging_across_the_dates_chooses_the_window(dashboard, homes):
    page = dashboard.open(stream=homes.name)
    dashboard.plot("day-profile")
    # The 28 days' points lie 1/27 of the width apart.
    dashboard.drag("dates", 6.5 / 27, 13.5 / 27)
    dashboard.expect_reports(HOMES * WEEK)
    assert dashboard.view == {"stream": homes.name, "from": "2024-01-08", "to": "2024-01-15"}
    expect(page.locator("#dates")).to_contain_text("The mean reading in each hour")
    page.get_by_label("Totals").check()
    expect(page.locator("#dates")).to_contain_text("The total of the readings")
    rows = dashboard.download("Download the load over dates as CSV")
    assert (len(rows), rows[0]["start"], rows[0]["quantity"]) == (
        168,
        "2024-01-07T23:00:00Z",
        "total",
    )
    page.get_by_role("button", name="All dates").click()
    dashboard.expect_reports(HOMES * SLOTS)


def test_a_device_and_within_device_are_named_on_the_page_and_in_files(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    page.get_by_label("Within device").check()
    expect(dashboard.captions("autocorrelation")).to_contain_text("within device It is")
    rows = dashboard.download("Download the summary as CSV")
    variance = next(row for row in rows if row["quantity"] == "variance")
    assert float(variance["value"]) == ask(server, homes, within_device=True)["variance"]["value"]
    assert variance["series"] == "All reports · within device"
    assert dashboard.file_name == f"{homes.name}-summary-All-reports-within-device.csv"

    dashboard.field("Device").fill("home-7")
    page.keyboard.press("Enter")
    dashboard.expect_reports(SLOTS)
    assert dashboard.view == {"stream": homes.name, "within_device": "true", "device": "home-7"}
    page.locator("#selection summary").click()
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_have_text(f"{homes.name} Device home-7 · within device")
    expect(dashboard.captions("day-profile")).to_contain_text("Device home-7")
    rows = dashboard.download("Download the daily profile as CSV")
    assert {row["series"] for row in rows} == {"Device home-7"}
    assert dashboard.file_name == f"{homes.name}-day-profile-Device-home-7.csv"


def test_a_switch_that_the_address_says_is_false_is_off(dashboard, homes):
    page = dashboard.open(stream=homes.name, within_device="false", all_lags="0")
    assert list(dashboard.lines("autocorrelation")) == ["All reports"]
    expect(page.locator("#stream input:checked")).to_have_count(0)


def test_a_bad_selection_is_explained_at_its_field(dashboard, homes):
    dashboard.expects_failed_requests = True
    for view, group, label, cause in [
        ({"from": "2024-01-15", "to": "2024-01-08"}, "Show", "From", "The window ends before it"),
        ({"device": "home-77"}, "Show", "Device", "No device of this name"),
        ({"where": "feeder:west"}, "Show", "feeder", "has no such value"),
        ({"compare_device": "home-77"}, "Compare with", "Device", "No device of this name"),
    ]:
        page = dashboard.open(stream=homes.name, **view)
        expect(page.locator(".fault", has_text=cause)).to_be_visible()
        expect(dashboard.field(label, group)).to_have_accessible_description(re.compile(cause))
        expect(page.locator("#notices :is(.bad, progress)")).to_have_count(0)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(".fault")).to_have_count(0)


def test_a_dragged_window_follows_a_change_of_the_clocks(dashboard, server):
    # In Paris, 27 October 2024 has 25 hours, and shows 02:00 twice.
    stream = homes_stream(server, household_readings(slots=WEEK), origin="2024-10-24T00:00+02:00")
    page = dashboard.open(stream=stream.name, step="day")
    dashboard.plot("week-profile")
    dashboard.drag("dates", 2.5 / 6, 3.5 / 6)
    dashboard.expect_reports(HOMES * 50)
    page.get_by_label("Step").select_option("hour")
    dashboard.wait_until(dashboard.plot("dates"), "plot.data[1].x.length === 25")
    dashboard.drag("dates", 2.5 / 24, 12.5 / 24)
    dashboard.expect_reports(HOMES * 20)
    window = dashboard.view["from"], dashboard.view["to"]
    assert window == ("2024-10-27T01:00:00Z", "2024-10-27T12:00")


@pytest.fixture(scope="module")
def weekly(server):
    """Four weeks from each of 200 homes, as epochs that start on Mondays."""
    weeks = household_readings(homes=200).reshape(200, 4, WEEK)
    kernel = {"name": "sketch", "low": 0, "high": 2, "epoch": WEEK}
    return homes_stream(server, weeks, alpha=6.0, kernel=kernel)


def test_a_dragged_window_of_a_sketch_stream_holds_the_dragged_dates(dashboard, weekly):
    dashboard.open(stream=weekly.name)
    dashboard.expect_reports(800)
    dashboard.plot("day-profile")
    dashboard.drag("dates", 8.5 / 27, 11.5 / 27)
    dashboard.expect_reports(200)
    assert dashboard.view == {"stream": weekly.name, "from": "2024-01-08", "to": "2024-01-15"}


def test_a_part_of_the_week_counts_all_of_a_sketch_stream_s_epochs(dashboard, weekly):
    dashboard.open(stream=weekly.name, days="mon-fri", compare_days="sat", compare_hours="17-20")
    dashboard.expect_reports(800, 800)
    expect(dashboard.tile("Reports").locator("small")).to_have_text(["from 200 devices"] * 2)


def test_a_typed_window_of_a_sketch_stream_is_named_as_the_server_moved_it(dashboard, weekly):
    typed = {"from": "2024-01-03", "to": "2024-01-10", "compare_from": "2024-01-16"}
    page = dashboard.open(stream=weekly.name, **typed)
    dashboard.expect_reports(200, 200)
    first, other = "From 2024-01-08, before 2024-01-15", "From 2024-01-22"
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{weekly.name} {first} vs {other}")
    expect(page.locator("#difference .key")).to_have_text(f"{first} minus {other}")
    expect(dashboard.captions("dates").locator("strong")).to_have_text([first, other])
    rows = dashboard.download("Download the load over dates as CSV")
    assert rows[0]["series"] == first
    assert "From-2024-01-08-before-2024-01-15" in dashboard.file_name
    assert dashboard.view == {"stream": weekly.name, **typed}


def test_a_moved_bound_without_a_clock_is_named_as_an_index(dashboard, server):
    stream = server.create_stream(kernel={"name": "sketch", "low": 0, "high": 2, "epoch": 48})
    send(server, stream, household_readings(homes=1, slots=96).reshape(1, 2, 48))
    page = dashboard.open(stream=stream.name, to="5")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{stream.name} Before 48")


def test_a_checkbox_keeps_what_is_typed_and_not_yet_applied(dashboard, homes):
    page = dashboard.open(stream=homes.name)
    dashboard.field("From").fill("2024-01-08")
    dashboard.field("Device").fill("home-3")
    dashboard.field("feeder").select_option("feeder:south")
    page.get_by_label("Within device").check()
    expect(page.get_by_role("heading", level=1)).to_contain_text("within device")
    page.get_by_role("button", name="Apply").click()
    dashboard.expect_reports(3 * WEEK)
    assert dashboard.view["where"] == "feeder:south"


def test_the_planner_recommends_a_kernel_and_blames_a_field_in_few_words(dashboard, server, homes):
    page = dashboard.open(stream=homes.name)
    page.get_by_role("link", name="Planner").click()
    page.get_by_label("Privacy loss α").fill("3")
    page.keyboard.press("Enter")
    asked = {"alpha": 3, "margin": 0.05, "devices": 5000, "interval_seconds": 1800}
    plan = server.http.get("/v1/plan", params=asked | {"low": 0, "high": 2}).json()
    expect(page.locator("#plan .verdict")).to_have_text(plan["why"])
    expect(page.locator(".recommended h2")).to_contain_text(plan["recommended"])
    boxes = [card.bounding_box() for card in page.locator(".kernels .card").all()]
    first = min(boxes, key=lambda box: (box["y"], box["x"]))
    assert page.locator(".recommended").bounding_box() == first
    expect(page.locator(".kernels dl")).to_contain_text(
        [each["privacy"] for each in plan["kernels"]]
    )

    page.get_by_label("Given").select_option("reports")
    page.get_by_label("of", exact=True).fill("1e7")
    page.get_by_role("button", name="Plan").click()
    expect(page.locator(".result").first).to_contain_text("±")
    dashboard.expects_failed_requests = True
    mean = page.get_by_role("spinbutton", name="Mean")
    mean.fill("1e60")
    mean.press("Enter")
    expect(mean).to_have_accessible_description("Mean must be at most 1e+49.")
    mean.clear()
    devices = page.get_by_role("spinbutton", name="Devices")
    devices.fill("1e30")
    devices.press("Enter")
    expect(devices).to_have_accessible_description(re.compile("^Devices must be at most"))
