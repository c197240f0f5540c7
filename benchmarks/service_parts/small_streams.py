"""Small streams and one long series, as an analyst meets them: in `Analyst` and in the command."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from statsmodels.tsa.stattools import acf

from benchmarks.service_parts.load import request, send_all
from benchmarks.service_parts.ours import BenchStream, Hushwave
from benchmarks.service_parts.peers import ObviousBuild, VictoriaMetrics
from benchmarks.service_parts.system import MAX_LAG, Run
from benchmarks.service_parts.tables import duration, median_seconds, print_table, rate, ratio
from benchmarks.service_parts.workloads import DAY, YEAR, device_names, history_posts
from tests.support.server import clean_environment

_COMMAND = Path(sys.executable).with_name("hushwave")
_WORK = ("estimate", "window", "profile", "`within_device`", "export")
_POLLS = 10_000
_ENOUGH_SLOTS = 100_000  # for an autocorrelation


def through_clients(run: Run) -> None:
    long_slots = run.scaled(10**7, at_least=4 * _ENOUGH_SLOTS)
    shapes = {
        "one device, 5 years": (1, 5 * YEAR),
        "100 devices, 30 days": (100, 30 * DAY),
        f"one device, {long_slots:,} slots": (1, long_slots),
    }
    rows = []
    with Hushwave("sqlite", run.kernel) as server:
        for number, (shape, (devices, slots)) in enumerate(shapes.items()):
            # Ten million half hours would be centuries.
            interval = {"interval_seconds": 10} if slots == long_slots else {}
            stream = server.new_stream(f"shape-{number}", device_names(devices), **interval)
            stream.grow_to(slots)
            in_analyst, in_command = zip(*_seconds(server, stream), strict=True)
            rows.append([shape, "`Analyst`", *map(duration, in_analyst)])
            rows.append(["", "command", *map(duration, in_command)])
        print_table(["stream", "through", *_WORK], rows)
        print_table(["work", "Hushwave", "beside", "ratio"], list(_beside(run, server, stream)))


def _seconds(server: Hushwave, stream: BenchStream) -> Iterator[tuple[float, float]]:
    """The time of each of `_WORK`, in `Analyst` and in the command."""
    analyst, start, stop = server.analyst, stream.slots // 4, 3 * stream.slots // 4
    environment = clean_environment(
        HUSHWAVE_URL=server.server.url, HUSHWAVE_TOKEN=server.server.admin_token
    )
    for method, options, flags in (
        ("estimate", {}, []),
        ("estimate", {"start": start, "stop": stop}, ["--from", str(start), "--to", str(stop)]),
        ("profile", {}, []),
        ("estimate", {"within_device": True}, ["--within-device"]),
        ("export", {}, []),
    ):
        call = partial(getattr(analyst, method), stream.name, **options)
        command = partial(
            subprocess.run,
            [_COMMAND, method, stream.name, *flags],
            env=environment,
            stdout=subprocess.DEVNULL,
            check=True,
        )
        yield median_seconds(call, stream.add_slot), median_seconds(command, stream.add_slot)


def _beside(run: Run, server: Hushwave, long: BenchStream) -> Iterator[list[str]]:
    def row(work: str, ours: float, peer: str, theirs: float) -> list[str]:
        return [work, duration(ours), f"{peer} {duration(theirs)}", ratio(theirs / ours)]

    slots = run.scaled(10**6, at_least=_ENOUGH_SLOTS)
    stream = server.new_stream("million", device_names(1))
    stream.grow_to(slots)
    ours = median_seconds(partial(stream.ask, "estimate"), stream.add_slot)
    with VictoriaMetrics() as victoria:
        victoria.send(history_posts(device_names(1), 0, slots))
        theirs = median_seconds(partial(victoria.estimate, slots))
    yield row(f"estimate of {slots:,} slots", ours, "VictoriaMetrics and statsmodels", theirs)

    slots = long.slots // 2
    window = {"from": slots // 2, "to": slots // 2 + slots}
    ours = median_seconds(partial(long.ask, "estimate", **window), long.add_slot)
    series = np.random.default_rng(0).integers(2, size=slots).astype(float)
    theirs = median_seconds(partial(acf, series, nlags=MAX_LAG, fft=True))
    yield row("a window of half the long series", ours, "statsmodels in memory", theirs)

    def polls_a_second(port: int, poll: bytes) -> float:
        polls = [poll] * run.scaled(_POLLS)
        return len(polls) / median_seconds(partial(send_all, port, polls, connections=64))

    ours = polls_a_second(server.port, long.poll_request())
    with ObviousBuild() as obvious:
        theirs = polls_a_second(obvious.port, request("GET", "/empty"))
    beside = f"an empty FastAPI route {rate(theirs)}"
    yield ["polls with nothing new, a second", rate(ours), beside, ratio(ours / theirs)]
