"""Hushwave as users run it: one `hushwave-server serve`, with tokens and durable commits."""

import json
import re
import sqlite3
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.service_parts.load import request, send_all
from benchmarks.service_parts.system import ReportSource, SystemUnderTest, stream_for
from benchmarks.service_parts.workloads import Post, history_posts
from hushwave_client import Analyst
from hushwave_client.analyst import Estimate, Profile, Series
from hushwave_shared import BATCH_MEDIA_TYPE
from hushwave_shared.batch import batch_of_runs
from hushwave_shared.wire import pack_batch
from tests.support.postgres import Cluster, run_sql
from tests.support.server import RunningServer

DATABASES = {"sqlite": "SQLite", "postgres": "PostgreSQL"}
# Posts of a long history that are encoded at a time.
_POSTS_AT_ONCE = 128
# Longer than the server's pause of two rounds before it sums a segment.
_SEGMENTS_IDLE_SECONDS = 15
_ANSWERS = {"estimate": Estimate, "profile": Profile, "series": Series}


class BenchStream:
    """A stream on a running server, with a token to post and one to ask."""

    def __init__(
        self, server: RunningServer, kernel: str, name: str, devices: list[str], **fields: Any
    ) -> None:
        self.name, self.slots = name, 0
        self._server, self._devices, self._source = server, devices, ReportSource(kernel)
        self._path, self._mechanism = f"/v1/streams/{name}", stream_for(kernel).mechanism
        server.create_stream(**stream_for(kernel).model_dump(mode="json") | fields | {"name": name})
        self._ingest_token, self._read_token = map(self._bearer, ("ingest", "read"))

    def _bearer(self, role: str) -> str:
        response = self._server.http.post("/v1/tokens", json={"role": role, "stream": self.name})
        return f"Bearer {response.raise_for_status().json()['token']}"

    def encode(self, post: Post, as_json: bool = False) -> bytes:
        z1, z2 = self._source.reports_for(post)
        if as_json:
            fields = {"device": post.devices[0], "index": post.start}
            body = json.dumps(fields | {"z1": z1.item(), "z2": z2.item()}).encode()
        else:
            mechanism, runs = self._mechanism, len(post.devices)
            z1, z2 = (
                (z * mechanism.z1.steps_per_unit).astype(mechanism.step_type) for z in (z1, z2)
            )
            starts, lengths = np.full(runs, post.start), np.full(runs, post.slots)
            body = pack_batch(batch_of_runs(post.devices, starts, lengths, z1, z2))
        media_type = "application/json" if as_json else BATCH_MEDIA_TYPE
        headers = {"Content_Type": media_type, "Authorization": self._ingest_token}
        return request("POST", f"{self._path}/reports", body, **headers)

    def settle(self) -> None:
        """Return once all that was encoded has been folded."""
        while (info := self._server.http.get(self._path).raise_for_status().json())["pending"]:
            pass
        assert info["reports"] == self._source.drawn, info

    def grow_to(self, slots: int) -> None:
        posts = history_posts(self._devices, self.slots, slots)
        while requests := list(map(self.encode, islice(posts, _POSTS_AT_ONCE))):
            send_all(self._server.port, requests, connections=1)
        self.slots = slots
        self.settle()

    def add_slot(self) -> None:
        """Post the next slot. No answer is cached then, and the next must fold it first."""
        send_all(self._server.port, [self.encode(Post(self._devices, self.slots, 1))], 1)
        self.slots += 1

    def ask(self, question: str, **query: Any) -> None:
        response = self._server.http.get(
            f"{self._path}/{question}", params=query, headers={"Authorization": self._read_token}
        )
        # As `Analyst` reads it, which is three times as fast as the standard library's parser.
        answer = _ANSWERS[question].model_validate_json(response.raise_for_status().content)
        assert answer.status in ("ok", "partial"), answer.reason
        assert not answer.pending
        slots = query.get("to", self.slots) - query.get("from", 0)
        devices = answer.devices if "where" in query else len(self._devices)
        assert np.sum(answer.reports) == slots * devices > 0

    def poll_request(self) -> bytes:
        """A request for the estimate that the server answers with 304, as nothing has changed."""
        path, token = f"{self._path}/estimate", self._read_token
        etag = self._server.http.get(path, headers={"Authorization": token}).headers["etag"]
        return request("GET", path, Authorization=token, If_None_Match=etag)


class Hushwave(SystemUnderTest):
    """Workloads go to its stream "bench". `settings` are PostgreSQL's."""

    def __init__(self, database: str, kernel: str, **settings: str) -> None:
        super().__init__()
        self._database, self._kernel, self._settings = database, kernel, settings

    def start(self) -> None:
        self.url = f"sqlite:///{self.folder / 'bench.db'}"
        if self._database == "postgres":
            self.url = self.resources.enter_context(Cluster(**self._settings)).new_database()
        self.server = server = self.resources.enter_context(RunningServer(self.url))
        self.port = server.port
        self.analyst = self.resources.enter_context(Analyst(server.url, server.admin_token))
        self._stream = self.new_stream("bench", [])

    def new_stream(self, name: str, devices: list[str], **fields: Any) -> BenchStream:
        return BenchStream(self.server, self._kernel, name, devices, **fields)

    def encode(self, post: Post, as_json: bool) -> bytes:
        return self._stream.encode(post, as_json)

    def settle(self) -> None:
        self._stream.settle()

    def sql(self, statement: str) -> Any:
        if self._database == "postgres":
            return run_sql(self.url, statement)
        with closing(sqlite3.connect(f"file:{self.folder}/bench.db?mode=ro", uri=True)) as file:
            return file.execute(statement).fetchall()

    def wait_for_segment_sums(self) -> tuple[float, int]:
        """The seconds until the background thread stored its last, and the bytes of them all."""
        started = changed = time.monotonic()
        size = 0
        while time.monotonic() < changed + _SEGMENTS_IDLE_SECONDS:
            time.sleep(0.5)
            if size != (size := self.sql("SELECT sum(length(blob)) FROM segment_sums")[0][0] or 0):
                changed = time.monotonic()
        return changed - started, size

    def table_bytes(self) -> int:
        """PostgreSQL's tables and indexes, without the reserve for a full disk."""
        sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return int(self.sql(f"{sizes} WHERE relname != 'hushwave_reserve'")[0][0])

    def wal_bytes(self) -> int:
        return int(self.sql("SELECT pg_current_wal_insert_lsn() - '0/0'")[0][0])

    def disk_bytes(self) -> int:
        """The bytes that all tables and indexes use, without the space that is free for reuse."""
        if self._database == "postgres":
            self.sql("VACUUM FULL")
            return self.table_bytes()
        page_count, free, size = (
            self.sql(f"PRAGMA {name}")[0][0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (page_count - free) * size

    def peak_memory(self) -> int:
        """The server's largest resident size so far, in bytes."""
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
