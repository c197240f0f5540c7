"""Freeze a small database in today's format: `python -m tests.storage.releases.make NAME`.

Run it once for each new format. Never make an older one again: it stands for users' data.
"""

import gzip
import json
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sqlalchemy import insert

from hushwave_server.storage import Store
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.fold import leaves, sums_writer
from hushwave_server.storage.ingest import inbox
from hushwave_server.storage.maintenance.backup import back_up
from hushwave_shared.batch import batch_of_columns
from tests.support.reports import KERNELS, append, fleet_reports, joined, make_stream
from tests.support.server import RunningServer
from tests.support.study.epochs import sketch_stream

CLOCK = {"origin": "2024-01-01T00:00:00Z", "interval_seconds": 1800, "timezone": "Europe/London"}


def made_up(stream, *shape, **options):
    reports = fleet_reports(make_stream() if stream.name == "sketch" else stream, *shape, **options)
    if stream.name != "sketch":
        return reports
    z1, z2 = stream.privatize(np.random.default_rng(0).normal(size=(reports.index.size, 8)))
    return reports._replace(z1=z1, z2=z2)


def make(directory):
    url = f"sqlite:///{directory / 'live.db'}"
    with RunningServer(url) as server:
        streams = [
            server.create_stream(name=name, alpha=4.0, kernel=kernel, max_lag=4, **CLOCK)
            for name, kernel in KERNELS.items()
        ]
        grant = {"role": "ingest", "stream": "range", "device": "meter-1"}
        contents = {"token": server.http.post("/v1/tokens", json=grant).json()["token"]}
        sketch = sketch_stream(2.0, epoch=8).model_dump(mode="json") | {"name": "sketch"} | CLOCK
        streams.append(server.create_stream(**sketch))
    # So that a small sample has every kind of row: parents, slot pages, tiles and patches.
    leaves._FEWEST_REPORTS_TO_CUT, leaves._MOST_LEAF_REPORTS = 1000, 24
    sums_writer._REPORTS_FOR_A_SLOT_NUMBER = 1
    contents["streams"], unfolded = [], {}
    with Store(url) as store:
        for stream in streams:
            stored = store.stream(stream.name)
            fleet = made_up(stream, 300, 2, first=255)
            thin = made_up(stream, 3, 3000, present=0.05, first=300)
            dense = made_up(stream, 4, 512, first=4096)
            patched = made_up(stream, 5, 2, first=4608)
            waiting = made_up(stream, 200, 1, first=2**31)
            append(store, stored, fleet, thin, dense, ("erased", 400, 0, 0), ("meter-0", 1, 0, 0))
            store.erase_device(stored, "erased")
            store.erase_before(stored, 100)
            append(store, stored, patched)
            store.describe(stored)
            rows = joined([fleet, thin, dense, patched, waiting]).rows()
            contents["streams"].append({"info": stream.model_dump(mode="json"), "reports": rows})
            unfolded[stored] = batch_of_columns(stream.mechanism, *waiting)
    with closing(Database(url)) as database, database.write() as writer:
        for stored, batch in unfolded.items():
            inbox.append(writer, stored, [batch])
            label = {"device": b"meter-1", "label": "feeder", "value": "north"}
            writer.execute(insert(schema.labels), {"stream": stored.key, **label})
    back_up(url, directory / "frozen.db")
    return (directory / "frozen.db").read_bytes(), json.dumps(contents).encode()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for suffix, data in zip(("db", "json"), make(Path(scratch)), strict=True):
            with Path(__file__).with_name(f"{sys.argv[1]}.{suffix}.gz").open("xb") as file:
                file.write(gzip.compress(data, mtime=0))
