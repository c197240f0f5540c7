"""Made-up reports, and ways to get them into and out of a store."""

import asyncio
from typing import NamedTuple

import numpy as np

from hushwave_server.reports.source import ArrayReports
from hushwave_shared import Stream
from hushwave_shared.batch import batch_of_columns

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

    def sums(self, stream):
        return ArrayReports(stream, self.z1, self.z2, self.index, self.device).sums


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
        return reports.sums
