"""Freeze a small database in today's format: `python -m tests.storage.releases.make NAME`.

Run it once for each new format. Never make an older one again: it stands for users' data.
"""

import gzip
import json
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from hushwave_server.storage import Store
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.ingest import inbox
from hushwave_server.storage.maintenance.backup import back_up
from hushwave_shared.batch import batch_of_columns
from tests.support.reports import KERNELS, append, fleet_reports, joined
from tests.support.server import RunningServer

CLOCK = {"origin": "2024-01-01T00:00:00Z", "interval_seconds": 1800, "timezone": "Europe/London"}


def make(directory):
    url = f"sqlite:///{directory / 'live.db'}"
    with RunningServer(url) as server:
        streams = [
            server.create_stream(name=name, alpha=4.0, kernel=kernel, max_lag=4, **CLOCK)
            for name, kernel in KERNELS.items()
        ]
        grant = {"role": "ingest", "stream": "range", "device": "meter-1"}
        contents = {"token": server.http.post("/v1/tokens", json=grant).json()["token"]}
    contents["streams"], unfolded = [], {}
    with Store(url) as store:
        for stream in streams:
            stored = store.stream(stream.name)
            fleet = fleet_reports(stream, 300, 2, first=255)
            thin = fleet_reports(stream, 3, 3000, present=0.05, first=300)
            waiting = fleet_reports(stream, 2, 5, first=2**40)
            append(store, stored, fleet, thin, ("erased", 400, 0, 0), ("meter-0", 1, 0, 0))
            store.erase_device(stored, "erased")
            store.erase_before(stored, 100)
            rows = joined([fleet, thin, waiting]).rows()
            contents["streams"].append({"info": stream.model_dump(mode="json"), "reports": rows})
            unfolded[stored.key] = batch_of_columns(stream.mechanism, *waiting)
    with closing(Database(url)) as database, database.write() as writer:
        for key, batch in unfolded.items():
            inbox.append(writer, key, [batch])
    back_up(url, directory / "frozen.db")
    return (directory / "frozen.db").read_bytes(), json.dumps(contents).encode()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for suffix, data in zip(("db", "json"), make(Path(scratch)), strict=True):
            with Path(__file__).with_name(f"{sys.argv[1]}.{suffix}.gz").open("xb") as file:
                file.write(gzip.compress(data, mtime=0))
