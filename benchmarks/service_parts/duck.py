"""DuckDB on the same rows: in this process, on all cores, from a table in a file."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from benchmarks.service_parts.system import ReportSource
from benchmarks.service_parts.tables import median_seconds
from benchmarks.service_parts.workloads import Post


class DuckDB:
    """Every post must be from the same devices, whose positions serve as their numbers."""

    def __init__(self, folder: Path, kernel: str, labels: list[dict[str, str]]) -> None:
        self._source = ReportSource(kernel)
        self._connection = connection = duckdb.connect(folder / "reports.duckdb")
        connection.execute("SET enable_progress_bar = false")
        table = pd.DataFrame(labels).assign(device=np.arange(len(labels), dtype=np.int32))
        connection.from_df(table).create("labels")
        connection.from_df(self._rows(Post([], 0, 0))).create("reports")

    def close(self) -> None:
        self._connection.close()

    def load(self, posts: Iterable[Post]) -> None:
        """Store the rows in order of time, and a copy in order of device."""
        for post in posts:
            self._connection.append("reports", self._rows(post))
        self._connection.execute("CREATE TABLE by_device AS FROM reports ORDER BY device, slot")
        self._connection.execute("CHECKPOINT")

    def mean_seconds(self, by: str, where: str, table: str = "reports") -> float:
        """The time for the plain mean of z2 by an expression of `slot`, in the quickest way."""
        forms = (
            "SELECT {by}, avg(z2) FROM {table} WHERE {where} GROUP BY 1",
            "SELECT {by}, sum(total) / sum(n) FROM (SELECT slot, sum(z2) AS total, count(*) AS n "
            "FROM {table} WHERE {where} GROUP BY 1) GROUP BY 1",
        )
        return min(
            median_seconds(partial(self._fetch, form.format(by=by, table=table, where=where)))
            for form in forms
        )

    def _fetch(self, query: str) -> None:
        assert self._connection.execute(query).fetchnumpy()

    def _rows(self, post: Post) -> pd.DataFrame:
        shape = len(post.devices), post.slots
        slot, device = np.indices(shape[::-1], dtype=np.int32).reshape(2, -1)
        z1, z2 = (z.reshape(shape).T.ravel() for z in self._source.reports_for(post))
        return pd.DataFrame({"device": device, "slot": slot + post.start, "z1": z1, "z2": z2})
