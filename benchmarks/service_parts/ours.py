"""Hushwave as users run it: one `hushwave-server serve`, with tokens and durable commits."""

import json
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import psycopg

from benchmarks.service_parts.load import request, send_all
from benchmarks.service_parts.system import SystemUnderTest, stream_for
from benchmarks.service_parts.workloads import Post
from hushwave_shared import BATCH_MEDIA_TYPE
from hushwave_shared.batch import batch_of_runs
from hushwave_shared.wire import pack_batch
from tests.support.postgres import Cluster
from tests.support.server import RunningServer

STREAM_PATH = "/v1/streams/bench"


class Hushwave(SystemUnderTest):
    def __init__(self, database: str, kernel: str) -> None:
        super().__init__(kernel)
        self.database = database
        self.stream = stream_for(kernel)
        self.reports_sent = 0

    def start(self) -> None:
        self.url = f"sqlite:///{self.folder / 'bench.db'}"
        if self.database == "postgres":
            self.url = self.resources.enter_context(Cluster()).new_database()
        self.server = self.resources.enter_context(RunningServer(self.url))
        self.port = self.server.port
        self.server.create_stream(**self.stream.model_dump(mode="json"))
        self.ingest_token, self.read_token = map(self._bearer, ("ingest", "read"))

    def _bearer(self, role: str) -> str:
        response = self.server.http.post("/v1/tokens", json={"role": role, "stream": "bench"})
        return f"Bearer {response.raise_for_status().json()['token']}"

    def encode(self, post: Post, as_json: bool) -> bytes:
        self.reports_sent += post.reports
        z1, z2 = self.reports_for(post)
        if as_json:
            fields = {"device": post.devices[0], "index": post.start}
            body = json.dumps(fields | {"z1": z1.item(), "z2": z2.item()}).encode()
        else:
            mechanism, runs = self.stream.mechanism, len(post.devices)
            z1, z2 = (
                (z * mechanism.z1.steps_per_unit).astype(mechanism.step_type) for z in (z1, z2)
            )
            starts, lengths = np.full(runs, post.start), np.full(runs, post.slots)
            body = pack_batch(batch_of_runs(post.devices, starts, lengths, z1, z2))
        media_type = "application/json" if as_json else BATCH_MEDIA_TYPE
        path = f"{STREAM_PATH}/reports"
        return request("POST", path, body, Content_Type=media_type, Authorization=self.ingest_token)

    def settle(self) -> None:
        while (info := self.server.http.get(STREAM_PATH).raise_for_status().json())["pending"]:
            pass
        assert info["reports"] == self.reports_sent, info

    def post_seconds(self, post: Post) -> float:
        """The time until a post is acknowledged, which is before it is folded."""
        requests = [self.encode(post, as_json=False)]
        started = time.perf_counter()
        send_all(self.port, requests, connections=1)
        return time.perf_counter() - started

    def estimate_seconds(self, **query: Any) -> float:
        started = time.perf_counter()
        answer = (
            self.server.http.get(f"{STREAM_PATH}/estimate", params=query).raise_for_status().json()
        )
        seconds = time.perf_counter() - started
        expected = query["to"] - query["from"] if query else self.reports_sent
        assert (answer["status"], answer["reports"]) == ("ok", expected), answer["reason"]
        return seconds

    def poll_request(self) -> bytes:
        """A request for the estimate that the server answers with 304, as nothing has changed."""
        etag = self.server.http.get(f"{STREAM_PATH}/estimate").headers["etag"]
        return request(
            "GET", f"{STREAM_PATH}/estimate", Authorization=self.read_token, If_None_Match=etag
        )

    def disk_bytes(self) -> int:
        """The bytes that all tables and indexes use, without the space that is free for reuse."""
        if self.database == "postgres":
            with psycopg.connect(self.url, autocommit=True) as connection:
                names = "SELECT relname FROM pg_stat_user_tables"
                tables = [name for (name,) in connection.execute(names)]
                connection.execute(f"VACUUM FULL {', '.join(tables)}")
                sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
                return int(connection.execute(sizes).fetchall()[0][0])
        with closing(sqlite3.connect(f"file:{self.folder}/bench.db?mode=ro", uri=True)) as file:
            page_count, free, size = (
                file.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
        return (page_count - free) * size

    def peak_memory(self) -> int:
        """The server's largest resident size so far, in bytes."""
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
