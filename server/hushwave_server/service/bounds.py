"""Checks on which reports a query asks for."""

from collections.abc import Mapping
from itertools import chain

from hushwave_server.storage import Store, StoredStream
from hushwave_shared import Stream
from hushwave_shared.misread_times import refuse_misread_time
from hushwave_shared.queries import EVERYTHING, SelectionQuery, plain_number
from hushwave_shared.results import Finding


def check_bounds(store: Store, stream: StoredStream, bounds: Mapping[str, str | None]) -> None:
    """Refuse an index that was meant as a time. This may read the database, so it may block."""
    numbers = {field: number for field, bound in bounds.items() if (number := plain_number(bound))}
    if stream.parameters.interval_seconds and numbers:
        described = store.describe(stream)
        for field, number in numbers.items():
            refuse_misread_time(described, number, field)


def moved_bounds(stream: Stream, query: SelectionQuery) -> list[Finding]:
    """The finding that a bound lay inside an epoch, and so moved on to the next one's start."""
    moves = []
    bounds = (zip(part.bounds(), part.slots(stream), strict=True) for part in query.parts())
    for field, slot in chain.from_iterable(bounds):
        edge = stream.first_slot_of(stream.first_report_from(slot))
        if slot not in (edge, EVERYTHING.stop):
            where = f"{stream.time_at(edge).astype('M8[s]')}Z" if stream.origin else f"slot {edge}"
            moves.append(f'"{field}" moved on to {where}')
    if not moves:
        return []
    message = f"A report covers a whole epoch and goes by its start, so {' and '.join(moves)}."
    return [Finding(code="whole-epochs", message=message)]
