"""The two forms of a batch on the wire. docs/protocol.md describes them byte by byte."""

import struct
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, TypeAdapter, ValidationError

from hushwave_shared import limits
from hushwave_shared.batch import (
    EMPTY_BATCH,
    INDEX_PROBLEM,
    LENGTH_TYPE,
    START_TYPE,
    Batch,
    batch_of_columns,
    check_batch_limits,
    check_epoch_reports,
    check_on_axis,
    is_within,
)
from hushwave_shared.errors import InvalidInput, LimitExceeded, invalid_input
from hushwave_shared.kernels import Axis, Mechanism
from hushwave_shared.long_json import VALUES_PER_PIECE, take_out_lists
from hushwave_shared.names import check_device_name, check_device_names
from hushwave_shared.stream import Stream

BATCH_MEDIA_TYPE = "application/vnd.hushwave.batch"
# A client that sends the id it privatized for is refused by a stream made again under that name.
STREAM_ID_HEADER = "Hushwave-Stream-Id"

_MAGIC = b"HWB\x01"
# Magic, reports, runs, then the size in bytes of names, starts, lengths, and of z1 (as of z2).
_HEADER = struct.Struct("<4s6I")
# One value of START_TYPE, and one of LENGTH_TYPE.
_RUN = struct.Struct("<qI")
_ALL_BYTES = bytes(range(256))
_ONE_SLOT = np.array(1, LENGTH_TYPE).tobytes()
# Up to this size, a body or a column is worth checking without numpy.
_FEW_BYTES = 4096

# The tags are in angle brackets so that `invalid_input` leaves them out of a field's path.
_SHAPE = Discriminator(lambda value: "<column>" if isinstance(value, list) else "<one>")
_One, _Column = Tag("<one>"), Tag("<column>")
# Stopping at the first fault keeps a million bad values from becoming a million errors.
_Bounded = Field(fail_fast=True)
_Z = Annotated[Annotated[float, _One] | Annotated[list[float], _Bounded, _Column], _SHAPE]


