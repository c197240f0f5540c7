import shutil
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hushwave_client import MEMORY, errors
from hushwave_client.reporter.delivery.outbox import Outbox
from hushwave_client.reporter.state import FORMAT_VERSION, State
from hushwave_client.reporter.state.devices import KnownDevices
from hushwave_shared import LimitExceeded, limits
from tests.support.server import wait_until

SAMPLES = Path(__file__).parent / "data"


def edit(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def size_of(state):
    return sum(path.stat().st_size for path in state.parent.iterdir())


@pytest.mark.parametrize("version", [1, 2])
def test_a_state_of_each_format_opens_whole(reporter_for, mock, state, version):
    """Never make the files anew: they stand for the states in the field."""
    shutil.copy(SAMPLES / f"state-format-{version}.sqlite3", state)
    mock.add_stream("homes", alpha=0.5, interval_seconds=1800)
    with reporter_for() as reporter:
        assert [reporter.spent(name) for name in ("m1", "d20", "d1050")] == [2502.5, 1, 1]
        # Format 1 does not say whether it was the server or a proxy that refused.
        assert reporter.refused == {1: [], 2: [(1, "not now (HTTP 422)")]}[version]
        reporter.retry_refused()
        reporter.flush()
        assert mock.accepted() == {
            ("m1", 6000): (7, 0),
            ("m1", 6001): (7, 1),
            ("m1", 6002): (7, 0),
            ("m1", 6003): (7, 1),
            ("m1", 4 * 10**12): (7, 0),
        }
        assert reporter.record_many(np.ones(6005), index=range(6005)) == (1001, 5004, 0)
        fleet = [f"d{number}" for number in range(1100)]
        result = reporter.record_many(np.ones((1100, 3)), device=fleet, index=[63, 300, 301])
        assert result == (1100, 2200, 0)
    mock.streams["homes"]["alpha"] = 0.4
    with pytest.raises(errors.StreamChanged):
        reporter_for()


def test_a_migration_keeps_the_names_of_files_and_sends_what_a_proxy_refused(
    reporter_for, mock, state
):
    shutil.copy(SAMPLES / "state-format-1.sqlite3", state)
    edit(state, "CREATE TABLE sent_files (stream TEXT, path BLOB, device TEXT)")
    edit(state, "INSERT INTO sent_files VALUES ('first', x'2f61', '007')")
    edit(state, "UPDATE outbox SET refusal = 'Access denied (HTTP 403)'")
    mock.add_stream("homes", alpha=0.5, interval_seconds=1800)
    reporter_for().close()
    assert len(mock.accepted()) == 5
    with closing(State(state)) as opened:
        assert opened.transact(lambda: opened.rows("sent_files")) == [("first", b"/a", "007")]


def test_a_migration_that_is_killed_leaves_the_old_state(run_program, reporter_for, mock, state):
    shutil.copy(SAMPLES / "state-format-1.sqlite3", state)
    mock.add_stream("homes", alpha=0.5, interval_seconds=1800)
    code = "hushwave_client.reporter.state.schema.verify = lambda database: os._exit(9); make()"
    run_program(code, status=9)
    assert reporter_for().spent() == 2502.5


def test_the_outbox_carries_reports_of_32_bits(state):
    z = np.array([2**32 - 1, 2**24], dtype="<u4")
    with closing(State(state)) as opened:
        devices = KnownDevices(opened)
        outbox = Outbox(opened, devices, 1, "secret", None)
        slot = devices.number("m1")
        opened.transact(lambda: outbox.add(np.array([slot]), z[:1], z[:1]))
        opened.transact(lambda: outbox.add_one(slot + 1, z[1:], z[1:]))
        assert outbox.take(outbox.watermark()).batch.z1 == z.tobytes()


def test_a_state_from_a_newer_release_is_refused_untouched(reporter_for, state):
    reporter_for().close()
    edit(state, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = state.read_bytes()
    with pytest.raises(errors.StateError, match="upgrade"):
        reporter_for()
    assert state.read_bytes() == before


@pytest.mark.parametrize(
    "make",
    [lambda path: path.write_text("notes\n" * 99), lambda path: edit(path, "CREATE TABLE t (a)")],
)
def test_a_file_that_is_no_state_is_refused_untouched(reporter_for, state, make):
    make(state)
    before = state.read_bytes()
    with pytest.raises(errors.StateError, match=state.name):
        reporter_for()
    assert state.read_bytes() == before


def test_a_ledger_damaged_while_in_use_is_refused_rather_than_taken_for_empty(reporter_for, state):
    with reporter_for() as reporter:
        reporter.record(1, index=0)
    reporter = reporter_for()
    edit(state, "UPDATE spent SET content = substr(content, 1, 20)")
    for record in (reporter.record, reporter.record_many):
        with pytest.raises(errors.StateError, match="rather than delete"):
            record(1, index=0)


def test_a_damaged_batch_is_set_aside_and_the_rest_delivered(reporter_for, mock, state):
    reporter = reporter_for(token="old")
    mock.answer = lambda request: (401, {}) if "old" in request.headers["Authorization"] else None
    for index in range(2):
        reporter.record_many(1, index=index)
    reporter.close(timeout=0)
    edit(state, "UPDATE outbox SET batch = zeroblob(40) WHERE id = 1")
    with pytest.raises(errors.BatchRefused, match="damaged"):
        reporter_for().flush()
    assert list(mock.accepted()) == [("m1", 1)]


def test_a_full_disk_raises_and_spends_nothing(reporter_for):
    reporter = reporter_for()
    inner = reporter._state
    inner.transact(lambda: inner.database.execute("PRAGMA max_page_count = 30"))
    with pytest.raises(errors.StateError, match="full"):
        reporter.record_many(np.ones(10**5), index=range(10**5))
    assert (reporter.spent(), reporter.pending) == (0, 0)
    assert reporter.record(1, index=0).recorded


@pytest.mark.skipif(sys.platform != "linux", reason="the folder is Linux's")
def test_state_is_durable_and_private_in_the_users_folder_by_default(
    reporter_for, tmp_path, monkeypatch
):
    monkeypatch.delenv("HUSHWAVE_STATE")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    reporter_for(state=None).record(1, index=0)
    folder = tmp_path / "hushwave"
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert reporter_for(state=folder).record(1, index=0).already_spent


def test_memory_only_state_writes_no_file(reporter_for, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with reporter_for(state=MEMORY) as reporter:
        reporter.record(1, index=0)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("missing", "most_bytes"), [(0, 150_000), (0.5, 600_000)])
def test_state_shrinks_after_delivery(reporter_for, state, missing, most_bytes):
    readings = np.where(np.random.default_rng(0).random(2 * 10**6) < missing, np.nan, 1.0)
    reporter = reporter_for()
    reporter.record_many(readings, index=range(readings.size))
    reporter.flush()
    wait_until(lambda: size_of(state) < most_bytes, "the state to shrink")


def test_one_device_too_many_is_refused(reporter_for, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STATE_DEVICES", 3)
    reporter = reporter_for()
    with pytest.raises(LimitExceeded, match="state of its own"):
        reporter.record_many(dict.fromkeys("abc", 1), index=0)
    assert reporter.record_many(dict.fromkeys("cb", 1), index=0).recorded == 2
