"""Reports that await delivery, and those set aside.

A single report is stored loose, in one cheap row that also marks its slot as spent. Packing turns
loose reports into a batch and marks their slots in the ledger.
"""

import hashlib
import math
import zlib
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hushwave_client.errors import Forbidden, OutboxFull, ServerError, StateError
from hushwave_client.reporter.delivery import batches
from hushwave_client.reporter.state import State, transaction
from hushwave_client.reporter.state.bitmaps import Slots
from hushwave_client.reporter.state.devices import KnownDevices
from hushwave_client.reporter.state.ledger import Ledger
from hushwave_shared.batch import Batch
from hushwave_shared.kernels.base import Steps
from hushwave_shared.wire import pack_batch, unpack_batch

_DIGEST_LENGTH = 12
# Pack after this many single reports. More would pack less often, but pause a call for longer.
_MAX_LOOSE = 8192
# Stored batches are joined into requests up to this size. Only small ones gain from joining, and it
# takes time in proportion to the bytes.
_JOIN_BYTES = batches.MAX_BYTES // 4
_MAX_ROWS_TO_JOIN = 4096
_EARLY_NOTE = "; their slots are yet to come, so they will be offered again"


class SetAsideBatch(NamedTuple):
    """A batch that was set aside: how many reports it holds, and why."""

    reports: int
    reason: str


class Refusal(NamedTuple):
    """Reports that the server would not take. Early ones it will take once their time has come."""

    batch: Batch
    error: ServerError
    is_early: bool = False


class Parcel(NamedTuple):
    """Rows of the outbox that travel together."""

    ids: list[int]
    sender: str
    batch: Batch


