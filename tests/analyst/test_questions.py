"""Estimates, profiles, tests and plans, through `Analyst`."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from hushwave_client import InvalidInput, errors
from hushwave_client.analyst.render import formatting
from hushwave_shared.results import Interval


def test_an_estimate_is_the_servers_answer_as_arrays(analyst, server, homes):
    options = {"max_lag": 96, "points": 33, "level": 0.9, "units": "hertz", "within_device": True}
    estimate = analyst.estimate(homes, **options)
    answer = server.http.get(f"/v1/streams/{homes}/estimate", params=options).json()

    assert estimate.autocorrelation.value.dtype == np.float64
    assert estimate.autocorrelation.value.shape == (97,)
    assert estimate.model_dump(mode="json") == answer


@pytest.mark.parametrize(
    "second_day",
    [
        48,
        np.int32(48),
        "48",
        "2024-01-02",
        "2024-01-02T01:00+02:00",
        date(2024, 1, 2),
        datetime(2024, 1, 2),
        datetime(2024, 1, 1, 23, tzinfo=UTC),
        np.datetime64("2024-01-02", "D"),
        np.datetime64("2024-01-02", "ns"),
        pd.Timestamp("2024-01-02", tz="Europe/Amsterdam"),
    ],
    ids=repr,
)
def test_a_window_is_given_by_index_or_by_time(analyst, homes, second_day):
    assert analyst.estimate(homes, stop=second_day).reports == 100 * 48
    assert analyst.profile(homes, start=second_day, device="home-0001").reports == 27 * 48


@pytest.mark.parametrize("bound", [1.5, True, [1], pd.NaT, np.datetime64("NaT"), "soon", -1])
def test_what_is_neither_an_index_nor_a_time_is_refused(analyst, homes, bound):
    with pytest.raises((InvalidInput, errors.Rejected), match=r"^(start|from): "):
        analyst.estimate(homes, start=bound)


def test_a_misspelt_option_is_named(analyst, homes):
    with pytest.raises(InvalidInput, match="maxlag: unknown field"):
        analyst.estimate(homes, maxlag=5)


def test_frames_hold_one_quantity_or_all(analyst, homes):
    estimate = analyst.estimate(homes)
    lags, everything = estimate.to_frame("autocorrelation"), estimate.to_frame()

    assert list(lags) == ["lag", "pairs", "value", "low", "high", "smoothed"]
    assert lags["value"].tolist() == estimate.autocorrelation.value.tolist()
    assert everything.query("quantity == 'mean'")["high"].item() == estimate.mean.high
    assert everything["quantity"].value_counts()["histogram"] == 16


@pytest.mark.parametrize("units", ["radians", "hertz"])
def test_the_spectrums_frame_gives_periods_in_either_unit(analyst, homes, units):
    spectrum = analyst.estimate(homes, units=units, points=49).to_frame("spectrum")
    assert spectrum["period_seconds"][[2, 48]].tolist() == pytest.approx([86400, 3600])


def test_the_frame_of_an_unknown_quantity_gives_the_reason(analyst, empty):
    estimate = analyst.estimate(empty)
    with pytest.raises(InvalidInput, match="no spectrum") as refusal:
        estimate.to_frame("spectrum")
    assert estimate.reason in str(refusal.value)


def test_a_profile_peaks_in_the_local_evening(analyst, homes):
    day = analyst.profile(homes).to_frame().set_index("label")
    assert day["value"].idxmax() in ("18:00", "18:30", "19:00")
    assert len(analyst.profile(homes, period="week").to_frame()) == 336


def test_tests_tell_a_true_value_from_a_false_one(analyst, sensor):
    assert not analyst.lag_test(sensor, 1, autocorrelation=0.6, level=0.999).rejected
    assert analyst.lag_test(sensor, 1).to_frame()["rejected"].item()
    assert analyst.independence_test(sensor).to_frame()["p_value"].item() < 1e-6


def test_a_plan_sets_the_kernels_side_by_side(analyst):
    reports = analyst.plan(1, margin=0.02, devices=1).to_frame().set_index("kernel")["reports"]
    assert set(reports.index) == {"laplace", "quantile", "range", "sketch"}
    assert reports["quantile"] < reports["laplace"]


def test_figures_name_their_peaks(analyst, homes, sensor, texts_of):
    assert "12 h" in texts_of(analyst.estimate(homes).plot())
    assert "Period (slots)" in texts_of(analyst.estimate(sensor, method="paper").plot())
    assert "Sun" in texts_of(analyst.profile(homes, period="week").plot())
    assert "quantile" in texts_of(analyst.plan(1, reports=10**6).plot())


def test_the_figure_of_an_empty_stream_gives_the_reason_and_no_chart(analyst, empty, texts_of):
    for answer in (analyst.estimate(empty), analyst.profile(empty)):
        figure = answer.plot()
        assert not figure.axes
        assert answer.reason[:40] in texts_of(figure)


def test_a_unit_stays_text_in_a_figure(analyst, homes, texts_of):
    estimate = analyst.estimate(homes).model_copy(update={"unit": r"$\nonsense$"})
    assert r"Reading ($\nonsense$)" in texts_of(estimate.plot(r"$\frac$"))


@pytest.mark.parametrize(
    ("numbers", "cells"),
    [
        ((0.21234, 0.2011, 0.2236), ("0.212", "0.201 to 0.224")),
        ((-0.0001, -0.11, 0.11), ("0.00", "-0.11 to 0.11")),
        ((50_000.0123, 50_000.011, 50_000.014), ("50,000.0123", "50,000.0110 to 50,000.0140")),
        ((123_456.7, 120_000.1, 127_000.9), ("123,457", "120,000 to 127,001")),
        ((2e-20, 1e-20, 3e-20), ("2e-20", "1e-20 to 3e-20")),
        ((0.123456, None, None), ("0.1235", "")),
        ((float("nan"), None, None), ("?", "")),
    ],
)
def test_numbers_keep_the_digits_that_their_interval_supports(numbers, cells):
    value, low, high = numbers
    assert formatting.interval_cells(Interval(value=value, low=low, high=high)) == cells


def test_a_plan_takes_lengths_of_time_and_leads_with_its_advice(analyst, hushwave, texts_of):
    homes = {"low": 0, "high": 2, "devices": 5000, "interval": "30m"}
    plan = analyst.plan(2, quantity="mean", margin=0.03, epoch="14d", **homes)
    chosen = plan.to_frame().set_index("recommended").loc[True]
    assert (chosen["kernel"], chosen["epoch"], chosen["days"] % 14) == ("sketch", 672, 0)
    assert str(plan).startswith("Choose sketch.") and "Choose sketch." in texts_of(plan.plot())
    line = "plan --alpha 2 --low 0 --high 2 --devices 5000 --interval 30m --epoch 14d"
    assert hushwave(f"{line} --quantity mean --margin 0.03").stdout == f"{plan}\n"
