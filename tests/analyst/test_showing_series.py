import numpy as np
import pandas as pd
import pytest

from hushwave_client.analyst.answers import Series
from hushwave_server.estimation import SeriesOptions, series
from tests.support.reports import make_load_stream
from tests.support.study.simulate import privatized


def answer(stream, readings, step):
    reports = privatized(stream, readings, np.random.default_rng(0))
    return Series.model_validate_json(series(reports, SeriesOptions(step=step)).model_dump_json())


def test_a_series_shows_local_dates_and_its_peak(texts_of):
    stream = make_load_stream(timezone="Europe/Zurich", origin="2024-01-01", unit="kWh")
    days = answer(
        stream, np.tile(np.repeat(np.where(np.arange(40) == 14, 1, 0.4), 48), (20, 1)), "day"
    )
    assert "38,400 reports from 20 devices" in str(days)
    assert "Readings (kWh) by day, Europe/Zurich: the last 31 of 40" in str(days)
    assert "Highest at 2024-01-15 " in str(days) and "2024-01-15" in texts_of(days.plot())
    peak = days.to_frame().iloc[14]
    assert peak["start"] == pd.Timestamp("2024-01-15", tz="Europe/Zurich")
    assert (peak["index"], peak["reports"]) == (672, 960)
    assert peak["total"] == pytest.approx(960, rel=0.1)


def test_a_series_shows_its_gaps_and_its_steps_that_are_cut_short(texts_of):
    readings = np.full((20, 48 * 7), 0.4)
    readings[:, :36] = readings[:, 96:144] = np.nan
    days = answer(make_load_stream(), readings, "day")
    assert ["2024-01-01", "240"] in [line.split()[:2] for line in str(days).splitlines()]
    figure = days.plot()
    assert np.isnan(figure.axes[0].lines[0].get_ydata()).nonzero()[0].tolist() == [2]
    assert "Mean reading by day" in texts_of(figure)


@pytest.mark.parametrize(("slots", "words"), [(3, "too few reports"), (50, "slot 49")])
def test_a_series_needs_no_clock_and_no_curve_to_be_shown(texts_of, slots, words):
    stream = make_load_stream(interval_seconds=None, origin=None)
    found = answer(stream, np.ones(slots), "slot")
    assert words in str(found) and f"{slots} reports" in texts_of(found.plot())
    assert "start" not in found.to_frame()