class JsonBatch(BaseModel):
    """Reports as columns. Each field is one value for all rows, or a value for each."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    device: Annotated[Annotated[str, _One] | Annotated[list[str], _Bounded, _Column], _SHAPE] = (
        Field(description="The name of the device that made the report.")
    )
    index: Annotated[Annotated[int, _One] | Annotated[list[int], _Bounded, _Column], _SHAPE] = (
        Field(
            description="The number of the reading's slot, from 0. On a timed stream, slot i "
            "starts at origin + i * interval_seconds. With sketch it is the epoch's number, "
            "slot // epoch. The first report for a device and an index stands."
        )
    )
    z1: _Z = Field(
        description="The first half of the privatized report; never a raw reading. With range, the "
        "public dither, 0 to 255. With quantile, which question was asked. With laplace, 1 if "
        "the reading lies beyond the threshold and else 0, plus noise. With sketch, the question "
        "and its public seed. The manual's protocol page says how a device draws it."
    )
    z2: _Z = Field(
        description="The second half; never a raw reading. With range, quantile and sketch, the "
        "answer after randomized response, a whole number from 0. With laplace, the sign of the "
        "reading about the center, plus noise of its own."
    )


_ListNumber = Annotated[list[int], Field(max_length=1), _Column]


class _JsonOutline(BaseModel):
    """A `JsonBatch` after `take_out_lists`."""

    model_config = JsonBatch.model_config

    device: Annotated[Annotated[str, _One] | _ListNumber, _SHAPE]
    index: Annotated[Annotated[int, _One] | _ListNumber, _SHAPE]
    z1: Annotated[Annotated[float, _One] | _ListNumber, _SHAPE]
    z2: Annotated[Annotated[float, _One] | _ListNumber, _SHAPE]


class _JsonReport(BaseModel):
    """A `JsonBatch` with no list, which is quicker to parse."""

    model_config = JsonBatch.model_config

    device: str
    index: int
    z1: float
    z2: float


_LONGEST_JSON_PARSED_WHOLE = 2**18
_STRICT = JsonBatch.model_config
# Called directly, since `model_validate_json` would add half as much again.
_parse_report = TypeAdapter(_JsonReport).validator.validate_json
_Z_PARSER: TypeAdapter[Any] = TypeAdapter(Annotated[list[float], _Bounded], config=_STRICT)
_COLUMN_PARSERS: dict[str, TypeAdapter[Any]] = {
    "device": TypeAdapter(Annotated[list[str], _Bounded], config=_STRICT),
    "index": TypeAdapter(Annotated[list[int], _Bounded], config=_STRICT),
    "z1": _Z_PARSER,
    "z2": _Z_PARSER,
}


def encode_batch(stream: Stream, device: Any, index: Any, z1: Any, z2: Any) -> bytes:
    """The binary body for these columns, each one value or a column, as in the JSON form.

        encode_batch(stream, "m1", [7, 8], *stream.privatize([0.4, 1.1]))

    With `sketch`, an index is an epoch's number: `stream.report_holding(slot)`.
    """
    return pack_batch(batch_of_columns(stream.mechanism, device, index, z1, z2))


def pack_batch(batch: Batch) -> bytes:
    reports, runs, *columns = batch
    sizes = (len(batch.names), len(batch.starts), len(batch.lengths), len(batch.z1))
    return b"".join((_HEADER.pack(_MAGIC, reports, runs, *sizes), *columns))


def unpack_batch(data: bytes, offset: int = 0) -> tuple[Batch, int]:
    """Cut out the batch at `offset` and say where it ends. Its values are not checked."""
    names_at = offset + _HEADER.size
    if len(data) < names_at:
        raise InvalidInput("body", f"is cut short: the header alone takes {_HEADER.size} bytes")
    magic, reports, runs, names, starts, lengths, z_size = _HEADER.unpack_from(data, offset)
    if magic != _MAGIC:
        raise InvalidInput("body", "is not a version 1 batch: it must start with 'HWB' and 0x01")
    starts_at = names_at + names
    lengths_at = starts_at + starts
    z1_at = lengths_at + lengths
    z2_at = z1_at + z_size
    end = z2_at + z_size
    if len(data) < end:
        raise InvalidInput("body", f"is cut short: it has {len(data)} of {end} bytes")
    batch = Batch(
        reports,
        runs,
        data[names_at:starts_at],
        data[starts_at:lengths_at],
        data[lengths_at:z1_at],
        data[z1_at:z2_at],
        data[z2_at:end],
    )
    return batch, end


def decode_batch(mechanism: Mechanism, body: bytes) -> Batch:
    """Check a binary body in full."""
    batch, end = unpack_batch(body)
    if end != len(body):
        raise InvalidInput("body", f"has {len(body) - end} bytes more than its header declares")
    if batch == EMPTY_BATCH:
        return batch
    step_type = mechanism.step_type
    if len(batch.z1) != batch.reports * step_type.itemsize:
        raise InvalidInput("z1", f"this stream's kernel takes {step_type.itemsize} byte(s) a value")
    _check_runs(batch)
    _check_names(batch)
    check_batch_limits(batch)
    _check_steps(batch.z1, step_type, mechanism.z1, "z1")
    _check_steps(batch.z2, step_type, mechanism.z2, "z2")
    check_epoch_reports(mechanism, batch)
    return batch


def decode_json_batch(mechanism: Mechanism, body: bytes) -> Batch:
    """Check a JSON body in full."""
    if batch := _plain_report(mechanism, body):
        check_epoch_reports(mechanism, batch)
        return batch
    is_long = len(body) > _LONGEST_JSON_PARSED_WHOLE
    columns = _parse_in_pieces(body) if is_long else dict(_parse_json(body))
    batch = batch_of_columns(mechanism, **columns)
    check_batch_limits(batch)
    return batch


def _parse_json(body: bytes) -> JsonBatch:
    try:
        return JsonBatch.model_validate_json(body)
    except ValidationError as error:
        raise invalid_input(error) from None


def _parse_in_pieces(body: bytes) -> dict[str, Any]:
    """The same columns as `_parse_json` gives, with lists as arrays, in a fifth of the memory."""
    outline, lists = take_out_lists(body)
    try:
        columns = dict(_JsonOutline.model_validate_json(outline))
    except ValidationError as error:
        raise invalid_input(error) from None
    for field, value in columns.items():
        if isinstance(value, list):
            columns[field] = _parse_column(field, body, lists[value[0]])
    return columns


def _parse_column(field: str, body: bytes, pieces: list[slice]) -> NDArray[Any]:
    if (len(pieces) - 1) * VALUES_PER_PIECE >= limits.MAX_BATCH_REPORTS:
        raise LimitExceeded(
            field, f"a batch holds at most {limits.MAX_BATCH_REPORTS} reports; split it"
        )
    arrays = []
    for number, piece in enumerate(pieces):
        try:
            values = _COLUMN_PARSERS[field].validate_json(b"[%b]" % body[piece])
        except ValidationError as error:
            fault = error.errors(include_input=False)[0]
            rows = [str(number * VALUES_PER_PIECE + int(row)) for row in fault["loc"]]
            raise InvalidInput(".".join([field, *rows]), fault["msg"]) from None
        if number and not values:
            raise InvalidInput(field, "Invalid JSON: trailing comma")
        arrays.append(np.array(values, dtype=object if field == "device" else None))
    return np.concatenate(arrays)


def _plain_report(mechanism: Mechanism, body: bytes) -> Batch | None:
    """The batch of a single valid report, made without numpy, which would cost many times as much.

    None for anything else, including a report that needs rounding or has values out of range.
    """
    if len(body) > _FEW_BYTES or b"[" in body:
        return None
    try:
        report = _parse_report(body)
    except ValidationError:
        return None
    z1 = _packed_step(report.z1, mechanism.z1, mechanism.step_type.itemsize)
    z2 = _packed_step(report.z2, mechanism.z2, mechanism.step_type.itemsize)
    if not (z1 and z2 and 0 <= report.index <= limits.MAX_INDEX):
        return None
    name = check_device_name(report.device).encode()
    start = report.index.to_bytes(START_TYPE.itemsize, "little")
    return Batch(1, 1, name, start, _ONE_SLOT, z1, z2)


def _packed_step(z: float, axis: Axis, size: int) -> bytes | None:
    steps = z * axis.steps_per_unit
    if axis.lowest <= steps <= axis.highest and steps.is_integer():
        return int(steps).to_bytes(size, "little", signed=steps < 0)
    return None


def _check_runs(batch: Batch) -> None:
    if not 1 <= batch.runs <= batch.reports:
        raise InvalidInput("runs", "must be from 1 to the number of reports")
    for field, size, item in (
        ("starts", len(batch.starts), START_TYPE.itemsize),
        ("lengths", len(batch.lengths), LENGTH_TYPE.itemsize),
    ):
        if size not in (item, item * batch.runs):
            raise InvalidInput(field, f"must hold one {item}-byte value, or one for each run")
    if len(batch.starts) + len(batch.lengths) == _RUN.size:
        # All runs are alike, as in most small batches, which numpy would take longer to check.
        start, length = _RUN.unpack(batch.starts + batch.lengths)
        adds_up = length * batch.runs == batch.reports
        has_valid_indices = 0 <= start <= limits.MAX_INDEX + 1 - length
    else:
        starts, lengths = batch.run_starts(), batch.run_lengths()
        adds_up = lengths.sum() == batch.reports and lengths.all()
        has_valid_indices = is_within(starts, 0, limits.MAX_INDEX) and is_within(
            starts + lengths, 1, limits.MAX_INDEX + 1
        )
    if not adds_up:
        raise InvalidInput("lengths", "must be positive and add up to the number of reports")
    if not has_valid_indices:
        raise InvalidInput("index", INDEX_PROBLEM)


def _check_steps(column: bytes, step_type: np.dtype[Any], axis: Axis, field: str) -> None:
    # The quickest check of a few bytes: deleting all valid ones leaves nothing.
    is_few_bytes = len(column) <= _FEW_BYTES and step_type.char == "B"
    if not is_few_bytes or column.translate(None, _ALL_BYTES[axis.lowest : axis.highest + 1]):
        check_on_axis(np.frombuffer(column, step_type), axis, field)


def _check_names(batch: Batch) -> None:
    count = (_count_names if batch.runs == 1 else _count_listed_names)(batch.names)
    if count not in (1, batch.runs):
        raise InvalidInput("device", f"has {count} names; give one, or one for each run")


def _count_names(names: bytes) -> int:
    """Check and count names. Bytes that are not UTF-8 become surrogates, which are refused."""
    count = names.count(b"\n") + 1
    check_device_names(names.decode(errors="surrogateescape"), count)
    return count


# Cached, since a gateway sends the same few long lists of names at every slot.
_count_listed_names = lru_cache(maxsize=8)(_count_names)
