"""What a caller may know of a stream's labels. A rare value, such as an address, names a home."""

from collections.abc import Iterable

from hushwave_server.service.errors import AccessDenied
from hushwave_server.storage import Snapshot, Store, StoredStream
from hushwave_shared.errors import InvalidInput
from hushwave_shared.labels import Condition, Labels, check_label
from hushwave_shared.limits import MAX_LISTED_VALUES, MIN_SELECTED_DEVICES

_VALUES_IN_A_MESSAGE = 20


def list_labels(store: Store, stream: StoredStream, may_export: bool) -> Labels:
    """Each label's values that the caller may see, with the number of devices that have each."""
    listing = Labels(labels={}, unlisted={})
    with store.snapshot(stream) as snapshot:
        least = _least_devices(snapshot, may_export)
        for label in snapshot.label_names():
            listing.labels[label], unlisted = _values(snapshot, label, least, MAX_LISTED_VALUES)
            if unlisted:
                listing.unlisted[label] = unlisted
    return listing


def remove_label(store: Store, stream: StoredStream, label: str) -> int:
    """Take a label off every device, and count them."""
    with store.snapshot(stream) as snapshot:
        _check_known(snapshot, check_label(label), "label")
    return store.remove_label(stream, label)


def check_conditions(
    snapshot: Snapshot, where: tuple[Condition, ...], may_export: bool, field: str
) -> None:
    """Refuse a label or a value that the caller's listing would lack, and name those it has.

    A value that is too rare to list is refused just as one that nobody has, so none can be guessed.
    """
    least = _least_devices(snapshot, may_export) if where else 1
    for condition in where:
        if snapshot.count_labelled(condition, least) == least:
            continue
        _check_known(snapshot, condition.label, field)
        listed, unlisted = _values(snapshot, condition.label, least, _VALUES_IN_A_MESSAGE)
        known = _quoted(listed) + (f" and {unlisted:,} more" if unlisted else "")
        if least == 1:
            raise InvalidInput(field, f"{condition.label!r} has no such value; it has {known}")
        choices = f"it has {known}. " if listed else ""
        raise AccessDenied(
            f"{condition.label!r} has that value on fewer than {least} devices, or on none; "
            f"{choices}A smaller segment needs a read token with the export grant",
            field,
        )


def _least_devices(snapshot: Snapshot, may_export: bool) -> int:
    """How many devices a value must have. Labelled ones make a fleet even before they report."""
    fleet = MIN_SELECTED_DEVICES
    if may_export or (snapshot.devices < fleet and snapshot.count_labelled(None, fleet) < fleet):
        return 1
    return fleet


def _values(snapshot: Snapshot, label: str, least: int, most: int) -> tuple[dict[str, int], int]:
    """Up to `most` values that `least` devices have, in order, and how many others there are."""
    commonest, distinct = snapshot.label_values(label, most)
    listed = {value: count for value, count in sorted(commonest.items()) if count >= least}
    return listed, distinct - len(listed)


def _check_known(snapshot: Snapshot, label: str, field: str) -> None:
    if not (known := snapshot.label_names()):
        raise InvalidInput(field, "the stream has no labels; set some with `hushwave labels set`")
    if label not in known:
        raise InvalidInput(field, f"the stream has no such label; it has {_quoted(known)}")


def _quoted(texts: Iterable[str]) -> str:
    return ", ".join(map(repr, texts))
