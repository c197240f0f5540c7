"""Prometheus metrics. No label names a stream, a device, a token or an address."""

import os
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

# If this environment variable names a directory when the workers start, prometheus_client keeps
# their values in files there, so that any worker can report the sum.
SHARED_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        requests = Histogram(
            "hushwave_request_seconds",
            "Time to answer a request.",
            ("route", "status"),
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        # Called as requests(route, status). Cached, since `labels` costs more than `observe`.
        self.requests = cache(requests.labels)
        self.accepted = Counter(
            "hushwave_reports_accepted", "Reports acknowledged.", registry=registry
        )
        self._folded = Counter("hushwave_reports_folded", "Reports folded.", registry=registry)
        self._folds = Histogram(
            "hushwave_fold_seconds",
            "Time for one fold.",
            buckets=_BUCKET_SECONDS,
            registry=registry,
        )
        self._backlog = Gauge(
            "hushwave_backlog_reports",
            "Reports acknowledged but not yet folded, in the whole database.",
            multiprocess_mode="mostrecent",
            registry=registry,
        )

    def observe_fold(self, reports: int, seconds: float) -> None:
        self._folded.inc(reports)
        self._folds.observe(seconds)

    def exposition(self, backlog: int) -> bytes:
        """The metrics of all this server's workers, in Prometheus's text format."""
        self._backlog.set(backlog)
        if SHARED_DIRECTORY_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        workers = CollectorRegistry()
        MultiProcessCollector(workers)  # type: ignore[no-untyped-call]
        return generate_latest(workers)
