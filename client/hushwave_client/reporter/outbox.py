"""Reports that await delivery, and those set aside.

A single report is stored loose, in one cheap row that also marks its slot as spent. Packing turns
loose reports into a batch and marks their slots in the ledger.
"""

import hashlib
import zlib
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hushwave_client.errors import Forbidden, OutboxFull, ServerError, StateError
from hushwave_client.reporter import batches
from hushwave_client.reporter.ledger import Devices, Ledger
from hushwave_client.reporter.pages import Slots
from hushwave_client.reporter.state import State, transaction
from hushwave_shared.batch import Batch
from hushwave_shared.kernels.base import Steps
from hushwave_shared.wire import pack_batch, unpack_batch

_DIGEST_LENGTH = 12
_MOST_LOOSE = 8192
# Joining takes time in proportion to the bytes, and only small batches gain from it.
_JOIN_BYTES = batches.MOST_BYTES // 4


class Refusal(NamedTuple):
    """A batch that was set aside: how many reports it holds, and why."""

    reports: int
    reason: str


class Parcel(NamedTuple):
    """Rows of the outbox that travel together."""

    ids: list[int]
    sender: str
    batch: Batch


class Outbox:
    """One reporter's view of the outbox. The methods up to `pack` need a transaction around them.

    Each row names its sender: a digest of the token, and the reporter's device. Reporters with
    different tokens can then share a state without being refused each other's reports.
    """

    def __init__(
        self, state: State, devices: Devices, stream: int, token: str, device: str | None
    ) -> None:
        self._state, self._devices, self._stream = state, devices, stream
        self._sender = hashlib.sha256(token.encode()).hexdigest()[:_DIGEST_LENGTH] + (device or "")
        self._senders = {self._sender}
        self._loose = self._most_waiting = self._last_surfaced = 0
        self._unsynced = False
        self.is_closing = False
        self._take_over()

    def check_room(self, count: int, limit: int) -> None:
        """Raise unless `count` more reports fit."""
        if self.is_closing:
            raise StateError("the reporter is closed")
        if count and self._most_waiting + count > limit:
            self._most_waiting = self._count_waiting()
            if self._most_waiting + count > limit:
                raise OutboxFull(
                    f"{self._most_waiting} reports await delivery, and {count} more would pass "
                    "outbox_limit; nothing was recorded. Try again later, raise the limit, or "
                    "pass wait_for_room=True"
                )

    def add_one(self, slot: int, z1: Steps, z2: Steps) -> None:
        self._state.database.execute(
            "INSERT INTO loose VALUES (?, ?, ?, ?, ?)",
            (self._stream, slot, self._sender, z1.tobytes(), z2.tobytes()),
        )
        self._most_waiting += 1
        self._unsynced = True
        self._loose += 1
        if self._loose >= _MOST_LOOSE:
            self.pack()

    def add(self, slots: Slots, z1: Steps, z2: Steps) -> None:
        for batch in batches.batches_of(slots, z1, z2, self._devices.names):
            self._insert(self._stream, self._sender, batch)
        self._most_waiting += slots.size
        self._unsynced = True

    def pack(self) -> None:
        """Pack the loose reports of every stream and process, so that the ledgers are complete."""
        database = self._state.database
        rows = database.execute("SELECT * FROM loose ORDER BY stream, sender, slot").fetchall()
        for (stream, sender), group in groupby(rows, lambda row: (row[0], row[2])):
            _, numbers, _, *columns = zip(*group, strict=True)
            slots = np.array(numbers, dtype=np.int64)
            z1, z2 = (np.frombuffer(b"".join(each), f"<u{len(each[0])}") for each in columns)
            Ledger(self._state, stream).spend(slots)
            for batch in batches.batches_of(slots, z1, z2, self._devices.names):
                self._insert(stream, sender, batch)
        if rows:
            database.execute("DELETE FROM loose")
        self._loose = 0

    def secure(self) -> None:
        """Make what this reporter has recorded survive a power cut."""
        if self._unsynced:
            self._unsynced = False
            self._state.sync()

    @transaction
    def mark(self) -> int:
        """Pack, and return an id that no report recorded so far lies beyond."""
        self.pack()
        return self._last_id()

    @transaction
    def holds(self, mark: int) -> bool:
        """Whether any report up to `mark` still awaits delivery."""
        return self._sender_waiting(mark) is not None

    @transaction
    def waiting(self) -> int:
        return self._count_waiting()

    def take(self, mark: int) -> Parcel | None:
        """The next reports to send. They stay in the outbox until they are settled."""
        sender, bodies = self._next_rows(mark)
        if not bodies:
            return None
        # If a report left before the disk knew of it, a power cut could have it drawn again.
        self._state.sync()
        batch = batches.joined([unpack_batch(body)[0] for body in bodies.values()])
        return Parcel(list(bodies), sender, batch)

    @transaction
    def settle(self, parcel: Parcel, refused: list[tuple[Batch, ServerError]]) -> None:
        """Drop a parcel that the server has answered for, and set aside what it refused."""
        if parcel.sender != self._sender and any(isinstance(why, Forbidden) for _, why in refused):
            # They wait for a reporter whose token may send them.
            self._senders.remove(parcel.sender)
            return
        deleted = self._state.database.executemany(
            "DELETE FROM outbox WHERE id = ?", zip(parcel.ids)
        )
        if deleted.rowcount:  # Otherwise another process has settled them.
            for batch, why in refused:
                self._insert(self._stream, parcel.sender, batch, str(why))

    @transaction
    def refusals(self, only_new: bool = False) -> list[Refusal]:
        """What is set aside. `only_new` leaves out what an earlier such call or run has seen."""
        rows = self._state.database.execute(
            f"SELECT reports, refusal FROM outbox WHERE {self._mine()}"
            " AND refusal IS NOT NULL AND id > ? ORDER BY id",
            (*self._senders, self._last_surfaced if only_new else 0),
        ).fetchall()
        if only_new:
            self._last_surfaced = self._last_id()
        return [Refusal(*row) for row in rows]

    @transaction
    def retry_refused(self) -> None:
        for sender in self._senders:
            self._requeue(sender)
        self._most_waiting = self._count_waiting()

    @transaction
    def discard_refused(self) -> None:
        self._state.database.execute(
            f"DELETE FROM outbox WHERE {self._mine()} AND refusal IS NOT NULL", (*self._senders,)
        )

    @transaction
    def _take_over(self) -> None:
        """Adopt what earlier runs left, unless it is plainly another device's to send."""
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
        self._most_waiting = self._count_waiting()
        self._last_surfaced = self._last_id()

    @transaction
    def _next_rows(self, mark: int) -> tuple[str, dict[int, bytes]]:
        """The oldest rows of one sender, by id. Damaged ones are set aside."""
        database = self._state.database
        bodies: dict[int, bytes] = {}
        while not bodies and (sender := self._sender_waiting(mark)):
            damaged, size = [], 0
            for row_id, checksum, body in database.execute(
                "SELECT id, checksum, batch FROM outbox"
                " WHERE stream = ? AND sender = ? AND refusal IS NULL ORDER BY id",
                (self._stream, sender),
            ):
                size += len(body)
                if bodies and size > _JOIN_BYTES:
                    break
                if zlib.crc32(body) == checksum:
                    bodies[row_id] = body
                else:
                    damaged.append((row_id,))
                    self._last_surfaced = min(self._last_surfaced, row_id - 1)
            database.executemany("UPDATE outbox SET refusal = 'damaged' WHERE id = ?", damaged)
        return sender or "", bodies

    def _insert(self, stream: int, sender: str, batch: Batch, refusal: str | None = None) -> None:
        body = pack_batch(batch)
        self._state.database.execute(
            "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (stream, sender, batch.reports, refusal, zlib.crc32(body), body),
        )

    def _requeue(self, sender: str) -> None:
        self._state.database.execute(
            "UPDATE outbox SET refusal = NULL"
            " WHERE stream = ? AND sender = ? AND refusal IS NOT NULL",
            (self._stream, sender),
        )

    def _mine(self) -> str:
        """A condition that takes `self._senders` as its values."""
        return f"stream = {self._stream} AND sender IN ({', '.join('?' * len(self._senders))})"

    def _sender_waiting(self, mark: int) -> str | None:
        row = self._state.database.execute(
            f"SELECT sender FROM outbox WHERE {self._mine()} AND refusal IS NULL AND id <= ?",
            (*self._senders, mark),
        ).fetchone()
        return row[0] if row else None

    def _count_waiting(self) -> int:
        (count,) = self._state.database.execute(
            f"SELECT (SELECT total(reports) FROM outbox WHERE {self._mine()} AND refusal IS NULL)"
            f" + (SELECT count(*) FROM loose WHERE {self._mine()})",
            (*self._senders, *self._senders),
        ).fetchone()
        return int(count)

    def _last_id(self) -> int:
        (last,) = self._state.database.execute("SELECT max(id) FROM outbox").fetchone()
        return last or 0
