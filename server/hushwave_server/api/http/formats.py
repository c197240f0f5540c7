"""The forms in which an answer can be sent, by the value of a question's `format`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import orjson
from numpy.typing import NDArray
from pydantic_core import to_json

from hushwave_server.api.http.bodies import JSON_MEDIA_TYPE
from hushwave_shared import tables
from hushwave_shared.results import Answer, Part, Series


class Format(NamedTuple):
    media_type: str
    encode: Callable[[Any], bytes]


def _whole_answer(answer: Answer) -> bytes:
    """The same JSON as pydantic's, three times as fast: numbers go straight from their arrays."""
    return orjson.dumps(answer, _fields_or_numbers, orjson.OPT_SERIALIZE_NUMPY)


def _fields_or_numbers(value: Part | NDArray[Any]) -> object:
    """What orjson leaves to us: the parts of an answer, and arrays that are not contiguous."""
    return vars(value) if isinstance(value, Part) else value.tolist()


def _columns(series: Series) -> dict[str, Any]:
    """A table has no place for findings, so each row carries the status that they decide."""
    return tables.series_columns(series) | {"status": [series.status] * series.index.size}


def _csv(series: Series) -> bytes:
    columns = _columns(series)
    return tables.as_csv(list(columns), tables.rows_of(columns)).encode()


def _records(series: Series) -> bytes:
    return to_json(tables.rows_of(_columns(series)), inf_nan_mode="null")


FORMATS = {
    "json": Format(JSON_MEDIA_TYPE, _whole_answer),
    "records": Format(JSON_MEDIA_TYPE, _records),
    "csv": Format("text/csv", _csv),
}
