"""Checks on which reports a query asks for."""

from collections.abc import Mapping
from itertools import chain

from hushwave_server.storage import Store, StoredStream
from hushwave_shared import Stream
from hushwave_shared.misread_times import refuse_misread_time
from hushwave_shared.queries import EVERYTHING, SelectionQuery, plain_number
from hushwave_shared.results import Finding, MovedBound


def check_bounds(store: Store, stream: StoredStream, bounds: Mapping[str, str | None]) -> None:
    """Refuse an index that was meant as a time. This may read the database, so it may block."""
    numbers = {field: number for field, bound in bounds.items() if (number := plain_number(bound))}
    if stream.parameters.interval_seconds and numbers:
        described = store.describe(stream)
        for field, number in numbers.items():
            refuse_misread_time(described, number, field)


def moved_bounds(stream: Stream, query: SelectionQuery) -> list[MovedBound]:
    """Each bound that lies inside an epoch, and the next epoch's start, to which it moves on."""
    moved = []
    bounds = (zip(part.bounds(), part.slots(stream), strict=True) for part in query.parts())
    for field, slot in chain.from_iterable(bounds):
        edge = stream.first_slot_of(stream.first_report_from(slot))
        if slot not in (edge, EVERYTHING.stop):
            used = f"{stream.time_at(edge).astype('M8[s]')}Z" if stream.origin else f"{edge}"
            moved.append(MovedBound(parameter=field, used=used))
    return moved


def moved_findings(stream: Stream, moved: list[MovedBound]) -> list[Finding]:
    if not moved:
        return []
    unit = "" if stream.origin else "slot "
    moves = (f'"{each.parameter}" moved on to {unit}{each.used}' for each in moved)
    message = f"A report covers a whole epoch and goes by its start, so {' and '.join(moves)}."
    return [Finding(code="whole-epochs", message=message)]
