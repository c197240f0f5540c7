"""Made-up reports, and ways to get them into and out of a store."""

import asyncio
from typing import NamedTuple

import numpy as np
from numpy.testing import assert_array_equal

from hushwave_server.reports.source import ArrayReports
from hushwave_server.reports.sums import add_up
from hushwave_shared import Stream
from hushwave_shared.batch import batch_of_columns
from hushwave_shared.queries import EVERYTHING

KERNELS = {
    "laplace": {"name": "laplace", "c0": 2.0},
    "quantile": {"name": "quantile"},
    "range": {"name": "range", "low": -3, "high": 3},
}


def make_stream(kernel="range", **fields):
    return Stream.model_validate(
        {"name": "meters", "alpha": 2.0, "kernel": KERNELS[kernel]} | fields
    )


def make_load_stream(low=0, high=2, **fields):
    """For household load, by default in half hours from a Monday."""
    kernel = {"name": "range", "low": low, "high": high}
    clock = {"interval_seconds": 1800, "origin": "2024-01-01T00:00:00Z", "max_lag": 2}
    return Stream.model_validate({"name": "homes", "alpha": 2.0, "kernel": kernel} | clock | fields)


class Columns(NamedTuple):
    device: np.ndarray
    index: np.ndarray
    z1: np.ndarray
    z2: np.ndarray

    def take(self, rows):
        return Columns(*(column[rows] for column in self))

    def rows(self):
        return sorted(zip(*(column.tolist() for column in self), strict=True))

    def select(self, selection):
        chosen = (self.index >= selection.start) & (self.index < selection.stop)
        if selection.device is not None:
            chosen &= self.device == selection.device
        return self.take(chosen)

    def reports(self, stream):
        return ArrayReports(stream, self.z1, self.z2, self.index, self.device)


def joined(parts):
    return Columns(*map(np.concatenate, zip(*parts, strict=True)))


def fleet_reports(stream, devices, slots, *, present=1.0, first=0, seed=0):
    """Reports of slowly wandering readings, device by device."""
    rng = np.random.default_rng(seed)
    readings = np.sin(np.arange(slots) / 5 + rng.uniform(0, 7, (devices, 1)))
    readings += rng.normal(0, 0.7, readings.shape)
    row, column = (rng.random(readings.shape) < present).nonzero()
    names = np.array([f"meter-{number}" for number in range(devices)], dtype=object)
    z1, z2 = stream.privatize(readings[row, column], random_bytes=rng.bytes)
    return Columns(names[row], first + column, z1, z2)


def append(store, stored, *parts):
    async def send():
        for part in parts:
            await store.append(stored, batch_of_columns(stored.parameters.mechanism, *part))

    asyncio.run(send())


def create(store, kernel="range", **fields):
    return store.stream(store.create_stream(make_stream(kernel, **fields)).name)


def exported_rows(store, stored, *selection):
    parts = [(c.device, c.index, c.z1, c.z2) for c in store.export(stored, *selection)]
    return joined(parts).rows() if parts else []


def stored_sums(store, stored, *selection):
    with store.reports(stored, *selection) as reports:
        return reports.sums_by_time()


def all_sums(reports):
    """Everything that an estimator may ask of some reports, whatever their devices' numbers."""
    by_time, by_slot = reports.sums_by_time(), list(reports.totals_by_slot())
    totals = reports.device_totals()[1]
    sums = {
        "pieces": np.stack([by_time.starts, by_time.stops]),
        "by time": by_time.table,
        "by device": reports.sums_by_device().table,
        "marginal": reports.marginal_sums().table,
        "levels": np.array(reports.device_levels()),
        "device totals": totals[np.lexsort(totals.T)],
    }
    if by_slot:
        indices, counts, terms = map(np.hstack, zip(*by_slot, strict=True))
        sums["by slot"] = np.column_stack(add_up(indices, np.vstack([counts, terms]).T))
    return sums


def assert_same_sums(store, stored, columns, selection=EVERYTHING):
    """The store must give what scanning the selected part of `columns` in memory gives."""
    expected = all_sums(columns.select(selection).reports(stored.parameters))
    with store.reports(stored, selection) as reports:
        # Before any scan of the whole selection, which would then serve in place of the pages.
        levels, devices = reports.device_levels(), reports.device_totals()[0]
        found = all_sums(reports)
    assert levels.devices == devices.size
    assert found.keys() == expected.keys()
    for name, sums in expected.items():
        assert_array_equal(found[name], sums, f"{name} of {selection}")
