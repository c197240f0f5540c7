"""What a running PostgreSQL spends on fleets whose every slot is folded by itself."""

from functools import partial
from statistics import mean

from benchmarks.service_parts import workloads
from benchmarks.service_parts.ours import Hushwave
from benchmarks.service_parts.system import Run
from benchmarks.service_parts.tables import duration, print_table, rate, timed
from benchmarks.service_parts.workloads import Post, bulk_posts, device_names

# Devices, the slots stored beforehand, and those measured. The last cover at least one move of the
# patches into the tiles: for the first fleet a tile's whole life, and for the others its middle.
_FLEETS = ((10_000, 512, 256), (100_000, 624, 32), (1_000_000, 96, 9))
_DEVICES_IN_A_POST = 100_000
_DAILY_POSTS = 15_000


def slot_by_slot(run: Run) -> None:
    print_table(
        [
            *("devices", "slots stored", "a slot, mean", "slowest"),
            *("tables, bytes a report", "WAL, bytes a report", "daily posts a second", "memory"),
        ],
        [_measure(run, run.scaled(devices), *slots) for devices, *slots in _FLEETS],
    )


def _measure(run: Run, devices: int, stored: int, measured: int) -> list[str]:
    names = device_names(devices)
    parts = [names[at : at + _DEVICES_IN_A_POST] for at in range(0, devices, _DEVICES_IN_A_POST)]
    # Without vacuum no space is used twice, so the tables grow by all that is written to them.
    with Hushwave("postgres", run.kernel, autovacuum="off") as ours:
        ours.send(bulk_posts(devices, stored), connections=2)
        ours.sql("VACUUM FULL")
        ours.sql("CHECKPOINT")
        before = ours.table_bytes(), ours.wal_bytes()
        times = [
            ours.send([Post(part, slot, 1) for part in parts])
            + timed(partial(ours.analyst.estimate, "bench"))
            for slot in range(stored, stored + measured)
        ]
        after = ours.table_bytes(), ours.wal_bytes()
        daily = workloads.daily(devices, first=stored + measured)
        posts_a_second = ours.rate(daily, run.scaled(_DAILY_POSTS)) / workloads.DAY
        memory = ours.peak_memory()
    written = ((new - old) / devices / measured for old, new in zip(before, after, strict=True))
    return [
        *(f"{devices:,}", str(stored), duration(mean(times)), duration(max(times))),
        *(f"{each:.0f}" for each in written),
        *(rate(posts_a_second), f"{memory / 1e6:.0f} MB"),
    ]
