"""Real servers, killed or cut off from their database while reports pour in."""

import csv
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest

from hushwave_server.storage import Store
from hushwave_shared import BATCH_MEDIA_TYPE, encode_batch
from tests.support.postgres import Cluster
from tests.support.reports import KERNELS, fleet_reports, joined
from tests.support.server import RunningServer, wait_until

SENDERS = 3
MOST_BATCHES = 400


def post(server, stream, reports):
    return server.http.post(
        f"/v1/streams/{stream.name}/reports",
        content=encode_batch(stream, *reports),
        headers={"Content-Type": BATCH_MEDIA_TYPE},
    )


def exported(server, stream):
    lines = server.http.get(f"/v1/streams/{stream.name}/reports").raise_for_status().iter_lines()
    return sorted((name, *map(int, rest)) for name, *rest in list(csv.reader(lines))[1:])


class Load:
    """Sends new batches, never retrying, and asks for estimates so that folds keep running."""

    def __init__(self, server, stream):
        self.server, self.stream = server, stream
        self.acknowledged, self.unanswered, self.statuses = [], [], set()
        self._stop = threading.Event()
        self._threads = ThreadPoolExecutor()

    def __enter__(self):
        self._work = [self._threads.submit(self._send, sender) for sender in range(SENDERS)]
        self._work.append(self._threads.submit(self._fold))
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._threads.shutdown()
        for work in self._work:
            work.result()

    def wait_for_more(self):
        target = len(self.acknowledged) + 5
        wait_until(lambda: len(self.acknowledged) >= target, "more acknowledgements")

    def _send(self, sender):
        for number in range(sender, 1000 * MOST_BATCHES, SENDERS):
            reports = fleet_reports(self.stream, 30, 10, first=10 * number, seed=number)
            try:
                status = post(self.server, self.stream, reports).status_code
            except httpx.ConnectError:
                status = None
            except httpx.TransportError:
                status = None
                self.unanswered.append(reports)
            else:
                self.statuses.add(status)
                (self.acknowledged if status == 202 else self.unanswered).append(reports)
            is_ahead = len(self.acknowledged) > MOST_BATCHES
            if self._stop.wait(0.005 if status == 202 and not is_ahead else 0.1):
                return

    def _fold(self):
        while not self._stop.is_set():
            try:
                self.server.http.get(f"/v1/streams/{self.stream.name}").raise_for_status()
            except httpx.HTTPError:
                self._stop.wait(0.05)

    def assert_each_report_counts_once(self):
        stored = set(exported(self.server, self.stream))
        assert stored >= set(joined(self.acknowledged).rows())
        survivors = [each for each in self.unanswered if each.rows()[0] in stored]
        assert stored == set(joined(self.acknowledged + survivors).rows())
        info = self.server.http.get(f"/v1/streams/{self.stream.name}").json()
        assert (info["reports"], info["repeats"], info["pending"]) == (len(stored), 0, 0)
        self.server.stop()
        with Store(self.server.database_url) as store:
            assert store.verify(store.stream(self.stream.name)) == []


def test_sigkill_under_load_loses_no_acknowledged_report_and_counts_none_twice(database_url):
    rng = np.random.default_rng(0)
    with RunningServer(database_url) as server:
        with Load(server, server.create_stream()) as load:
            for _ in range(4):
                load.wait_for_more()
                time.sleep(rng.uniform(0, 0.3))
                server.kill()
                server.start()
            load.wait_for_more()
        load.assert_each_report_counts_once()
    assert load.statuses == {202}


def test_a_lost_database_gives_503_and_the_server_recovers_by_itself(postgres_installed):
    with Cluster() as cluster, RunningServer(cluster.new_database()) as server:
        with Load(server, server.create_stream()) as load:
            for _ in range(2):
                load.wait_for_more()
                cluster.crash()
                refusal = post(server, load.stream, ("meter-0", 10**9, 0, 0))
                assert (refusal.status_code, "retry-after" in refusal.headers) == (503, True)
                cluster.start()
            load.wait_for_more()
        load.assert_each_report_counts_once()
    assert load.statuses <= {202, 503}


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_gives_503_and_the_server_recovers_by_itself(sqlite_url):
    with RunningServer(sqlite_url) as server:
        stream = server.create_stream()
        unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2**20, unlimited[1]))
        batches = [fleet_reports(stream, 1, 50_000, first=50_000 * n) for n in range(25)]
        statuses = [post(server, stream, batch).status_code for batch in batches]
        assert set(statuses) == {202, 503}
        assert server.http.get(f"/v1/streams/{stream.name}/estimate").status_code == 200

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, unlimited)
        assert post(server, stream, batches[statuses.index(503)]).status_code == 202
        info = server.http.get(f"/v1/streams/{stream.name}").json()
    assert (info["reports"], info["repeats"]) == (50_000 * (statuses.count(202) + 1), 0)


def test_replicas_fed_overlapping_shuffled_batches_agree_with_one_server(postgres_url, server):
    fields = {"name": "replicated", "alpha": 3.0, "kernel": KERNELS["range"], "max_lag": 60}
    stream = server.create_stream(**fields)
    reports = fleet_reports(stream, 300, 700, present=0.8)
    post(server, stream, reports).raise_for_status()
    rng, count = np.random.default_rng(0), reports.index.size
    order = rng.permutation(np.concatenate([np.arange(count), rng.choice(count, count // 2)]))
    path = f"/v1/streams/{stream.name}"

    def feed(replica, batches):
        for rows in batches:
            post(replica, stream, reports.take(rows)).raise_for_status()
            replica.http.get(path).raise_for_status()

    with RunningServer(postgres_url) as first, RunningServer(postgres_url) as second:
        first.create_stream(**fields)
        batches = np.array_split(order, 12)
        with ThreadPoolExecutor() as threads:
            list(threads.map(feed, (first, second), (batches[::2], batches[1::2])))
        expected = server.http.get(f"{path}/estimate").json()
        assert expected["status"] == "ok"
        for replica in (first, second):
            assert replica.http.get(f"{path}/estimate").json() == expected
            assert replica.http.get(path).json()["repeats"] == count // 2
