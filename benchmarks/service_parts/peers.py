"""The alternatives, on loopback. They store z1 and z2 as two values, one slot a second."""

import json
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import httpx
import numpy as np
from statsmodels.tsa.stattools import acf

from benchmarks.service_parts.load import request
from benchmarks.service_parts.system import MAX_LAG, ReportSource, SystemUnderTest
from benchmarks.service_parts.workloads import Post
from hushwave_shared.durations import DAY
from tests.support.server import free_port, wait_until

# Recent enough for every retention rule, and early enough that no slot lies in the future.
_FIRST_SECOND = int(time.time()) - 500 * DAY
# The values in one JSON line for VictoriaMetrics.
_SLOTS_PER_LINE = 2000


class Peer(SystemUnderTest):
    def __init__(self, kernel: str = "range") -> None:
        super().__init__()
        self.reports_for = ReportSource(kernel).reports_for

    def run(self, *command: str | Path, health: str, **env: str) -> None:
        """Start the server, and wait until a GET of the path `health` succeeds."""
        log = self.resources.enter_context((self.folder / "log").open("w"))
        process = subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)
        self.resources.callback(process.wait)
        self.resources.callback(process.kill)
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", timeout=600, trust_env=False
        )
        self.http = self.resources.enter_context(client)

        def is_up() -> bool:
            assert process.poll() is None, (self.folder / "log").read_text()
            try:
                return self.http.get(health).is_success
            except httpx.TransportError:
                return False

        wait_until(is_up, str(command[0]))

    def settle(self) -> None:
        pass

    def rows(self, post: Post) -> list[tuple[tuple[str, int], int, int]]:
        """Each report of a post, as ((device, index), z1, z2)."""
        keys = product(post.devices, range(post.start, post.start + post.slots))
        z1, z2 = self.reports_for(post)
        return list(zip(keys, z1.tolist(), z2.tolist(), strict=True))


class VictoriaMetrics(Peer):
    """It acknowledges from memory, with no durable commit."""

    def start(self) -> None:
        self.port = free_port()
        self.run(
            "victoria-metrics",
            f"-httpListenAddr=127.0.0.1:{self.port}",
            f"-storageDataPath={self.folder}/data",
            "-retentionPeriod=100y",
            health="/health",
        )

    def encode(self, post: Post, as_json: bool) -> bytes:
        """Its quickest text format for each shape: CSV for one slot, else short JSON lines."""
        if post.slots == 1:
            rows = [f"{name},{a},{b},{_FIRST_SECOND + at}" for (name, at), a, b in self.rows(post)]
            path = "/api/v1/import/csv?format=1:label:d,2:metric:a,3:metric:b,4:time:unix_s"
            return request("POST", path, "\n".join(rows).encode())
        times = (1000 * (_FIRST_SECOND + post.start + np.arange(post.slots))).tolist()
        parts = [slice(at, at + _SLOTS_PER_LINE) for at in range(0, post.slots, _SLOTS_PER_LINE)]
        lines = [
            {"metric": {"__name__": name, "d": device}, "values": row[at], "timestamps": times[at]}
            for name, z in zip("ab", self.reports_for(post), strict=True)
            for device, row in zip(post.devices, z.reshape(-1, post.slots).tolist(), strict=True)
            for at in parts
        ]
        body = "\n".join(json.dumps(line, separators=(",", ":")) for line in lines)
        return request("POST", "/api/v1/import", body.encode())

    def settle(self) -> None:
        self.http.get("/internal/force_flush").raise_for_status()

    def estimate(self, reports: int) -> None:
        lines = self.http.get("/api/v1/export", params={"match[]": "b"}).text.splitlines()
        blocks = [json.loads(line) for line in lines]
        times, z2 = (np.concatenate([b[key] for b in blocks]) for key in ("timestamps", "values"))
        acf(z2[np.argsort(times, kind="stable")], nlags=MAX_LAG, fft=True)
        assert z2.size == reports

    def disk_bytes(self) -> int:
        def metric(name: str) -> float:
            lines = self.http.get("/metrics").text.splitlines()
            return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

        self.http.get("/internal/force_merge").raise_for_status()
        time.sleep(2)
        wait_until(lambda: not metric("vm_active_force_merges"), "the merge")
        assert metric('vm_rows{type="storage') == 2 * self.reports_sent, "some are not stored yet"
        return int(metric("vm_data_size_bytes"))


class NativeVictoriaMetrics(VictoriaMetrics):
    """Fed its own internal blocks, which only another VictoriaMetrics can make."""

    def __init__(self, source: VictoriaMetrics) -> None:
        super().__init__()
        self.source = source

    def encode(self, post: Post, as_json: bool) -> bytes:
        start = _FIRST_SECOND + post.start
        query = {"match[]": '{d!=""}', "start": start, "end": start + post.slots - 1}
        blocks = self.source.http.get("/api/v1/export/native", params=query).raise_for_status()
        return request("POST", "/api/v1/import/native", blocks.content)


class InfluxDB(Peer):
    def start(self) -> None:
        self.port = free_port()
        config = self.folder / "influxdb.conf"
        config.write_text(
            f"""
            reporting-enabled = false
            reporting-disabled = true
            bind-address = "127.0.0.1:{free_port()}"
            meta = {{dir = "{self.folder}/meta"}}
            data = {{dir = "{self.folder}/data", wal-dir = "{self.folder}/wal"}}
            monitor = {{store-enabled = false}}
            http = {{bind-address = "127.0.0.1:{self.port}", log-enabled = false}}
            """
        )
        self.run("influxd", "-config", config, health="/ping")
        create = "CREATE DATABASE bench WITH SHARD DURATION 520w"
        self.http.post("/query", params={"q": create}).raise_for_status()

    def encode(self, post: Post, as_json: bool) -> bytes:
        lines = [
            f"r,d={device} a={z1}i,b={z2}i {_FIRST_SECOND + index}"
            for (device, index), z1, z2 in self.rows(post)
        ]
        return request("POST", "/write?db=bench&precision=s", "\n".join(lines).encode())


class ObviousBuild(Peer):
    def start(self) -> None:
        self.port = free_port()
        self.run(
            *(sys.executable, "-m", "uvicorn", "benchmarks.service_parts.obvious_app:app"),
            *("--port", str(self.port), "--no-access-log"),
            health="/empty",
            OBVIOUS_DATABASE_URL=f"sqlite:///{self.folder}/obvious.db",
        )

    def encode(self, post: Post, as_json: bool) -> bytes:
        reports = [
            {"device": device, "index": index, "z1": z1, "z2": z2}
            for (device, index), z1, z2 in self.rows(post)
        ]
        body = json.dumps(reports).encode()
        return request("POST", "/reports", body, Content_Type="application/json")
