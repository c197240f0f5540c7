"""What the benchmark asks of each system."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from itertools import islice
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
KERNELS = {
    "range": {"name": "range", "low": -3, "high": 3},
    "quantile": {"name": "quantile"},
    "laplace": {"name": "laplace", "c0": 2.0},
}
# Reports are privatized once, this many for each kernel, and then sent over and over.
_POOL_SIZE = 2**22
_ROUNDS = 3


class Run(NamedTuple):
    """The command's options."""

    kernel: str
    scale: float

    def scaled(self, size: int, at_least: int = 1) -> int:
        return max(round(size * self.scale), at_least)


def stream_for(kernel: str) -> Stream:
    fields = {"name": "bench", "alpha": 1.0, "kernel": KERNELS[kernel], "max_lag": MAX_LAG}
    clock = {"interval_seconds": 1800, "origin": "1995-01-01T00:00Z", "timezone": "Europe/Zurich"}
    return Stream.model_validate(fields | clock)


@cache
def _report_pool(kernel: str) -> tuple[NDArray[Any], NDArray[Any]]:
    rng = np.random.default_rng(0)
    readings = GaussianArma(rng, ar=(0.6,)).advance(_POOL_SIZE)[0]
    return stream_for(kernel).privatize(readings, random_bytes=rng.bytes)


class ReportSource:
    """Real reports of an AR(1) process. The same posts get the same reports from every source."""

    def __init__(self, kernel: str = "range") -> None:
        self._pool = _report_pool(kernel)
        self._position = self.drawn = 0

    def reports_for(self, post: Post) -> tuple[NDArray[Any], NDArray[Any]]:
        """z1 and z2, device by device."""
        start = self._position if self._position + post.reports <= _POOL_SIZE else 0
        self._position = start + post.reports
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
