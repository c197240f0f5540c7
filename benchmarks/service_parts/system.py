"""What the benchmark asks of each system."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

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


def stream_for(kernel: str) -> Stream:
    fields = {"name": "bench", "alpha": 1.0, "kernel": KERNELS[kernel], "max_lag": MAX_LAG}
    return Stream.model_validate(fields)


@cache
def _report_pool(kernel: str) -> tuple[NDArray[Any], NDArray[Any]]:
    rng = np.random.default_rng(0)
    readings = GaussianArma(rng, ar=(0.6,)).advance(_POOL_SIZE)[0]
    return stream_for(kernel).privatize(readings, random_bytes=rng.bytes)


class SystemUnderTest(ABC):
    """A server on loopback with an empty database, which runs for the length of a `with` block."""

    port: int

    def __init__(self, kernel: str = "range") -> None:
        self.kernel = kernel
        self.resources = ExitStack()
        self._drawn = 0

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

    def reports_for(self, post: Post) -> tuple[NDArray[Any], NDArray[Any]]:
        """Real reports of an AR(1) process, device by device."""
        start = self._drawn if self._drawn + post.reports <= _POOL_SIZE else 0
        self._drawn = start + post.reports
        z1, z2 = _report_pool(self.kernel)
        return z1[start : self._drawn], z2[start : self._drawn]

    def send(self, posts: Iterable[Post], connections: int = 1, as_json: bool = False) -> float:
        """Seconds from the first byte until all can be queried. Encoding is not timed."""
        requests = [self.encode(post, as_json) for post in posts]
        started = time.perf_counter()
        send_all(self.port, requests, connections)
        self.settle()
        return time.perf_counter() - started

    def rate(self, workload: Workload, at_most: int | None = None) -> float:
        """Reports a second on the workload, or on about its first `at_most` reports."""
        self.send(workload.history())
        posts = workload.first_posts(at_most)
        seconds = self.send(posts, workload.connections, workload.as_json)
        return sum(post.reports for post in posts) / seconds
