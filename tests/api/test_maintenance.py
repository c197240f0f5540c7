"""`hushwave-server` verify, backup, restore and copy."""

import stat

import pytest
from click.testing import CliRunner
from sqlalchemy import update

from hushwave_server import cli
from hushwave_server.storage import Store
from hushwave_server.storage.catalog.tokens import Tokens
from hushwave_server.storage.db import schema
from hushwave_shared.access import Grant
from tests.support.reports import append, create, exported_rows, fleet_reports


def run(url, *arguments):
    environment = {"HUSHWAVE_DATABASE_URL": url}
    result = CliRunner().invoke(
        cli.main, map(str, arguments), env=environment, catch_exceptions=False
    )
    return result.exit_code, result.output.strip()


def fill(store):
    """Folded and unfolded reports, an erased device, a token, labels, and a gap in the keys."""
    create(store, name="gone")
    stream = create(store)
    store.delete_stream("gone")
    columns = fleet_reports(stream.parameters, 5, 600)
    append(store, stream, columns.take(columns.index < 400))
    store.set_labels(stream, {f"meter-{n}": {"feeder": "Zürich"} for n in (0, 1, 99)})
    store.erase_device(stream, "meter-0")
    token = Tokens(store.database).issue(Grant(role="read", stream="meters"), stream).token
    append(store, stream, columns.take(columns.index >= 400))
    return columns, token


def assert_whole(url, columns, token):
    with Store(url) as store:
        stream = store.stream("meters")
        kept = columns.take(columns.device != "meter-0").rows()
        assert exported_rows(store, stream) == kept
        assert store.verify(stream) == []
        with store.snapshot(stream) as snapshot:
            assert snapshot.label_values("feeder", 9).commonest == {"Zürich": 2}
        assert Tokens(store.database).holders([token.encode()])
        append(store, stream, columns, columns)
        assert exported_rows(store, stream) == kept
        assert min(create(store, name=name).key for name in "ab") > stream.key


@pytest.fixture(params=["sqlite", "postgres"])
def empty_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'other.db'}"
    return request.getfixturevalue("postgres").new_database()


def test_a_backup_of_a_running_store_restores_whole_to_either_database(
    database_url, empty_url, tmp_path
):
    (tmp_path / "saved").mkdir()
    file = tmp_path / "saved" / "100% #1.db"
    with Store(database_url) as store:
        contents = fill(store)
        assert run(database_url, "backup", file) == (0, f"Saved {file}")
    saved = file.read_bytes()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert run(empty_url, "restore", file) == (0, "Restored 1 stream(s)")
    assert_whole(empty_url, *contents)
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], saved)


def test_sqlite_is_copied_to_postgresql_once_its_server_has_stopped(sqlite_url, postgres_url):
    with Store(sqlite_url) as store:
        contents = fill(store)
        assert "another Hushwave server is using" in run(sqlite_url, "copy", postgres_url)[1]
    assert run(sqlite_url, "copy", postgres_url)[0] == 0
    assert_whole(postgres_url, *contents)


def test_a_backup_holds_no_trace_of_a_device_erased_before_it(database_url, tmp_path):
    with Store(database_url) as store:
        stream = create(store)
        append(store, stream, fleet_reports(stream.parameters, 3000, 20))
        store.erase_device(stream, "meter-2718")
        run(database_url, "backup", tmp_path / "backup.db")
    saved = (tmp_path / "backup.db").read_bytes()
    assert b"meter-2719" in saved and b"meter-2718" not in saved


def test_nothing_is_overwritten(database_url, tmp_path):
    file = tmp_path / "backup.db"
    with Store(database_url) as store:
        contents = fill(store)
    run(database_url, "backup", file)
    assert run(database_url, "backup", file) == (
        1,
        f"Error: {file} exists already; choose another name",
    )
    status, message = run(database_url, "restore", file)
    assert status == 1 and "use an empty database" in message
    assert_whole(database_url, *contents)


@pytest.mark.parametrize("content", [b"", b"device,index,z1,z2\n" * 100])
def test_a_file_that_is_no_backup_is_refused(sqlite_url, tmp_path, content):
    (file := tmp_path / "backup.db").write_bytes(content)
    status, message = run(sqlite_url, "restore", file)
    assert status == 1 and f"cannot copy {file} as a Hushwave database" in message


@pytest.mark.parametrize("command", [["verify"], ["backup", "x.db"], ["copy", "sqlite:///x.db"]])
def test_a_missing_database_is_not_taken_for_an_empty_one(sqlite_url, tmp_path, command):
    status, message = run(sqlite_url, *command)
    assert status == 1 and "there is no database at" in message
    assert not list(tmp_path.glob("hushwave*"))


def test_verify_reports_a_difference_and_repairs_it_on_request(database_url):
    with Store(database_url) as store:
        contents = fill(store)
        store.describe(store.stream("meters"))
    assert run(database_url, "verify") == (0, "meters: ok")
    with Store(database_url) as store, store.database.write() as connection:
        connection.execute(update(schema.sums).values(blob=b"rotten"))
    status, message = run(database_url, "verify", "meters")
    assert status == 1 and "of sums differ" in message and "--repair" in message
    status, message = run(database_url, "verify", "--repair")
    assert status == 0 and message.endswith("meters: repaired")
    assert_whole(database_url, *contents)
