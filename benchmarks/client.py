"""The device's side, beside OpenDP in the same run: python -m benchmarks.client [--readings N]

With --week it instead times a fleet's week on a `sketch` stream, which takes minutes and 3 GB.
Times are wall-clock. State is durable, and the server is a real one on SQLite.
"""

import argparse
import itertools
import math
import os
import resource
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import opendp.prelude as dp

from benchmarks import send
from hushwave_client import Reporter
from hushwave_shared import Stream
from tests.support.server import RunningServer, wait_until

ALPHA = 1.0
KERNELS = {
    "range": {"name": "range", "low": 0, "high": 2},
    "quantile": {"name": "quantile"},
    "laplace": {"name": "laplace", "c0": 2},
}
WEEK = 336
SKETCH = {"name": "sketch", "low": 0, "high": 2, "epoch": WEEK}
INTERVAL_SECONDS = 1800
FLEET = 100_000
SINGLE_READINGS = 20_000

_state_numbers = itertools.count()


def median_rate(count, work, repeats=3):
    return count / median(seconds(work) for _ in range(repeats))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(work, ours, peer, result, target):
    print(f"| {work} | {ours} | {peer} | {result} | {target} |", flush=True)


def opendp_response_rate(count=1_000_000):
    """Bit-vector randomized response, its quickest form: one answer for each bit."""
    domain = dp.bitvector_domain(max_weight=1)
    respond = dp.m.make_randomized_response_bitvec(
        domain, dp.discrete_distance(), f=2 / (1 + math.exp(ALPHA))
    )
    bits = bytes(count // 8)
    return median_rate(count, lambda: respond(bits))


def opendp_laplace_pair_rate(count=50_000):
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.l1_distance(T=int)
    add_noise = dp.m.make_laplace(*space, scale=16 * 3 / ALPHA)
    values = np.zeros(2 * count, dtype=np.int32)
    return median_rate(count, lambda: add_noise(values))


def opendp_single_pair_rate(count=3_000):
    space = dp.atom_domain(T=int), dp.absolute_distance(T=int)
    add_noise = dp.m.make_laplace(*space, scale=16 * 3 / ALPHA)
    return median_rate(count, lambda: [(add_noise(16), add_noise(0)) for _ in range(count)])


def privatize(readings):
    response = ("randomized response", opendp_response_rate(), 10)
    peers = {"laplace": ("integer Laplace pairs", opendp_laplace_pair_rate(), 100)}
    for name, kernel in KERNELS.items():
        stream = Stream(name="bulk", alpha=ALPHA, kernel=kernel)
        rate = median_rate(readings.size, partial(stream.privatize, readings))
        peer, peer_rate, target = peers.get(name, response)
        row(
            f"`privatize`, `{name}`",
            f"{rate / 1e6:.1f}M/s",
            f"OpenDP {peer} {peer_rate / 1e6:.3g}M/s",
            f"{rate / peer_rate:.0f}×",
            f"≥ {target}×",
        )


def open_reporter(server, folder, kernel="range"):
    return Reporter(
        server.url,
        server.create_stream(
            alpha=ALPHA, kernel=KERNELS.get(kernel, SKETCH), interval_seconds=INTERVAL_SECONDS
        ).name,
        token=server.admin_token,
        device="m1",
        max_alpha=ALPHA,
        state=Path(folder, f"state-{next(_state_numbers)}"),
        wait_for_room=True,
    )


def record(server, folder):
    peer_rate = opendp_single_pair_rate()
    indices = range(3 * SINGLE_READINGS)
    by_index = [{"index": index} for index in indices]
    by_time = [{"at": datetime.fromtimestamp(INTERVAL_SECONDS * index, UTC)} for index in indices]
    cases = [(kernel, "index", by_index) for kernel in (*KERNELS, "sketch")] + [
        ("range", "time", by_time)
    ]
    for kernel, by, slots in cases:
        with open_reporter(server, folder, kernel) as reporter:
            rate = median_rate(SINGLE_READINGS, partial(record_singly, reporter, iter(slots)))
        row(
            f"`record`, `{kernel}`, by {by}",
            f"{1e6 / rate:.0f} µs",
            f"two OpenDP Laplace calls {1e6 / peer_rate:.0f} µs",
            f"{rate / peer_rate:.1f}×",
            "≥ 2×",
        )


def record_singly(reporter, slots):
    for slot in itertools.islice(slots, SINGLE_READINGS):
        reporter.record(0.42, **slot)


def record_many(server, folder, readings):
    names = [f"meter-{number:06}" for number in range(FLEET)]
    table = readings[: readings.size // FLEET * FLEET].reshape(FLEET, -1)
    steps = range(table.shape[1])
    # Made beforehand, as a simulator would hold it.
    one_step = dict(zip(names, table[:, 0].tolist(), strict=True))
    shapes = {
        "long: one device": lambda to: to.record_many(table.ravel(), index=range(table.size)),
        "wide: 100,000 devices by slots": lambda to: to.record_many(
            table, device=names, index=steps
        ),
        "wide: a mapping for each step": lambda to: [
            to.record_many(one_step, index=step) for step in steps
        ],
    }

    def rate_of(give):
        with open_reporter(server, folder) as reporter:
            taken = seconds(lambda: (give(reporter), reporter.flush()))
        wait_until_counted(server, reporter.stream.name, table.size)
        return table.size / taken

    for shape, give in shapes.items():
        rate = median(rate_of(give) for _ in range(3))
        work = f"`record_many` to acknowledged, {shape}"
        row(work, f"{rate / 1e6:.1f}M/s", "", "", "≥ 3M/s" if "mapping" in shape else "≥ 2M/s")


def record_week(server, folder, devices):
    """The peak of memory includes the readings themselves, in single precision."""
    names = [f"meter-{number:07}" for number in range(devices)]
    by_slot = np.random.default_rng(0).standard_exponential((WEEK, devices), dtype=np.float32)
    shapes = {
        "whole": lambda to: to.record_many(by_slot.T, device=names, index=range(WEEK)),
        "step by step": lambda to: [
            to.record_many(step, device=names, index=index) for index, step in enumerate(by_slot)
        ],
    }
    for shape, give in shapes.items():
        processor = time.process_time()
        with open_reporter(server, folder, "sketch") as reporter:
            taken = seconds(lambda give=give: (give(reporter), reporter.flush()))
        processor = time.process_time() - processor
        wait_until_counted(server, reporter.stream.name, devices)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        result = f"{taken:.0f} s ({processor:.0f} s of CPU), {peak:.1f} GB"
        work = f"`sketch`, a week of {devices:,} devices to acknowledged, {shape}"
        row(work, result, "", "", "a million in 120 s and 4 GB")


def wait_until_counted(server, name, reports):
    """Check that every report arrived, and let the server finish before the next timing starts."""
    wait_until(lambda: server.http.get(f"/v1/streams/{name}").json()["reports"] == reports)


@contextmanager
def temporary_server():
    with TemporaryDirectory() as folder, RunningServer(f"sqlite:///{folder}/server.db") as server:
        yield server, folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--readings", type=int, default=10**7)
    parser.add_argument("--week", type=int, nargs="?", const=10**6, metavar="DEVICES")
    arguments = parser.parse_args()
    if arguments.week:
        with temporary_server() as (server, folder):
            record_week(server, folder, arguments.week)
        return
    count = max(FLEET, arguments.readings)
    readings = np.random.default_rng(0).gamma(2.0, 0.2, count)
    dp.enable_features("contrib")
    print(f"{count:,} readings, α = {ALPHA:g}, {os.cpu_count()} cores\n")
    row("work", "Hushwave", "peer", "ratio", "target")
    row(*["---"] * 5)
    privatize(readings)
    with temporary_server() as (server, folder):
        record(server, folder)
        record_many(server, folder, readings)
        for cells in send.run(server.url, server.admin_token, count):
            row(*cells)


if __name__ == "__main__":
    main()
