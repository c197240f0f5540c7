"""PostgreSQL comes back a little older under a running server."""

from contextlib import suppress

import pytest
from sqlalchemy import delete, update

from hushwave_server.storage import Damaged, Store, Unavailable, UnknownStream
from hushwave_server.storage.catalog.tokens import Tokens
from hushwave_server.storage.db import schema
from hushwave_shared.access import Grant
from tests.api.calls import bearer, issue
from tests.storage.test_survival import exported, post
from tests.support.postgres import Cluster, run_sql
from tests.support.reports import append, create, exported_rows, fleet_reports, joined
from tests.support.server import RunningServer, wait_until


@pytest.fixture
def primary(postgres_installed):
    with Cluster(fsync="off") as cluster:
        yield cluster


def homes(stream, prefix, first, seed=0):
    reports = fleet_reports(stream, 100, 4, first=first, seed=seed)
    return reports._replace(device=prefix + reports.device)


def test_a_promoted_standby_gets_every_later_report_under_its_own_name(primary):
    url = primary.new_database()
    with Cluster(primary) as standby:
        standby.start_as_standby()
        # The standby comes first, and must be passed over while it is one.
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}"
        with RunningServer(url.replace(f"127.0.0.1:{primary.port}", hosts)) as server:
            stream = server.create_stream()
            path = f"/v1/streams/{stream.name}"
            early = homes(stream, "early-", 0)
            post(server, stream, early).raise_for_status()
            assert exported(server, stream) == early.rows()
            ((position,),) = run_sql(url, "SELECT pg_current_wal_lsn()::text")
            replayed = f"SELECT 1 FROM pg_stat_replication WHERE replay_lsn >= '{position}'"
            wait_until(lambda: run_sql(url, replayed), "the standby")
            standby.crash()

            post(server, stream, homes(stream, "lost-", 0)).raise_for_status()
            lost_answer = server.http.get(f"{path}/estimate")
            lost_token = bearer(issue(server, role="read")["token"])
            server.http.get(path, headers=lost_token).raise_for_status()
            primary.crash()
            standby.start()
            standby.promote()

            # As many reports and folds as were lost, so that any counter would repeat.
            new = homes(stream, "new-", 0, seed=1)
            post(server, stream, new).raise_for_status()
            server.http.get(path).raise_for_status()
            known = {"If-None-Match": lost_answer.headers["etag"]}
            answer = server.http.get(f"{path}/estimate", headers=known)
            assert answer.status_code == 200 and answer.json() != lost_answer.json()

            again = homes(stream, "lost-", 10)
            post(server, stream, again).raise_for_status()
            assert exported(server, stream) == joined([early, new, again]).rows()
            assert server.http.delete(f"{path}/devices/lost-meter-7").json() == {"erased": 4}
            wait_until(lambda: server.http.get(path, headers=lost_token).status_code == 401)


def test_no_version_comes_back_with_other_labels(postgres_url):
    """Two changes from one state, as before and after a failover, must not share a version."""
    with Store(postgres_url) as store:
        stored = create(store)
        versions = {store.version(stored)}
        for feeder in ("north", "south"):
            store.set_labels(stored, {"m1": {"feeder": feeder}})
            versions.add(store.version(stored))
            run_sql(postgres_url, "DELETE FROM labels")
            run_sql(postgres_url, "DELETE FROM device_marks")
            run_sql(postgres_url, "UPDATE streams SET device_mark = 0")
        assert len(versions) == 3


def test_nothing_read_before_a_restore_is_used_after_it(primary):
    url = primary.new_database()
    with Store(url) as store:
        kept, locked = create(store), create(store, name="locked")
        append(store, kept, homes(kept.parameters, "early-", 0))
        store.erase_device(kept, "nobody")
        with Cluster(primary, port=primary.port) as backup:
            lost = create(store, name="lost")
            store.erase_device(kept, "spared")
            append(store, kept, ("spared", 0, 0, 0), homes(kept.parameters, "lost-", 0))
            under_way = store.export(kept)
            next(under_way)

            with suppress(Unavailable), store.database.lock(locked.key):
                primary.crash()
                backup.start()
                with pytest.raises(Unavailable, match="lock was lost"), store.database.write():
                    pass
            with pytest.raises(Unavailable, match="came back older"):
                list(under_way)

            store.erase_device(kept, "another")
            append(store, kept, ("spared", 1, 0, 0))
            assert ("spared", 1, 0, 0) in exported_rows(store, kept)

            run_sql(url, f"SELECT setval('streams_key_seq', {lost.key - 1})")
            successor = create(store, name="successor")
            assert successor.key == lost.key
            for use in (
                lambda: append(store, lost, ("m", 0, 0, 0)),
                lambda: store.describe(lost),
                lambda: store.erase_before(lost, 5),
                lambda: Tokens(store.database).issue(Grant(role="read", stream="lost"), lost),
            ):
                with pytest.raises(UnknownStream):
                    use()
            assert exported_rows(store, successor) == []


def test_verify_and_export_see_reports_whose_devices_the_database_has_lost(store):
    stored = create(store)
    early, lost, new = (homes(stored.parameters, prefix, 0) for prefix in ("a-", "b-", "c-"))
    append(store, stored, early)
    store.describe(stored)
    with store.database.read() as connection:
        places = connection.scalar(
            schema.streams.select().with_only_columns(schema.streams.c.places)
        )
    append(store, stored, lost)
    store.describe(stored)
    with store.database.write() as writer:
        writer.execute(delete(schema.devices).where(schema.devices.c.name >= b"b-"))
        writer.execute(update(schema.streams).values(places=places))

    with pytest.raises(Damaged, match="list of devices"):
        store.export(stored)
    difference = "400 reports belong to no known device: they are lost"
    assert store.verify(stored) == store.verify(stored, repair=True) == [difference]
    assert store.verify(stored) == []
    append(store, stored, new)
    assert exported_rows(store, stored) == joined([early, new]).rows()
