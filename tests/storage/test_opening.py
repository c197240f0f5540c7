import stat
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import text

from hushwave_server.storage import CannotOpen, Store
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.url import parse_url
from tests.support.server import RunningServer, free_port


def test_migrations_from_empty_give_the_schema_of_the_models(store):
    with store.database.write() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, schema.metadata) == []


def test_a_database_from_a_newer_release_is_refused(database_url):
    with Store(database_url) as store, store.database.write() as writer:
        writer.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(CannotOpen, match="newer release"):
        Store(database_url)


def test_replicas_that_start_together_migrate_once(postgres_url):
    def start_and_list(_):
        with RunningServer(postgres_url) as replica:
            return replica.http.get("/v1/streams").json()

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(start_and_list, range(3))) == [{"streams": []}] * 3


def test_a_sqlite_file_has_one_owner_at_a_time(tmp_path):
    path, link = tmp_path / "reports.db", tmp_path / "link.db"
    link.symlink_to(path)
    with Store(f"sqlite:///{path}"), pytest.raises(CannotOpen, match="another Hushwave server"):
        Store(f"sqlite:///{link}")
    Store(f"sqlite:///{link}").close()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("url", ["reports.db", "sqlite://", "sqlite:///:memory:", "mysql://x/y"])
def test_a_url_that_cannot_keep_reports_is_refused(url):
    with pytest.raises(CannotOpen, match="must have the form"):
        Store(url)


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("not a database\n" * 100)
    with pytest.raises(CannotOpen, match="not a database"):
        Store(f"sqlite:///{path}")
    assert path.read_text() == "not a database\n" * 100


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://user:hunter2@{host}/hushwave",
        "postgresql://user:hunter2@hunter2/hunter2@{host}/hushwave",
        "postgresql://user@{host}/hushwave?password=hunter2&sslpassword=hunter2",
        "postgresql://{host}/hushwave?user=user&password=hunter2@hunter2",
        "postgres://user:hunter2@{host},{host}/hushwave?password=hunter2",
    ],
)
def test_an_unreachable_database_is_named_without_its_password(form):
    port = free_port()
    with pytest.raises(CannotOpen, match=rf"127\.0\.0\.1.*{port}.*refused") as raised:
        Store(form.format(host=f"127.0.0.1:{port}"))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value, limit=0))


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("postgresql://u:p%40ss@h:1/d", {"user": "u", "password": "p@ss", "host": "h", "port": 1}),
        ("postgresql://a:1,[::1]:2,c/d", {"host": "a,::1,c", "port": "1,2,"}),
        ("postgresql:///d?host=/run/postgresql", {"host": "/run/postgresql"}),
        ("postgresql://%2Frun%2Fpostgresql/d", {"host": "/run/postgresql"}),
        ("postgresql://h/d?sslmode=require", {"host": "h", "sslmode": "require"}),
    ],
)
def test_a_url_means_what_it_means_to_libpq(url, options):
    parsed = parse_url(url)
    assert parsed.get_dialect()().create_connect_args(parsed)[1] == options | {"dbname": "d"}


def test_sqlite_syncs_fully_even_on_macos(sqlite_url):
    with Store(sqlite_url) as store, store.database.write() as writer:
        pragmas = [writer.scalar(text(f"PRAGMA {name}")) for name in ("synchronous", "fullfsync")]
    assert pragmas == [2, 1]
