"""Timing, and figures as Markdown."""

import time
from collections.abc import Callable, Iterable
from statistics import median

# A quick piece of work is repeated until it has had this long, within these numbers of repeats.
_ENOUGH_SECONDS, _FEWEST_REPEATS, _MOST_REPEATS = 1.0, 3, 15


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work: Callable[[], object], before: Callable[[], object] = tuple) -> float:
    """`before` runs ahead of each repeat, and is not timed."""
    times: list[float] = []
    while len(times) < (_MOST_REPEATS if sum(times) < _ENOUGH_SECONDS else _FEWEST_REPEATS):
        before()
        times.append(timed(work))
    return median(times)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def rate(per_second: float) -> str:
    rounded = float(f"{per_second:.2g}")
    return f"{rounded / 1e6:g}M" if rounded >= 1e6 else f"{rounded / 1e3:g}k"


def ratio(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}×"


def print_table(heads: list[str], rows: Iterable[list[str]]) -> None:
    for row in (heads, ["---"] * len(heads), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
