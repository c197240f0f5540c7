"""The summary of kernels that report each slot: sums by lag, and totals by device.

Both are stored as arrays of 64-bit integers, which docs/storage.md lays out.
"""

import numpy as np

from hushwave_server.reports.keys import GROUPS
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.summaries.base import Change, EncodedSummary, ReadPayloads, Summary
from hushwave_server.reports.sums import DEVICE_TOTALS, DeviceTotals, Sums
from hushwave_shared import Stream
from hushwave_shared.arrays import Integers, distinct

_STORED_INTEGER = np.dtype("<i8")
# Part of the stored format.
_DEVICES_PER_PAYLOAD = 256


class LagSummary(Summary[Sums]):
    """Keeps "sums" by jackknife group, and "device_totals" by the first of 256 device numbers."""

    def __init__(self, stream: Stream) -> None:
        self.max_lag = stream.max_lag
        self._scoring = scoring_for(stream)
        self._sums = self._zeros()
        self._device_totals = DeviceTotals()

    @property
    def net_reports(self) -> int:
        return self._sums.reports

    def add(self, change: Change) -> None:
        self._device_totals.add(*self._count_into(self._sums, change))

    def remove(self, change: Change) -> None:
        removed = self._zeros()
        devices, totals = self._count_into(removed, change)
        self._sums.table[:] -= removed.table
        self._device_totals.add(devices, -totals)

    def encode(self, read: ReadPayloads) -> EncodedSummary:
        sums, totals = self._apply_device_totals(read)
        net_devices = sums.devices
        groups = np.flatnonzero(sums.table.any(axis=1)).tolist()
        _add_stored_groups(sums, read, groups)
        by_group = {group: _encode(sums.table[group]) for group in groups}
        return EncodedSummary(
            {"sums": by_group, "device_totals": totals.encode()}, net_devices, totals.emptied()
        )

    def total(self, read: ReadPayloads) -> Sums:
        sums, _ = self._apply_device_totals(read)
        _add_stored_groups(sums, read, list(range(GROUPS)))
        return sums

    def _zeros(self) -> Sums:
        return Sums.zeros(self._scoring, self.max_lag)

    def _count_into(self, sums: Sums, change: Change) -> tuple[Integers, Integers]:
        """Count each affected pair once. Return the changed devices and their totals."""
        # First the pairs whose later report changes, then those where only the earlier one does.
        sums.add_pairs(change.reports, change.surroundings, self._scoring)
        sums.add_pairs(change.followers, change.reports, self._scoring)
        return sums.add_reports(change.reports, self._scoring)

    def _apply_device_totals(self, read: ReadPayloads) -> tuple[Sums, "_StoredTotals"]:
        """The whole change to the sums, and the changed devices' new totals.

        The fleet terms are not linear in a device's totals, so they need the stored ones.
        """
        devices, difference = self._device_totals.result()
        totals = _StoredTotals(devices, read)
        before = totals.get()
        after = before + difference
        totals.set(after)
        sums = Sums(self._sums.table.copy(), self.max_lag)
        sums.change_devices(devices, before, after)
        return sums, totals


class _StoredTotals:
    """The count, Σs and Σs² of some devices, within the decoded payloads that contain them."""

    def __init__(self, devices: Integers, read: ReadPayloads) -> None:
        offsets = devices % _DEVICES_PER_PAYLOAD
        keys = distinct(devices - offsets)
        self._devices = devices
        self._keys: list[int] = keys.tolist()
        self._positions = np.searchsorted(keys, devices - offsets), offsets
        self._totals = np.zeros((keys.size, _DEVICES_PER_PAYLOAD, DEVICE_TOTALS), dtype=np.int64)
        payloads = read("device_totals", self._keys)
        for key, totals in zip(self._keys, self._totals, strict=True):
            if key in payloads:
                _add_decoded(totals.reshape(-1), payloads[key])

    def get(self) -> Integers:
        return self._totals[self._positions]

    def set(self, totals: Integers) -> None:
        self._totals[self._positions] = totals

    def emptied(self) -> list[int]:
        """The devices whose count is zero."""
        devices: list[int] = self._devices[self.get()[:, 0] == 0].tolist()
        return devices

    def encode(self) -> dict[int, bytes]:
        return dict(zip(self._keys, map(_encode, self._totals), strict=True))


def _add_stored_groups(sums: Sums, read: ReadPayloads, groups: list[int]) -> None:
    for group, payload in read("sums", groups).items():
        _add_decoded(sums.table[group], payload)


def _encode(numbers: Integers) -> bytes:
    """Leave off the zero bytes at the end, so that a small stream stays small."""
    return numbers.astype(_STORED_INTEGER, copy=False).tobytes().rstrip(b"\0")


def _add_decoded(numbers: Integers, payload: bytes) -> None:
    numbers += np.frombuffer(payload.ljust(numbers.nbytes, b"\0"), _STORED_INTEGER)
