"""A new stream's fields, from the options of `hushwave streams create`."""

from datetime import timedelta
from typing import Any

from hushwave_shared.durations import duration_in_prose, parse_duration
from hushwave_shared.errors import InvalidInput
from hushwave_shared.limits import MAX_EPOCH_SLOTS, MIN_EPOCH_SLOTS

_KERNEL_PARAMETERS = ("low", "high", "center", "scale", "c0", "epoch")


def stream_fields(base: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """`base` changed by `options`, which may be the API's fields or the command's options."""
    fields = base | options
    if "interval" in fields:
        if "interval_seconds" in options:
            raise InvalidInput("interval", "give this or interval_seconds, not both")
        fields["interval_seconds"] = _seconds(fields.pop("interval"), "interval")
    if isinstance(fields.get("kernel"), str):
        fields["kernel"] = {"name": fields["kernel"]}
    if isinstance(fields.get("kernel"), dict):
        given = {name: fields.pop(name) for name in _KERNEL_PARAMETERS if name in fields}
        kernel = fields["kernel"] = fields["kernel"] | given
        if isinstance(kernel.get("epoch"), str | timedelta):
            kernel["epoch"] = slots_in_epoch(kernel["epoch"], fields.get("interval_seconds"))
    return fields


def plan_fields(options: dict[str, Any]) -> dict[str, Any]:
    """A plan's options for the API. Its `interval` and `epoch` are given as a stream's are."""
    clock = {name: value for name, value in options.items() if name.startswith("interval")}
    fields = {name: value for name, value in options.items() if name not in clock}
    fields |= stream_fields({}, clock)
    if isinstance(fields.get("epoch"), str | timedelta):
        fields["epoch"] = slots_in_epoch(fields["epoch"], fields.get("interval_seconds"))
    return fields


def slots_in_epoch(epoch: str | timedelta, interval_seconds: int | None) -> int:
    if not interval_seconds:
        raise InvalidInput("epoch", "a length of time needs an interval; give one, or give slots")
    slots, rest = divmod(_seconds(epoch, "epoch"), interval_seconds)
    if rest or not MIN_EPOCH_SLOTS <= slots <= MAX_EPOCH_SLOTS:
        raise InvalidInput(
            "epoch",
            f"must be a whole number of slots of {duration_in_prose(interval_seconds)}, "
            f"from {MIN_EPOCH_SLOTS} to {MAX_EPOCH_SLOTS:,} of them",
        )
    return slots


def _seconds(length: object, field: str) -> int:
    if isinstance(length, timedelta):
        seconds, rest = divmod(length, timedelta(seconds=1))
        if rest or seconds < 1:
            raise InvalidInput(field, "must be a whole number of seconds, above 0")
        return seconds
    try:
        return parse_duration(str(length))
    except ValueError as error:
        raise InvalidInput(field, str(error)) from None