class Outbox:
    """One reporter's view of the outbox. The methods up to `pack` need a transaction around them.

    Each row names its sender: a digest of the token, and the reporter's device. Reporters with
    different tokens can then share a state without being refused each other's reports.

    At most `limit` reports may wait. With `takes_any_call`, an empty outbox takes more at once.
    """

    def __init__(
        self,
        state: State,
        devices: KnownDevices,
        stream: int,
        token: str,
        device: str | None,
        limit: float = math.inf,
        takes_any_call: bool = False,
    ) -> None:
        self._state = state
        self._devices = devices
        self._stream = stream
        self._sender = hashlib.sha256(token.encode()).hexdigest()[:_DIGEST_LENGTH] + (device or "")
        # This reporter, and the earlier ones whose reports it has adopted.
        self._senders = {self._sender}
        self._loose_count = 0
        # The last count of waiting reports plus those added since, to spare a count at each call.
        self._waiting_bound = 0
        # The caller has been told of the refusals in the rows up to this id.
        self._last_raised_id = 0
        self._unsynced = False
        self.is_closing = False
        self._limit, self._takes_any_call = limit, takes_any_call
        self._adopt_earlier_reports()
        self.retry_early()

    def fits(self, waiting: int, count: int) -> bool:
        return not count or waiting + count <= self._limit or (self._takes_any_call and not waiting)

    def check_room(self, count: int) -> None:
        """Raise unless `count` more reports fit."""
        if self.is_closing:
            raise StateError("the reporter is closed")
        if not self.fits(self._waiting_bound, count):
            self._waiting_bound = self._count_waiting()
            if not self.fits(self._waiting_bound, count):
                full = OutboxFull(
                    f"{self._waiting_bound} reports await delivery, and {count} more would pass "
                    "outbox_limit; nothing was recorded. Try again later, raise the limit, or "
                    "pass wait_for_room=True"
                )
                full.reports = count
                raise full

    def add_one(self, slot: int, z1: Steps, z2: Steps) -> None:
        self._state.put("loose", self._stream, slot, self._sender, z1.tobytes(), z2.tobytes())
        self._waiting_bound += 1
        self._unsynced = True
        self._loose_count += 1
        if self._loose_count >= _MAX_LOOSE:
            self.pack()

    def add(self, slots: Slots, z1: Steps, z2: Steps) -> None:
        for batch in batches.batches_of(slots, z1, z2, self._devices.names):
            self._insert(self._stream, self._sender, batch)
        self._waiting_bound += slots.size
        self._unsynced = True

    def pack(self) -> None:
        """Pack the loose reports of every stream and process, so that the ledgers are complete."""
        rows = self._state.rows("loose", "1 ORDER BY stream, sender, slot")
        for (stream, sender), group in groupby(rows, lambda row: (row[0], row[2])):
            _, slot_column, _, *columns = zip(*group, strict=True)
            slots = np.array(slot_column, dtype=np.int64)
            z1, z2 = (np.frombuffer(b"".join(each), f"<u{len(each[0])}") for each in columns)
            Ledger(self._state, stream).spend(slots)
            for batch in batches.batches_of(slots, z1, z2, self._devices.names):
                self._insert(stream, sender, batch)
        if rows:
            self._state.database.execute("DELETE FROM loose")
        self._loose_count = 0

    def sync(self) -> None:
        """Make what this reporter has recorded survive a power cut."""
        if self._unsynced:
            self._unsynced = False
            self._state.sync()

    @transaction
    def watermark(self) -> int:
        """Pack, and return a row id such that every report recorded so far is at or below it."""
        self.pack()
        return self._last_id()

    @transaction
    def has_waiting(self, watermark: int) -> bool:
        """Whether any report up to `watermark` still awaits delivery."""
        return self._sender_waiting(watermark) is not None

    @transaction
    def waiting(self) -> int:
        return self._count_waiting()

    def take(self, watermark: int) -> Parcel | None:
        """The next reports to send. They stay in the outbox until they are settled."""
        sender, ids, stored = self._next_rows(watermark)
        if not ids:
            return None
        # Sync before sending. Otherwise a power cut could lose the record that a sent slot is
        # spent, and its reading could be privatized again.
        self._state.sync()
        return Parcel(ids, sender, batches.joined(stored))

    @transaction
    def settle(self, parcel: Parcel, refused: list[Refusal]) -> None:
        """Drop a parcel that the server has answered for, and set aside what it refused."""
        if parcel.sender != self._sender and any(
            isinstance(each.error, Forbidden) for each in refused
        ):
            # These were adopted, and our token may not send them. Leave them for one that may.
            self._senders.remove(parcel.sender)
            return
        deleted = self._state.database.executemany(
            "DELETE FROM outbox WHERE id = ?", zip(parcel.ids)
        )
        if deleted.rowcount:  # Otherwise another process has settled them.
            for batch, error, is_early in refused:
                reason = f"{error}{_EARLY_NOTE if is_early else ''}"
                self._insert(self._stream, parcel.sender, batch, reason, is_early)

    @transaction
    def refusals(self, only_new: bool = False) -> list[SetAsideBatch]:
        """What is set aside. `only_new` leaves out what an earlier such call or run has seen."""
        rows = self._state.database.execute(
            f"SELECT reports, refusal FROM outbox WHERE {self._own_rows()}"
            " AND refusal IS NOT NULL AND id > ? ORDER BY id",
            (*self._senders, self._last_raised_id if only_new else 0),
        ).fetchall()
        if only_new:
            self._last_raised_id = self._last_id()
        return [SetAsideBatch(*row) for row in rows]

    @transaction
    def retry_refused(self) -> None:
        for sender in self._senders:
            self._requeue(sender)
        self._waiting_bound = self._count_waiting()

    @transaction
    def retry_early(self) -> None:
        requeued = self._state.database.execute(
            f"UPDATE outbox SET refusal = NULL WHERE {self._own_rows()}"
            " AND refusal IS NOT NULL AND is_early",
            (*self._senders,),
        )
        if requeued.rowcount:
            self._waiting_bound = self._count_waiting()

    @transaction
    def discard_refused(self) -> None:
        self._state.database.execute(
            f"DELETE FROM outbox WHERE {self._own_rows()} AND refusal IS NOT NULL",
            (*self._senders,),
        )

    @transaction
    def _adopt_earlier_reports(self) -> None:
        """Take on the delivery of what earlier runs left, unless both token and device differ."""
        self.pack()
        digest, device = self._sender[:_DIGEST_LENGTH], self._sender[_DIGEST_LENGTH:]
        for (sender,) in self._state.database.execute(
            "SELECT DISTINCT sender FROM outbox WHERE stream = ?", (self._stream,)
        ).fetchall():
            if sender.startswith(digest):
                self._senders.add(sender)
            elif not device or sender[_DIGEST_LENGTH:] in ("", device):
                self._senders.add(sender)
                # The old token may have been the reason for a refusal.
                self._requeue(sender)
        self._waiting_bound = self._count_waiting()
        self._last_raised_id = self._last_id()

    @transaction
    def _next_rows(self, watermark: int) -> tuple[str, list[int], list[Batch]]:
        """A sender, and the ids and batches of its oldest rows."""
        while sender := self._sender_waiting(watermark):
            ids: list[int] = []
            stored: list[Batch] = []
            size = 0
            for row_id, length, fleet in self._queue(sender):
                size += length
                if ids and (size > _JOIN_BYTES or fleet is not None):
                    break
                if not (batch := self._load(row_id)):
                    continue
                if fleet is not None:
                    later = [row[0] for row in self._queue(sender, fleet) if row[0] > row_id]
                    batch, count = batches.extended(batch, self._load_until_damaged(later))
                    return sender, [row_id, *later[:count]], [batch]
                ids.append(row_id)
                stored.append(batch)
            if ids:
                return sender, ids, stored
        return "", [], []

    def _queue(self, sender: str, fleet: int | None = None) -> list[tuple[int, int, int | None]]:
        """The id, size and fleet of the oldest waiting rows, or of those of one fleet."""
        return self._state.database.execute(
            "SELECT id, length(batch), fleet FROM outbox"
            " WHERE stream = ?1 AND sender = ?2 AND refusal IS NULL AND (?3 IS NULL OR fleet = ?3)"
            " ORDER BY id LIMIT ?4",
            (self._stream, sender, fleet, _MAX_ROWS_TO_JOIN),
        ).fetchall()

    def _load(self, row_id: int) -> Batch | None:
        """A row's batch. A damaged one is set aside instead."""
        database = self._state.database
        checksum, body = database.execute(
            "SELECT checksum, CAST(batch AS BLOB) FROM outbox WHERE id = ?", (row_id,)
        ).fetchone()
        if body and zlib.crc32(body) == checksum:
            return self._with_all_names(unpack_batch(body)[0])
        database.execute(
            "UPDATE outbox SET refusal = 'damaged', is_early = 0 WHERE id = ?", (row_id,)
        )
        self._last_raised_id = min(self._last_raised_id, row_id - 1)
        return None

    def _load_until_damaged(self, ids: list[int]) -> Iterator[Batch]:
        for row_id in ids:
            if not (batch := self._load(row_id)):
                return
            yield batch

    def _insert(
        self,
        stream: int,
        sender: str,
        batch: Batch,
        refusal: str | None = None,
        is_early: bool = False,
    ) -> None:
        fleet = batches.fleet_of(batch)
        body = pack_batch(batch if fleet is None else self._with_names_implied(batch))
        self._state.database.execute(
            "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (stream, sender, batch.reports, refusal, is_early, fleet, zlib.crc32(body), body),
        )

    def _with_names_implied(self, batch: Batch) -> Batch:
        """If the devices are numbered in a row, keep only the first name, and a line feed.

        Otherwise most of what a fleet's step writes to the disk would be names that it has already.
        """
        first = batch.names[: batch.names.find(b"\n") + 1]
        implied = batch._replace(names=first)
        return implied if self._with_all_names(implied).names == batch.names else batch

    def _with_all_names(self, batch: Batch) -> Batch:
        if not batch.names.endswith(b"\n"):
            return batch
        return batch._replace(names=self._devices.names_from(batch.names[:-1].decode(), batch.runs))

    def _requeue(self, sender: str) -> None:
        self._state.database.execute(
            "UPDATE outbox SET refusal = NULL"
            " WHERE stream = ? AND sender = ? AND refusal IS NOT NULL",
            (self._stream, sender),
        )

    def _own_rows(self) -> str:
        """An SQL condition for this reporter's rows. Bind `self._senders` to its placeholders."""
        return f"stream = {self._stream} AND sender IN ({', '.join('?' * len(self._senders))})"

    def _sender_waiting(self, watermark: int) -> str | None:
        row = self._state.database.execute(
            f"SELECT sender FROM outbox WHERE {self._own_rows()} AND refusal IS NULL AND id <= ?",
            (*self._senders, watermark),
        ).fetchone()
        return row[0] if row else None

    def _count_waiting(self) -> int:
        (count,) = self._state.database.execute(
            "SELECT (SELECT total(reports) FROM outbox"
            f" WHERE {self._own_rows()} AND refusal IS NULL)"
            f" + (SELECT count(*) FROM loose WHERE {self._own_rows()})",
            (*self._senders, *self._senders),
        ).fetchone()
        return int(count)

    def _last_id(self) -> int:
        (last,) = self._state.database.execute("SELECT max(id) FROM outbox").fetchone()
        return last or 0
