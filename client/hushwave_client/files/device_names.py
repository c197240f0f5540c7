"""Choose the device name for a file that has none, and remember it in the client's state.

The file's own name is unsafe: a renamed copy would be privatized again, and two homes' export.csv
would collide. A digest of the content would leak readings, and change as an export grows. So the
first such file gets a random name, and any other file needs --device-name.
"""

import secrets
from contextlib import closing

from hushwave_client.files.errors import FileError
from hushwave_client.files.normalize.rows import UNNAMED
from hushwave_client.reporter.state import State


def settle_device(
    location: str | None, stream_id: str, path: bytes | None, name: str, granted: str | None
) -> str:
    """Return the name under which to send a file of one device, and remember it.

    `location` is that of the client's state, `path` is the file's (None for a pipe), and `name` is
    UNNAMED unless the file or the user gave one.

    `granted` is the device that the token is for, according to the server. A dishonest server could
    name a new device each time, to have the same readings privatized again, so that name too is
    checked against those remembered.
    """

    def settle() -> str:
        device = _default_name(state, stream_id, path, granted) if name == UNNAMED else name
        state.put("sent_files", stream_id, path or b"", device)
        return device

    with closing(State(location)) as state:
        return state.transact(settle)


def _default_name(state: State, stream_id: str, path: bytes | None, granted: str | None) -> str:
    sent = state.rows("sent_files")
    names_in_stream = sorted({device for stream, _, device in sent if stream == stream_id})
    sends_of_file = {(stream, device) for stream, each, device in sent if each == path}
    if not names_in_stream:
        # One name over all streams, so that a budget counts them together.
        elsewhere = {device for _, device in sends_of_file}
        return granted or (elsewhere.pop() if len(elsewhere) == 1 else secrets.token_hex(8))
    if granted and granted in names_in_stream:
        return granted
    before = [device for stream, device in sends_of_file if stream == stream_id]
    if len(before) == 1 and granted is None:
        return str(before[0])
    raise FileError(
        f"the file names no device, and this stream has had files from here as "
        f"{', '.join(map(repr, names_in_stream[:5]))}; give --device-name with the same name "
        "if this is the same meter, and with a new one if it is another"
    )
