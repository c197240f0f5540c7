"""A segment's answers beside DuckDB's from raw rows, on one fleet of 10^8 reports.

python benchmarks/segments.py [--devices 2000] [--reports 1e8] [--database FILE]
"""

import argparse
import asyncio
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa

from hushwave_server import estimation
from hushwave_server.reports.codes import Coding
from hushwave_server.service.selections import select_reports
from hushwave_server.storage import Store, StoredStream
from hushwave_server.storage.catalog.devices import find_names
from hushwave_shared import Stream
from hushwave_shared.batch import batch_of_columns
from hushwave_shared.labels import Condition
from hushwave_shared.limits import MAX_BULK_LABELS
from hushwave_shared.queries import Selection

SHARES = {"hundredth": 0.01, "tenth": 0.1, "third": 0.3}
SEGMENT = "FROM reports WHERE device IN (SELECT device FROM labels WHERE part = ?)"
SUMS = "count(*), sum(z1), sum(z2), sum(z2::INTEGER * z2)"
# DuckDB only adds up, in UTC, and for the estimate it does one lag where Hushwave does them all.
QUESTIONS: dict[str, tuple[Callable[..., object], str]] = {
    "profile": (estimation.profile, f"SELECT slot % 48, {SUMS} {SEGMENT} GROUP BY 1"),
    "series": (estimation.series, f"SELECT slot // 48, {SUMS} {SEGMENT} GROUP BY 1"),
    "estimate": (
        estimation.estimate,
        f"WITH s AS (SELECT * {SEGMENT}) SELECT count(*), sum(a.z2::INTEGER * b.z2) "
        "FROM s a JOIN s b ON a.device = b.device AND a.slot = b.slot + 1",
    ),
}


def fill(store: Store, devices: int, slots: int) -> None:
    kernel = {"name": "range", "low": 0, "high": 2}
    fields = {"name": "bench", "alpha": 2.0, "kernel": kernel, "interval_seconds": 1800}
    stream, rng = Stream.model_validate(fields), np.random.default_rng(0)
    stored = store.stream(store.create_stream(stream).name)
    step = max(1_000_000 // slots, 1)
    for first in range(0, devices, step):
        names = np.array([f"meter-{n:07}" for n in range(first, min(first + step, devices))], "O")
        z1, z2 = stream.privatize(rng.exponential(0.3, names.size * slots), random_bytes=rng.bytes)
        index = np.tile(np.arange(slots), names.size)
        batch = batch_of_columns(stream.mechanism, names.repeat(slots), index, z1, z2)
        asyncio.run(store.append(stored, batch))
        store.describe(stored)


def copy_reports(store: Store, stream: StoredStream, duck: duckdb.DuckDBPyConnection) -> None:
    """Rows go in by device, which is the order that suits a segment best."""
    coding = Coding(stream.parameters.mechanism)
    duck.execute("CREATE TABLE reports (device INTEGER, slot INTEGER, z1 UTINYINT, z2 UTINYINT)")
    with store.reports(stream) as reports:
        for rows in reports.scan():
            row, column = rows.codes.nonzero()
            z1, z2 = coding.unpack(rows.codes[row, column])
            columns = [rows.devices[row], rows.first_indices[row] + column, z1, z2]
            duck.from_arrow(pa.table(columns, names=list("abcd"))).insert_into("reports")
    duck.execute("CHECKPOINT")


def label(store: Store, stream: StoredStream, duck: duckdb.DuckDBPyConnection) -> None:
    """At random, so that a segment's devices are spread over all the tiles."""
    with store.reports(stream) as reports, store.database.read() as connection:
        numbers = np.random.default_rng(0).permutation(reports.device_totals()[0]).tolist()
        names = find_names(connection, stream.key, numbers)
    parts = [part for part, share in SHARES.items() for _ in range(round(share * len(numbers)))]
    labelled = [(names[n], {"part": part}) for n, part in zip(numbers, parts, strict=False)]
    for at in range(0, len(labelled), MAX_BULK_LABELS):
        store.set_labels(stream, dict(labelled[at : at + MAX_BULK_LABELS]))
    duck.from_arrow(pa.table({"device": numbers[: len(parts)], "part": parts})).create("labels")


def ours(store: Store, stream: StoredStream, compute: Callable[..., object], part: str) -> None:
    """As the service answers a plain read token, with nothing cached."""
    selection = Selection(where=(Condition("part", part),))
    with store.snapshot(stream) as snapshot:
        compute(select_reports(snapshot, selection, may_export=False))


def theirs(duck: duckdb.DuckDBPyConnection, sql: str, part: str) -> None:
    duck.execute(sql, [part]).fetchall()


def seconds(work: Callable[[], None]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=2000)
    parser.add_argument("--reports", type=float, default=1e8)
    parser.add_argument("--database", type=Path, help="A SQLite file to fill once and use again.")
    options = parser.parse_args()
    with TemporaryDirectory() as directory:
        file = options.database or Path(directory, "hushwave.db")
        with Store(f"sqlite:///{file}") as store, duckdb.connect(f"{directory}/duck.db") as duck:
            if not store.list_streams():
                fill(store, options.devices, int(options.reports / options.devices))
            stream = store.stream("bench")
            info = store.describe(stream)
            print(f"{info.reports:,} reports of {info.devices:,} devices; seconds, best of 3")
            copy_reports(store, stream, duck)
            label(store, stream, duck)
            print("question  segment    wall: ours DuckDB    CPU: ours DuckDB")
            for name, (compute, sql) in QUESTIONS.items():
                for part in SHARES:
                    rivals = [partial(ours, store, stream, compute, part)]
                    rivals += [partial(theirs, duck, sql, part)] * (part == "tenth")
                    best = np.min([list(map(seconds, rivals)) for _ in range(3)], axis=0)
                    wall, cpu = ("".join(f"{each:7.2f}" for each in row) for row in best.T)
                    print(f"{name:10}{part:14}{wall:14}{'':6}{cpu}", flush=True)


if __name__ == "__main__":
    main()
