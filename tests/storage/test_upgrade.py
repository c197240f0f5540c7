"""The first release's database, upgraded in place on both kinds of database."""

import gzip
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, func, insert, inspect, select, text, update

from hushwave_server.storage import Damaged, Store, Unavailable
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from tests.support.reports import append, exported_rows

RELEASES = Path(__file__).with_name("releases")
CONTENTS = json.loads(gzip.decompress((RELEASES / "0001.json.gz").read_bytes()))
REPORTS = {each["info"]["name"]: list(map(tuple, each["reports"])) for each in CONTENTS["streams"]}

# Upgrades a few tiles at a time, and dies in the middle of its third commit of them.
KILLED_UPGRADE = """
import os, signal, sys
from hushwave_server.storage import Store
from hushwave_server.storage.maintenance import upgrade

upgrade._TILES_PER_COMMIT, upgrade._SECONDS_BETWEEN_MESSAGES = 16, 0
write_blobs, commits = upgrade.write_blobs, []

def die_in_the_third(*arguments, **options):
    commits.append(write_blobs(*arguments, **options))
    if len(commits) == 3:
        os.kill(os.getpid(), signal.SIGKILL)

upgrade.write_blobs = die_in_the_third
Store(sys.argv[1])
"""


@pytest.fixture
def released_url(database_url, tmp_path):
    """A database at schema 0001, with the rows of that release's sample."""
    sample = tmp_path / "sample.db"
    sample.write_bytes(gzip.decompress((RELEASES / "0001.db.gz").read_bytes()))
    config, tables = Config(), MetaData()
    config.set_main_option("script_location", "hushwave_migrations:.")
    with (
        closing(Database(f"sqlite:///{sample}")) as source,
        closing(Database(database_url)) as target,
        source.read() as reader,
        target.write() as writer,
    ):
        config.attributes["connection"] = writer
        command.upgrade(config, "0001")
        tables.reflect(reader, only=lambda name, _: name != "alembic_version")
        for table in tables.sorted_tables:
            writer.execute(insert(table), [row._asdict() for row in reader.execute(select(table))])
        if not target.is_sqlite:
            writer.execute(text("SELECT setval('inbox_id_seq', 1000)"))
    return database_url


def assert_whole(store, names=REPORTS):
    for name in names:
        stored = store.stream(name)
        assert exported_rows(store, stored) == REPORTS[name]
        assert store.describe(stored).reports == len(REPORTS[name])
        assert store.verify(stored) == []
    with store.database.read() as connection:
        assert not inspect(connection).has_table(schema.old_tiles.name)


def count_rows(url, table):
    with closing(Database(url)) as database, database.read() as connection:
        return connection.scalar(select(func.count()).select_from(table))


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_an_upgrade_shows_its_progress_and_goes_on_after_it_is_killed(released_url):
    tiles = count_rows(released_url, schema.tiles)
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_UPGRADE, released_url],
        capture_output=True,
        text=True,
        check=False,
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert f"Upgrading {tiles} tiles" in killed.stderr
    assert f"Upgrading: {3200 // tiles}%" in killed.stderr
    assert count_rows(released_url, schema.old_tiles) == tiles - 32

    with Store(released_url) as store:
        assert_whole(store)


def test_a_tile_that_was_damaged_already_stops_no_upgrade(released_url, caplog):
    tiles = schema.tiles
    with closing(Database(released_url)) as database, database.write() as writer:
        key = writer.scalar(select(schema.streams.c.key).where(schema.streams.c.name == "range"))
        first = writer.scalar(select(func.min(tiles.c.key)).where(tiles.c.stream == key))
        writer.execute(update(tiles).filter_by(stream=key, key=first).values(blob=b"rotten"))

    with Store(released_url) as store:
        assert "'range': 1 tile(s) were damaged already" in caplog.text
        assert_whole(store, ["laplace", "quantile"])
        stored = store.stream("range")
        with pytest.raises(Damaged, match=f"row {first} of tiles"):
            exported_rows(store, stored)
        assert "its reports are lost" in store.verify(stored, repair=True)[0]

        left = exported_rows(store, stored)
        lost = set(REPORTS["range"]) - set(left)
        assert len({device for device, *_ in lost}) == 1
        append(store, stored, tuple(map(list, zip(*lost, strict=True))))
        assert_whole(store)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_replicas_that_start_together_upgrade_once(released_url):
    with ThreadPoolExecutor() as threads:
        first, second = threads.map(Store, [released_url] * 2)
    with first, second:
        assert_whole(first)


def test_a_replica_of_the_first_release_can_no_longer_read_a_stream_to_fold_it(released_url):
    with (
        Store(released_url) as store,
        pytest.raises(Unavailable, match="merged_early"),
        store.database.read() as connection,
    ):
        connection.execute(text("SELECT merged_early FROM streams"))
