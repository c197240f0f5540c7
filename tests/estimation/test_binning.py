"""Binning by runs of slots must give what placing each slot by itself gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hushwave_server.estimation.binned.local_bins import LocalBins
from hushwave_server.estimation.binned.steps import steps_of
from hushwave_server.reports.sums import SlotTotals
from tests.support.reports import make_load_stream

# Each starts just before its clocks change: by an hour, back over midnight, by half an hour, and by
# a whole day.
ZONES = {
    "Europe/Zurich": "2024-03-30T23:30:00Z",
    "America/St_Johns": "2006-10-28T20:00:00Z",
    "Australia/Lord_Howe": "2024-04-06T10:00:00Z",
    "Pacific/Apia": "2011-12-29T20:10:00Z",
}
pytestmark = [
    pytest.mark.parametrize("zone", ZONES),
    pytest.mark.parametrize("interval", [7, 60, 1800, 5000, 43_200]),
    pytest.mark.parametrize("present", [1, 0.6, 0.01]),
]


def stream_and_slots(zone, interval, present):
    stream = make_load_stream(timezone=zone, origin=ZONES[zone], interval_seconds=interval)
    slots = np.flatnonzero(np.random.default_rng(0).random(40_000) < present)
    return stream, slots if present == 1 else slots[(slots < 9000) | (slots > 19_000)]


@pytest.mark.parametrize("period", ["day", "week"])
def test_condensed_slots_have_the_same_totals_in_each_bin(zone, interval, present, period):
    stream, slots = stream_and_slots(zone, interval, present)
    bins, rows = (
        LocalBins(stream, period),
        np.random.default_rng(1).integers(1, 99, (3, slots.size)),
    )

    def by_bin(chunk):
        found = bins.bins(chunk.indices)
        return [np.bincount(found, row, bins.count) for row in (chunk.counts, *chunk.terms)]

    chunk = SlotTotals(slots, rows[0], rows[1:])
    assert_array_equal(by_bin(bins.condensed(chunk)), by_bin(chunk))


def test_each_run_of_slots_lies_within_one_step(zone, interval, present):
    stream, slots = stream_and_slots(zone, interval, present)
    for step in ("hour", "day", "month") if interval <= 3600 else ("day", "week"):
        steps = steps_of(stream, step)
        keys, edges = steps.keys(slots), steps.edges(slots)
        assert_array_equal(keys[edges[:-1]].repeat(np.diff(edges)), keys)
