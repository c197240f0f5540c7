"""Labels: what an operator already knows of each device, such as its feeder.

The devices that share a label's value are a segment.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pydantic import BaseModel, Field

from hushwave_shared import limits
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_names

# By device, and then by label. None removes the label from the device.
LabelsByDevice = Mapping[str, Mapping[str, str | None]]

# Also the line separators, and the controls that would turn the rest of a printed line around.
_NOT_TEXT = r"\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_LABEL = re.compile(rf"[^:{_NOT_TEXT}]{{1,{limits.MAX_LABEL_NAME_LENGTH}}}")
_VALUE = re.compile(rf"[^{_NOT_TEXT}]{{1,{limits.MAX_LABEL_VALUE_LENGTH}}}")


class Condition(NamedTuple):
    """Holds for the devices whose `label` has this `value`."""

    label: str
    value: str


class Labels(BaseModel):
    """A stream's labels."""

    labels: dict[str, dict[str, int]] = Field(
        description="For each label, its values, and how many devices have each."
    )
    unlisted: dict[str, int] = Field(
        description="For each label with values that are left out, how many those are: all but the "
        f"commonest {limits.MAX_LISTED_VALUES:,} and, without the export grant, any that fewer "
        f"than {limits.MIN_SELECTED_DEVICES} devices have."
    )


class Labelled(BaseModel):
    """What became of the devices that were given labels."""

    devices: int = Field(description="The devices whose labels were set.")
    without_reports: int = Field(
        description="Those of them with no reports yet. If that is unexpected, check their names."
    )
    erased: int = Field(description="The devices that were passed over, having been erased.")


def check_label(label: object, field: str = "label") -> str:
    if not isinstance(label, str) or not _LABEL.fullmatch(label):
        raise InvalidInput(
            field,
            f"a label's name is 1 to {limits.MAX_LABEL_NAME_LENGTH} characters of text, with no "
            "':' or control character",
        )
    return label


def check_value(value: object, field: str = "value") -> str:
    if not isinstance(value, str) or not _VALUE.fullmatch(value):
        raise InvalidInput(
            field,
            f"a label's value is 1 to {limits.MAX_LABEL_VALUE_LENGTH} characters of text, with no "
            "control character",
        )
    return value


def check_labels(by_device: LabelsByDevice) -> None:
    """Raise InvalidInput unless every name and value is valid."""
    if by_device:
        check_device_names("\n".join(by_device), len(by_device))
    labels: set[str] = set()
    values: set[str | None] = {None}
    for of_device in by_device.values():
        for label, value in of_device.items():
            if label not in labels:
                labels.add(check_label(label))
                check_label_count(len(labels))
            if value is not None and not (isinstance(value, str) and value in values):
                values.add(check_value(value))


def check_label_count(count: int) -> None:
    if count > limits.MAX_LABELS:
        raise InvalidInput(
            "label", f"a stream has at most {limits.MAX_LABELS} labels; remove or leave out some"
        )


def parse_conditions(texts: Iterable[str]) -> tuple[Condition, ...]:
    """The conditions of texts such as "feeder:north", in order of their labels."""
    values: dict[str, str] = {}
    for text in texts:
        label, colon, value = text.partition(":")
        if not colon:
            raise InvalidInput("where", "write a label, a colon and a value, as in feeder:north")
        if values.setdefault(check_label(label, "where"), check_value(value, "where")) != value:
            raise InvalidInput(
                "where",
                "all must hold, and no device has two values of a label; ask for each apart",
            )
    return tuple(map(Condition._make, sorted(values.items())))
