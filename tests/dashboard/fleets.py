"""Streams with simulated reports, sent to a real server."""

import numpy as np

from hushwave_server.demo.simulators import GaussianArma, Households
from hushwave_shared.wire import BATCH_MEDIA_TYPE, encode_batch

HOMES = 40
WEEK = 7 * 48
SLOTS = 4 * WEEK


def send(server, stream, readings, start=0):
    """Privatize readings, devices by slots (or by epochs by slots), with seeded noise."""
    devices, slots = np.nonzero(~np.isnan(readings).reshape(*readings.shape[:2], -1).all(axis=2))
    noise = np.random.default_rng([1, start]).bytes
    z1, z2 = stream.privatize(readings[devices, slots], random_bytes=noise)
    names = np.array([f"home-{device}" for device in range(len(readings))], dtype=object)
    server.http.post(
        f"/v1/streams/{stream.name}/reports",
        content=encode_batch(stream, names[devices], start + slots, z1, z2),
        headers={"Content-Type": BATCH_MEDIA_TYPE},
    ).raise_for_status()


def household_readings(homes=HOMES, slots=SLOTS):
    return Households(np.random.default_rng(2), homes).advance(slots)


def homes_stream(server, readings=None, **fields):
    """By default, four weeks of half-hourly use from Monday 1 January 2024."""
    usual = {
        "alpha": 3.0,
        "kernel": {"name": "range", "low": 0, "high": 2},
        "unit": "kWh",
        "interval_seconds": 1800,
        "origin": "2024-01-01T00:00:00+01:00",
        "timezone": "Europe/Paris",
    }
    stream = server.create_stream(**usual | fields)
    send(server, stream, household_readings() if readings is None else readings)
    return stream


def gaussian_stream(server, slots=100_000, **fields):
    """One untimed series under the paper's kernel."""
    usual = {"alpha": 3.0, "kernel": {"name": "laplace", "c0": 1.2}}
    stream = server.create_stream(**usual | fields)
    send(server, stream, GaussianArma(np.random.default_rng(3), ar=[1.2, -0.8]).advance(slots))
    return stream


def sketch_stream(server, homes=4000):
    """Two days from each home, as one epoch."""
    kernel = {"name": "sketch", "low": 0, "high": 2, "epoch": 96}
    return homes_stream(server, household_readings(homes, 96)[:, None], alpha=6.0, kernel=kernel)


def set_labels(server, stream, label, *values):
    """Share the values out among the homes, in turn."""
    labels = {f"home-{home}": {label: values[home % len(values)]} for home in range(HOMES)}
    server.http.put(f"/v1/streams/{stream.name}/labels", json=labels).raise_for_status()


def ask(server, stream, question="estimate", **query):
    response = server.http.get(f"/v1/streams/{stream.name}/{question}", params=query)
    return response.raise_for_status().json()


def issue_token(server, **grant):
    return server.http.post("/v1/tokens", json=grant).raise_for_status().json()
