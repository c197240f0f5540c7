"""What is sent: the same devices, slots and requests for every system."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np


class Post(NamedTuple):
    """One request: `slots` reports from each device, from index `start`."""

    devices: list[str]
    start: int
    slots: int

    @property
    def reports(self) -> int:
        return len(self.devices) * self.slots


@dataclass(frozen=True)
class Workload:
    posts: Callable[[], Iterator[Post]]
    connections: int
    # Sent first, off the clock.
    history: Callable[[], Iterator[Post]] = lambda: iter(())
    as_json: bool = False

    def first(self, reports: int | None) -> list[Post]:
        """A slow system gets only the start of the work."""
        size = next(self.posts()).reports
        return list(islice(self.posts(), reports and max(reports // size, 1)))


def fleet(size: int) -> list[str]:
    return [f"meter-{number:07}" for number in range(size)]


def long_posts(reports: int, first: int = 0) -> Iterator[Post]:
    return (Post(fleet(1), start, 100_000) for start in range(first, reports, 100_000))


def bulk_posts(devices: int, slots: int) -> Iterator[Post]:
    names, step = fleet(devices), 1_000_000 // slots
    return (Post(names[at : at + step], 0, slots) for at in range(0, devices, step))


def _wide_posts(present: float = 1.0) -> Iterator[Post]:
    names, rng = fleet(10_000), np.random.default_rng(0)
    for slot in range(1200):
        chosen = np.flatnonzero(rng.random(len(names)) < present).tolist()
        yield Post(names if present == 1 else [names[at] for at in chosen], slot, 1)


def _random_order(devices: int, rounds: range, slots: int) -> Iterator[Post]:
    names, rng = fleet(devices), np.random.default_rng(0)
    for number in rounds:
        for at in rng.permutation(devices).tolist():
            yield Post([names[at]], number * slots, slots)


LONG = Workload(lambda: long_posts(30_000_000), connections=4)
WIDE = Workload(_wide_posts, connections=4)
THIN = Workload(lambda: _wide_posts(0.1), connections=4)
DAILY = Workload(lambda: _random_order(10_000, range(14), 48), connections=64)
MILLION = Workload(
    lambda: islice(_random_order(1_000_000, range(2, 3), 48), 250_000),
    connections=64,
    history=lambda: bulk_posts(1_000_000, 96),
)
SINGLE = Workload(lambda: _random_order(1000, range(100), 1), connections=64, as_json=True)
