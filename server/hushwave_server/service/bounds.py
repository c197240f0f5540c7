"""Checks on which reports a query asks for."""

from hushwave_server.storage import Store, StoredStream
from hushwave_shared import Stream
from hushwave_shared.misread_times import refuse_misread_time
from hushwave_shared.queries import EVERYTHING, SelectionQuery
from hushwave_shared.results import Finding


def check_bounds(store: Store, stream: StoredStream, query: SelectionQuery) -> None:
    """Refuse an index that was meant as a time. This may read the database, so it may block."""
    if stream.parameters.interval_seconds and (numbers := query.numeric_bounds()):
        described = store.describe(stream)
        for field, number in numbers.items():
            refuse_misread_time(described, number, field)


def moved_bounds(stream: Stream, query: SelectionQuery) -> list[Finding]:
    """The finding that a bound lay inside an epoch, and so moved on to the next one's start."""
    moves = []
    for field, slot in zip(("from", "to"), query.slots(stream), strict=True):
        edge = stream.first_slot_of(stream.first_report_from(slot))
        if slot not in (edge, EVERYTHING.stop):
            where = f"{stream.time_at(edge).astype('M8[s]')}Z" if stream.origin else f"slot {edge}"
            moves.append(f'"{field}" moved on to {where}')
    if not moves:
        return []
    message = f"A report covers a whole epoch and goes by its start, so {' and '.join(moves)}."
    return [Finding(code="whole-epochs", message=message)]
