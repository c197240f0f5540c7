"""A small file system of the test's own is filled with reports, and cleared through the API."""

import subprocess
from contextlib import ExitStack

import pytest

from tests.storage.test_survival import post
from tests.support import server as server_module
from tests.support.postgres import Cluster, run_sql
from tests.support.reports import fleet_reports
from tests.support.server import RunningServer

SLOTS = 1024


def on_small_disk(directory):
    """Put before a command, gives it alone an empty file system of 40 MiB at `directory`."""
    script = 'mount -t tmpfs -o size=40m,mode=700 tmpfs "$0" && exec "$@"'
    return (
        "unshare",
        "--map-current-user",
        "--keep-caps",
        "--mount",
        "sh",
        "-c",
        script,
        directory,
    )


@pytest.fixture(params=["sqlite", "postgres"])
def small_server(request, tmp_path, monkeypatch):
    try:
        subprocess.run([*on_small_disk(tmp_path), "true"], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs Linux's user namespaces, to mount a small file system")
    with ExitStack() as running:
        if request.param == "sqlite":
            command = (*on_small_disk(tmp_path), *server_module.SERVER_COMMAND)
            monkeypatch.setattr(server_module, "SERVER_COMMAND", command)
            url = f"sqlite:///{tmp_path / 'hushwave.db'}"
        else:
            request.getfixturevalue("postgres_installed")
            cluster = running.enter_context(Cluster(fsync="off"))
            cluster.crash()
            disk = cluster.directory / "disk"
            disk.mkdir()
            cluster.wrapper = on_small_disk(disk)
            cluster.start()
            root = cluster.new_database()
            run_sql(root, f"CREATE TABLESPACE small LOCATION '{disk}'")
            run_sql(root, "CREATE DATABASE small TABLESPACE small")
            url = root.rpartition("/")[0] + "/small"
        yield running.enter_context(RunningServer(url))


def fill(server, stream, start=0):
    """Post until the disk is full, and return the first slot that was not taken."""
    reports = fleet_reports(stream, 256, SLOTS)
    for first in range(start, start + 200 * SLOTS, SLOTS):
        answer = post(server, stream, reports._replace(index=reports.index + first))
        if answer.status_code != 202:
            assert answer.status_code == 503 and "no room" in server.log
            assert server.http.get("/readyz").status_code == 503
            return first
        server.http.get(f"/v1/streams/{stream.name}").raise_for_status()
    raise AssertionError("the disk never filled")


def test_a_full_disk_is_not_ready_and_can_be_cleared_from_inside(small_server):
    server, http = small_server, small_server.http
    stream, other = (server.create_stream(max_lag=4) for _ in range(2))
    path = f"/v1/streams/{stream.name}"
    post(server, other, ("m", 0, 0, 0)).raise_for_status()

    stop = fill(server, stream)
    before = stop // 2 + 100
    erased = http.delete(f"{path}/reports", params={"before": before})
    assert erased.status_code == 200, erased.text
    info = http.get(path).json()
    assert (info["reports"], info["pending"]) == (256 * (stop - before), 0)
    assert http.get("/readyz").status_code == 200

    assert fill(server, stream, stop) > stop + stop // 4
    deleted = http.delete(path)
    assert deleted.status_code == 204, deleted.text
    assert http.get("/readyz").status_code == 200
    assert fill(server, other, SLOTS) > stop // 2
