"""The stored form of the running sums and of each device's totals."""

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.keys import GROUPS
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.sums import DEVICE_TOTALS, Sums
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.db import schema
from hushwave_server.storage.formats.blobs import ENVELOPE_BYTES, read_blobs, seal
from hushwave_shared.arrays import Integers, distinct

_NUMBER = np.dtype("<i8")
_DEVICES_PER_BLOB = 256


def read_sums(connection: Connection, stream: StoredStream, groups: Integers | None = None) -> Sums:
    """The rows of other groups are left at zero."""
    sums = Sums.zeros(scoring_for(stream.parameters), stream.parameters.max_lag)
    keys = list(range(GROUPS)) if groups is None else groups.tolist()
    for group, blob in read_blobs(connection, schema.sums, stream.key, keys).items():
        _decode_into(sums.table[group], blob)
    return sums


def encode_sums(sums: Sums, groups: Integers) -> dict[int, bytes]:
    return {group: _encode(sums.table[group]) for group in groups.tolist()}


class TotalsPages:
    """The blobs that hold the totals of some devices, which start at zero."""

    def __init__(self, devices: Integers) -> None:
        firsts = devices & -_DEVICES_PER_BLOB
        self._keys = distinct(firsts)
        self._places = np.searchsorted(self._keys, firsts), devices - firsts
        self._pages = np.zeros((self._keys.size, _DEVICES_PER_BLOB, DEVICE_TOTALS), dtype=np.int64)

    def load(self, connection: Connection, stream: StoredStream) -> Integers:
        """Read the blobs, and return the totals of the devices."""
        keys = self._keys.tolist()
        blobs = read_blobs(connection, schema.device_totals, stream.key, keys)
        for key, page in zip(keys, self._pages, strict=True):
            if key in blobs:
                _decode_into(page.reshape(-1), blobs[key])
        return self._pages[self._places]

    def encode(self, totals: Integers) -> dict[int, bytes]:
        """The blobs once the devices have these totals."""
        self._pages[self._places] = totals
        return dict(zip(self._keys.tolist(), map(_encode, self._pages), strict=True))


def _encode(numbers: Integers) -> bytes:
    """Without the zero bytes at the end, so that a small stream stays small."""
    payload = numbers.astype(_NUMBER, copy=False).tobytes().rstrip(b"\0")
    return seal(payload) if payload else b""


def _decode_into(numbers: Integers, blob: bytes) -> None:
    numbers[:] = np.frombuffer(blob[ENVELOPE_BYTES:].ljust(numbers.nbytes, b"\0"), _NUMBER)
