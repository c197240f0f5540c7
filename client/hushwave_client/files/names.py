"""The device of a file that names none.

Its file's name would not do: a renamed copy would be privatized again, and two homes' export.csv
would collide. Nor would a digest, which leaks readings and changes as an export grows. So the
first such file gets a random name, the state remembers it, and any other file has to say.
"""

import secrets
import sqlite3
from contextlib import closing

from hushwave_client.files.errors import FileError
from hushwave_client.files.rows import UNNAMED
from hushwave_client.reporter.state import State

_SCHEMA = """
CREATE TABLE IF NOT EXISTS sent_files (
    stream TEXT, path BLOB, device TEXT, PRIMARY KEY (stream, path, device)) WITHOUT ROWID
"""


def settle_device(
    location: str | None, stream_id: str, path: bytes | None, name: str, granted: str | None
) -> str:
    """Remember and return the one device of a file. `path` is None for a pipe.

    `granted` is the device that the token is for. The server says so, and could say another each
    time to have the readings privatized again, so it too is held to what is remembered.
    """

    def settle() -> str:
        database = state.database
        database.execute(_SCHEMA)
        device = _default_name(database, stream_id, path, granted) if name == UNNAMED else name
        row = (stream_id, path or b"", device)
        database.execute("INSERT OR IGNORE INTO sent_files VALUES (?, ?, ?)", row)
        return device

    with closing(State(location)) as state:
        return state.transact(settle)


def _default_name(
    database: sqlite3.Connection, stream_id: str, path: bytes | None, granted: str | None
) -> str:
    sent = database.execute("SELECT stream, path, device FROM sent_files").fetchall()
    in_stream = sorted({device for stream, _, device in sent if stream == stream_id})
    of_file = {(stream, device) for stream, each, device in sent if each == path}
    if not in_stream:
        # One name over all streams, so that a budget counts them together.
        elsewhere = {device for _, device in of_file}
        return granted or (elsewhere.pop() if len(elsewhere) == 1 else secrets.token_hex(8))
    if granted and granted in in_stream:
        return granted
    before = [device for stream, device in of_file if stream == stream_id]
    if len(before) == 1 and granted is None:
        return str(before[0])
    raise FileError(
        f"the file names no device, and this stream has had files from here as "
        f"{', '.join(map(repr, in_stream[:5]))}; give --device-name with the same name if this is "
        "the same meter, and with a new one if it is another"
    )
