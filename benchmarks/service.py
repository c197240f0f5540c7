"""The server beside VictoriaMetrics, InfluxDB and the obvious build, in one run.

    python -m benchmarks.service [long wide ...] [--kernel range] [--database sqlite] [--no-peers]

It needs Linux, the `benchmarks` extra, and Debian's victoria-metrics, influxdb and postgresql.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
from statsmodels.tsa.stattools import acf

from benchmarks.service_parts import workloads
from benchmarks.service_parts.load import request, send_all
from benchmarks.service_parts.ours import Hushwave
from benchmarks.service_parts.peers import (
    InfluxDB,
    NativeVictoriaMetrics,
    ObviousBuild,
    VictoriaMetrics,
)
from benchmarks.service_parts.system import KERNELS, MAX_LAG, SystemUnderTest
from benchmarks.service_parts.workloads import Post, Workload, bulk_posts, device_names, long_posts

# Each figure is (unit, value).
Figures = Iterator[tuple[str, float]]

POLLS = 50_000
WINDOW_REPORTS = 10**7
# The slow systems get only this much of a workload, which keeps them busy for some seconds.
INFLUX_REPORTS = 7_000_000
OBVIOUS_REPORTS = 100_000
OBVIOUS_REQUESTS = 3000


def our_ingest(workload: Workload, ours: Hushwave) -> Figures:
    yield "reports/s", ours.rate(workload)
    if workload in (workloads.LONG, workloads.WIDE, workloads.THIN):
        yield "bytes/report", ours.disk_bytes() / ours.reports_sent
    yield "peak MB", ours.peak_memory() / 1e6


def peer_ingest(workload: Workload) -> Iterator[tuple[str, str, float]]:
    with VictoriaMetrics() as victoria:
        yield "VictoriaMetrics", "reports/s", victoria.rate(workload)
        if workload in (workloads.LONG, workloads.WIDE):
            reports = sum(post.reports for post in workload.posts())
            yield "VictoriaMetrics", "bytes/report", victoria.disk_bytes() / reports
        if workload is workloads.LONG:
            with NativeVictoriaMetrics(victoria) as native:
                yield "VictoriaMetrics, native", "reports/s", native.rate(workload)
    with InfluxDB() as influx:
        yield "InfluxDB", "reports/s", influx.rate(workload, INFLUX_REPORTS)
    with ObviousBuild() as obvious:
        at_most = min(OBVIOUS_REPORTS, OBVIOUS_REQUESTS * next(workload.posts()).reports)
        yield "obvious build", "reports/s", obvious.rate(workload, at_most)


def our_fleet_batch(ours: Hushwave) -> Figures:
    """The time from posting one new slot of 100,000 devices to an estimate that includes it."""
    ours.send(bulk_posts(100_000, 600))
    names = device_names(100_000)

    def post_and_estimate(slot: int) -> float:
        post = Post(names, slot, 1)
        return ours.post_seconds(post) + ours.estimate_seconds()

    yield "ms", 1000 * median(map(post_and_estimate, range(600, 607)))


def our_queries(ours: Hushwave) -> Figures:
    def after_new_reports() -> float:
        ours.post_seconds(Post(device_names(1), ours.reports_sent, 1000))
        return ours.estimate_seconds()

    for power in (6, 8):
        ours.send(long_posts(10**power, first=ours.reports_sent), connections=4)
        yield f"ms at 10^{power}", 1000 * median(after_new_reports() for _ in range(31))
    windows = (
        {"from": at, "to": at + WINDOW_REPORTS}
        for at in range(1, 9 * WINDOW_REPORTS, 2 * WINDOW_REPORTS)
    )
    yield "ms for a window", 1000 * median(ours.estimate_seconds(**each) for each in windows)
    yield "polls/s", request_rate(ours, ours.poll_request())


def peer_queries() -> Iterator[tuple[str, str, float]]:
    with VictoriaMetrics() as victoria:
        victoria.send(long_posts(10**6))
        seconds = median(victoria.estimate_seconds(10**6) for _ in range(7))
        yield "VictoriaMetrics + statsmodels", "ms at 10^6", 1000 * seconds
    with ObviousBuild() as obvious:
        yield "empty FastAPI route", "polls/s", request_rate(obvious, request("GET", "/empty"))
        obvious.send(long_posts(10**6))
        yield "obvious build", "ms at 10^6", 1000 * obvious.estimate_seconds()
    series = np.random.default_rng(0).integers(2, size=WINDOW_REPORTS).astype(float)
    seconds = median(timed(partial(acf, series, nlags=MAX_LAG, fft=True)) for _ in range(3))
    yield "statsmodels in memory", "ms for a window", 1000 * seconds


def no_peers() -> Iterator[tuple[str, str, float]]:
    return iter(())


def request_rate(system: SystemUnderTest, poll: bytes) -> float:
    return POLLS / timed(partial(send_all, system.port, [poll] * POLLS, connections=64))


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


# For each row of the output: how to measure Hushwave, and how to measure its peers.
ROWS = {
    "long": (partial(our_ingest, workloads.LONG), partial(peer_ingest, workloads.LONG)),
    "wide": (partial(our_ingest, workloads.WIDE), partial(peer_ingest, workloads.WIDE)),
    "thin": (partial(our_ingest, workloads.THIN), no_peers),
    "daily": (partial(our_ingest, workloads.DAILY), partial(peer_ingest, workloads.DAILY)),
    "million": (partial(our_ingest, workloads.MILLION), no_peers),
    "single": (partial(our_ingest, workloads.SINGLE), partial(peer_ingest, workloads.SINGLE)),
    "fleet-batch": (our_fleet_batch, no_peers),
    "queries": (our_queries, peer_queries),
}


def show(row: str, system: str, unit: str, value: float, peers: dict[str, float]) -> None:
    """Print a figure and its ratio to each peer's. A ratio above 1 is in our favour."""
    ratios = [
        f"{value / theirs if unit.endswith('/s') else theirs / value:.3g} × {peer}"
        for peer, theirs in peers.items()
    ]
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"{row:11} {system:30} {figure:>11} {unit:16} {', '.join(ratios)}".rstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}; all by default")
    parser.add_argument("--kernel", action="append", choices=KERNELS)
    parser.add_argument("--database", action="append", choices=["sqlite", "postgres"])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is called {unknown.pop()}")
    for row in options.rows or ROWS:
        measure_ours, measure_peers = ROWS[row]
        by_unit: dict[str, dict[str, float]] = {}
        for peer, unit, value in [] if options.no_peers else measure_peers():
            by_unit.setdefault(unit, {})[peer] = value
            show(row, peer, unit, value, {})
        for database in options.database or ["sqlite", "postgres"]:
            for kernel in options.kernel or KERNELS:
                with Hushwave(database, kernel) as ours:
                    for unit, value in measure_ours(ours):
                        show(row, f"{database} {kernel}", unit, value, by_unit.get(unit, {}))


if __name__ == "__main__":
    main()
