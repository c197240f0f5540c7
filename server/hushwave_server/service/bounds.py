"""Checks on which reports a query asks for."""

from hushwave_server.storage import Store, StoredStream
from hushwave_shared.misread_times import refuse_misread_time
from hushwave_shared.queries import SelectionQuery


def check_bounds(store: Store, stream: StoredStream, query: SelectionQuery) -> None:
    """Refuse an index that was meant as a time. This may read the database, so it may block."""
    if stream.parameters.interval_seconds and (numbers := query.numeric_bounds()):
        described = store.describe(stream)
        for field, number in numbers.items():
            refuse_misread_time(described, number, field)
