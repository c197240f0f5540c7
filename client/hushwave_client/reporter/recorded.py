"""What a call that records returns."""

from typing import NamedTuple, Self


class _Counts(NamedTuple):
    recorded: int
    already_spent: int
    missing: int


class Recorded(_Counts):
    """What became of the readings of one call. As a tuple, it is the first three counts.

    Each reading is one of `recorded`, `already_spent`, `missing` and `skipped` (by a window
    budget). `clipped` counts those that lie beyond the stream's range. It depends on their values
    and has no noise, so keep it on the device.
    """

    skipped: int
    clipped: int

    def __new__(
        cls, recorded: int, already_spent: int, missing: int, skipped: int = 0, clipped: int = 0
    ) -> Self:
        counts = super().__new__(cls, recorded, already_spent, missing)
        counts.skipped, counts.clipped = skipped, clipped
        return counts

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, skipped={self.skipped}, clipped={self.clipped})"
