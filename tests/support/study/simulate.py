"""The real meter data, and readings turned into reports with seeded noise."""

import os
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from hushwave_server.reports.source import ArrayReports
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats


class MeterData(NamedTuple):
    name: str
    readings: Floats  # devices by slots, NaN where missing
    interval_seconds: int
    high: float  # a round figure above nearly all readings: the top of the `range` kernel


_FLEETS = (
    ("50 Australian homes", "sgsc_50_30min.npz", 2.0),
    ("537 Swiss homes", "swiss_537_15min.npz", 3.0),
    ("one French home", "uci_household_2008_10min.npz", 5.0),
)


def real_fleets(folder: Path | None = None) -> list[MeterData]:
    """The meter data in `folder` or HUSHWAVE_TEST_DATA; none if there is neither."""
    location = folder or os.environ.get("HUSHWAVE_TEST_DATA")
    if not location:
        return []
    fleets = []
    for name, file, high in _FLEETS:
        with np.load(Path(location) / file) as data:
            readings = data["readings"].astype(np.float64)
            fleets.append(MeterData(name, readings, int(data["interval_seconds"]), high))
    return fleets


def privatized(stream: Stream, readings: Floats, rng: np.random.Generator) -> ArrayReports:
    """`readings` is one series, or devices by slots. NaN is a gap."""
    present = ~np.isnan(readings)
    if present.all():
        return ArrayReports(stream, *stream.privatize(readings, random_bytes=rng.bytes))
    z1, z2 = stream.privatize(readings[present], random_bytes=rng.bytes)
    rows, index = np.atleast_2d(present).nonzero()
    names = np.array([str(row) for row in range(rows.max(initial=0) + 1)], dtype=object)
    return ArrayReports(stream, z1, z2, index, names[rows])


def without_scan(reports: ArrayReports):
    """The same sums, with no way to read the reports behind them."""
    by_time, levels = reports.sums_by_time(), reports.device_levels()
    totals = reports.device_totals()
    return SimpleNamespace(
        stream=reports.stream,
        conflicts=reports.conflicts,
        stream_reports=reports.stream_reports,
        least_devices=reports.least_devices,
        sums_by_time=lambda: by_time,
        device_levels=lambda: levels,
        device_totals=lambda: totals,
    )
