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
    # Sent beforehand and not timed, so that the database is not empty.
    history: Callable[[], Iterator[Post]] = lambda: iter(())
    as_json: bool = False

    def first_posts(self, reports: int | None) -> list[Post]:
        """The posts that hold about the first `reports` reports, or all posts for None."""
        size = next(self.posts()).reports
        count = None if reports is None else max(reports // size, 1)
        return list(islice(self.posts(), count))


def device_names(size: int) -> list[str]:
    return [f"meter-{number:07}" for number in range(size)]


def long_posts(reports: int, first: int = 0) -> Iterator[Post]:
    """One device's slots from `first` up to `reports`, 100,000 to a post."""
    return (Post(device_names(1), start, 100_000) for start in range(first, reports, 100_000))


def bulk_posts(devices: int, slots: int) -> Iterator[Post]:
    """The first `slots` slots of every device, about a million reports to a post."""
    names, step = device_names(devices), 1_000_000 // slots
    return (Post(names[at : at + step], 0, slots) for at in range(0, devices, step))


def _wide_posts(present: float = 1.0) -> Iterator[Post]:
    """One post for each slot, from the share `present` of 10,000 devices."""
    names, rng = device_names(10_000), np.random.default_rng(0)
    for slot in range(1200):
        chosen = np.flatnonzero(rng.random(len(names)) < present).tolist()
        yield Post(names if present == 1 else [names[at] for at in chosen], slot, 1)


def _random_order(devices: int, rounds: range, slots: int) -> Iterator[Post]:
    """In each round, every device posts its next `slots` slots, in a random order."""
    names, rng = device_names(devices), np.random.default_rng(0)
    for number in rounds:
        for at in rng.permutation(devices).tolist():
            yield Post([names[at]], number * slots, slots)


# docs/benchmarks.md describes each of these.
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
