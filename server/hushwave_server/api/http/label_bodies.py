"""The body that sets labels: the only JSON of the API with objects inside an object."""

import json
from typing import Any

from pydantic import RootModel

from hushwave_server.api.http.bodies import more_marks_than
from hushwave_shared import limits
from hushwave_shared.errors import InvalidInput, LimitExceeded
from hushwave_shared.labels import check_labels

# Each mark stands for at most one parsed value, so their count bounds the memory, whatever the
# nesting. A valid body has at most four for each label.
_TOO_MANY_MARKS = more_marks_than(limits.MAX_OTHER_JSON_VALUES, b"{[:,")
_SHAPE = 'must be an object of devices, each an object of labels: {"m1": {"feeder": "north"}}'


class LabelChanges(RootModel[dict[str, dict[str, str | None]]]):
    """For each device, by its name, the value of each label to set. Null removes a label."""


def parse_label_changes(content: bytes) -> LabelChanges:
    """Checked without pydantic, which would make an error for each of many faults."""
    if _TOO_MANY_MARKS.match(content):
        raise _too_many()
    try:
        by_device = json.loads(content.decode("utf-8-sig"), object_pairs_hook=_without_repeats)
    except InvalidInput:
        raise
    except (ValueError, RecursionError):
        raise InvalidInput("body", f"is not valid JSON in UTF-8; it {_SHAPE}") from None
    if not isinstance(by_device, dict) or {*map(type, by_device.values())} - {dict}:
        raise InvalidInput("body", _SHAPE)
    if max(len(by_device), sum(map(len, by_device.values()))) > limits.MAX_BULK_LABELS:
        raise _too_many()
    check_labels(by_device)
    return LabelChanges.model_construct(by_device)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise InvalidInput("body", "names a device twice, or one of its labels; give each once")
    return members


def _too_many() -> LimitExceeded:
    return LimitExceeded("body", f"holds at most {limits.MAX_BULK_LABELS} labels; split it")
