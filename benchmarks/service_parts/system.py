"""What the benchmark asks of each system."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from itertools import count, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from benchmarks.service_parts.load import send_all
from benchmarks.service_parts.workloads import Post, Workload
from hushwave_server.demo.simulators import GaussianArma
from hushwave_shared import Stream

MAX_LAG = 512
_RANGE = {"name": "range", "low": -3, "high": 3}
KERNELS = {
    "range": {"alpha": 1.0, "kernel": _RANGE},
    "range-alpha-2": {"alpha": 2.0, "kernel": _RANGE},  # three levels, where α = 1 has two
    "quantile": {"alpha": 1.0, "kernel": {"name": "quantile"}},
    "laplace": {"alpha": 1.0, "kernel": {"name": "laplace", "c0": 2.0}},
}
# This many readings are privatized again and again, with new noise. A peer that compresses would
# find reports that repeat, and seem to store noise in less than its entropy.
_POOL_SIZE = 2**22
_ROUNDS = 3


class Run(NamedTuple):
    """The command's options."""

    kernel: str
    scale: float

    def scaled(self, size: int, at_least: int = 1) -> int:
        return max(round(size * self.scale), at_least)


def stream_for(kernel: str) -> Stream:
    fields = {"name": "bench", "max_lag": MAX_LAG, **KERNELS[kernel]}
    clock = {"interval_seconds": 1800, "origin": "1995-01-01T00:00Z", "timezone": "Europe/Zurich"}
    return Stream.model_validate(fields | clock)


@cache
def _readings() -> NDArray[Any]:
    return GaussianArma(np.random.default_rng(0), ar=(0.6,)).advance(_POOL_SIZE)[0]


def _report_pool(kernel: str, seed: int) -> tuple[NDArray[Any], NDArray[Any]]:
    noise = np.random.default_rng(seed).bytes
    return stream_for(kernel).privatize(_readings(), random_bytes=noise)


class ReportSource:
    """Real reports of an AR(1) process. The same posts get the same reports from every source."""

    def __init__(self, kernel: str = "range") -> None:
        self._pools = (_report_pool(kernel, seed) for seed in count(1))
        self._pool = next(self._pools)
        self._position = self.drawn = 0

    def reports_for(self, post: Post) -> tuple[NDArray[Any], NDArray[Any]]:
        """z1 and z2, device by device."""
        if self._position + post.reports > _POOL_SIZE:
            self._pool, self._position = next(self._pools), 0
        start, self._position = self._position, self._position + post.reports
        self.drawn += post.reports
        z1, z2 = self._pool
        return z1[start : self._position], z2[start : self._position]


class SystemUnderTest(ABC):
    """A server on loopback with an empty database, which runs for the length of a `with` block."""

    port: int

    def __init__(self) -> None:
        self.resources = ExitStack()
        self.reports_sent = 0

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.folder = Path(self.resources.enter_context(TemporaryDirectory()))
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def encode(self, post: Post, as_json: bool) -> bytes:
        """The whole HTTP request."""

    @abstractmethod
    def settle(self) -> None:
        """Return once all that was sent can be queried."""

    def send(self, posts: Iterable[Post], connections: int = 1, as_json: bool = False) -> float:
        """Seconds from the first byte until all can be queried. Encoding is not timed."""
        posts = list(posts)
        self.reports_sent += sum(post.reports for post in posts)
        requests = [self.encode(post, as_json) for post in posts]
        started = time.perf_counter()
        send_all(self.port, requests, connections)
        self.settle()
        return time.perf_counter() - started

    def rate(self, workload: Workload, posts_in_a_round: int) -> float:
        """Reports a second: the median of rounds that follow each other into one database."""
        posts, rates = workload.posts(), []
        for _ in range(_ROUNDS):
            some = list(islice(posts, posts_in_a_round))
            seconds = self.send(some, workload.connections, workload.as_json)
            rates.append(sum(post.reports for post in some) / seconds)
        return median(rates)
