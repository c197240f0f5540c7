"""What is sent: the same devices, slots and requests for every system."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

# In slots of half an hour.
DAY = 48
YEAR = 365 * DAY
_BULK_REPORTS = 1_000_000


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
    posts: Callable[[], Iterator[Post]]  # equally large, and without end
    posts_in_a_round: int
    connections: int
    as_json: bool = False


def device_names(size: int) -> list[str]:
    return [f"meter-{number:07}" for number in range(size)]


def history_posts(names: list[str], start: int, stop: int) -> Iterator[Post]:
    """These slots of all the devices, in order of time, about a million reports to a post."""
    step = _BULK_REPORTS // len(names)
    return (Post(names, at, min(step, stop - at)) for at in range(start, stop, step))


def bulk_posts(devices: int, slots: int) -> Iterator[Post]:
    """The first `slots` slots, device by device, about a million reports to a post."""
    names, step = device_names(devices), _BULK_REPORTS // slots
    return (Post(names[at : at + step], 0, slots) for at in range(0, devices, step))


def _in_step(devices: int, slots: int) -> Iterator[Post]:
    """Each post has the next `slots` slots of all the devices."""
    names = device_names(devices)
    return (Post(names, start, slots) for start in count(0, slots))


def _in_random_order(devices: int, slots: int, first: int = 0) -> Iterator[Post]:
    """Again and again, every device posts its next `slots` slots, in a random order."""
    names, rng = device_names(devices), np.random.default_rng(0)
    for start in count(first, slots):
        for at in rng.permutation(devices).tolist():
            yield Post([names[at]], start, slots)


def daily(devices: int, first: int = 0) -> Workload:
    return Workload(lambda: _in_random_order(devices, DAY, first), 40_000, connections=64)


# docs/benchmarks.md describes each of these.
LONG = Workload(lambda: _in_step(1, 100_000), 120, connections=4)
WIDE = Workload(lambda: _in_step(10_000, 1), 600, connections=4)
DAILY = daily(10_000)
SINGLE = Workload(lambda: _in_random_order(1000, 1), 30_000, connections=64, as_json=True)
