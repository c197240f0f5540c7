import gzip
import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from hushwave_server.storage import Store
from hushwave_server.storage.maintenance.backup import restore_from, sqlite_file
from hushwave_shared import StreamInfo
from hushwave_shared.queries import EVERYTHING, Selection, index_from
from tests.support.reports import Columns, append, assert_same_sums, exported_rows
from tests.support.server import RunningServer

RELEASES = Path(__file__).with_name("releases")


@pytest.mark.parametrize("name", ["0001", "0002"])
def test_the_database_of_every_release_opens_whole(name, database_url, tmp_path):
    frozen, contents = (
        gzip.decompress((RELEASES / f"{name}.{suffix}.gz").read_bytes())
        for suffix in ("db", "json")
    )
    contents = json.loads(contents)
    if in_place := sqlite_file(database_url):
        in_place.write_bytes(frozen)
    else:
        (tmp_path / "backup.db").write_bytes(frozen)
        restore_from(tmp_path / "backup.db", database_url)

    with Store(database_url) as store:
        assert len(store.list_streams()) == len(contents["streams"])
        for expected in contents["streams"]:
            info = StreamInfo.model_validate(expected["info"])
            stored = store.stream(info.name)
            assert (stored.id, stored.parameters) == (info.id, info.parameters())
            append(store, stored, ("erased", 400, 0, 0), ("meter-0", 1, 0, 0))
            assert exported_rows(store, stored) == list(map(tuple, expected["reports"]))
            # The stored sums must be those that today's scores give.
            assert store.verify(stored) == []
            columns = Columns(*map(np.array, zip(*expected["reports"], strict=True)))
            for selection in (EVERYTHING, Selection(256, 4500)):
                assert_same_sums(store, stored, columns, selection)
        now = index_from(store.stream("range").parameters, datetime.now(UTC), "index")
    with RunningServer(database_url) as server:
        answer = server.http.post(
            "/v1/streams/range/reports",
            json={"device": "meter-1", "index": now, "z1": 0, "z2": 0},
            headers={"Authorization": f"Bearer {contents['token']}"},
        )
    assert answer.status_code == 202
