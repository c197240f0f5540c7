"""What a reporter says became of the readings."""

from typing import NamedTuple, Self


class _Counts(NamedTuple):
    recorded: int
    already_spent: int
    missing: int


class Recorded(_Counts):
    """What became of the readings of one call. As a tuple, it is the first three counts.

    Each reading ends as one of `recorded`, `already_spent`, `missing`, `skipped` (by a window
    budget) and `too_sparse` (its epoch closed with under half its slots). On a `sketch` stream it
    may first be `held`, and is then counted again by the call that closes its epoch. `reports`
    counts what was made of the recorded readings: one for each, or for each epoch.

    `clipped` counts the call's readings that lie beyond the stream's range. It depends on their
    values and has no noise, so keep it on the device.
    """

    skipped = clipped = held = too_sparse = 0
    reports: int

    def __new__(
        cls,
        recorded: int = 0,
        already_spent: int = 0,
        missing: int = 0,
        skipped: int = 0,
        clipped: int = 0,
        held: int = 0,
        too_sparse: int = 0,
        reports: int | None = None,
    ) -> Self:
        counts = tuple.__new__(cls, (recorded, already_spent, missing))
        counts.reports = recorded if reports is None else reports
        if skipped or clipped or held or too_sparse:
            counts.skipped, counts.clipped = skipped, clipped
            counts.held, counts.too_sparse = held, too_sparse
        return counts

    def as_dict(self) -> dict[str, int]:
        """Every count by its name, such as for a `Counter` to add up."""
        names = (*self._fields, "skipped", "clipped", "held", "too_sparse", "reports")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"Recorded({', '.join(f'{name}={count}' for name, count in self.as_dict().items())})"


class Unreported(NamedTuple):
    """The readings of a `sketch` stream that are in no report of this reporter's, by cause."""

    held: int = 0
    too_sparse: int = 0
    already_spent: int = 0

    def __str__(self) -> str:
        causes = (
            "in epochs still open, which are not spent and can be recorded again",
            "in epochs that closed with under half their slots",
            "in epochs already spent",
        )
        return "; ".join(f"{n:,} {cause}" for n, cause in zip(self, causes, strict=True) if n)
