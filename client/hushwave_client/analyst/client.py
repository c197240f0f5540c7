"""`Analyst`: one method for each thing that the API does, apart from taking reports."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from itertools import chain
from numbers import Integral
from typing import IO, Any, NamedTuple, Self
from urllib.parse import quote

import numpy as np
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from hushwave_client.analyst.answers import (
    Comparison,
    Estimate,
    IndependenceTest,
    LagTest,
    Plan,
    Profile,
    Series,
)
from hushwave_client.analyst.export import Export, whole_rows
from hushwave_client.analyst.labels import Labels, Where, request_bodies, where_as_texts
from hushwave_client.analyst.new_stream import plan_fields, stream_fields
from hushwave_client.connection import (
    PROBLEM_PREFIX,
    USUAL_BODY_BYTES,
    Body,
    Connection,
    foreign_answer,
    stream_path,
)
from hushwave_client.errors import NotFound, ServerError, Unauthorized
from hushwave_shared import limits, queries
from hushwave_shared.access import DeviceTokens, Grant, IssuedToken, TokenInfo, TokenPage
from hushwave_shared.errors import InvalidInput, invalid_input
from hushwave_shared.labels import Labelled, check_label
from hushwave_shared.names import check_device_name, check_device_names
from hushwave_shared.stream import Stream, StreamInfo

# One end of a window of slots: an index or a time.
Bound = int | np.integer[Any] | str | date | np.datetime64

_COMPACT_DATE = re.compile(r"(19\d\d|20\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_TOKENS_PER_PAGE = 10_000
_EXPORT_HEADER = b"device,index,z1,z2\n"


class DeviceToken(NamedTuple):
    device: str
    id: str
    token: str


class Analyst:
    """A client for analysts and administrators.

        estimate = Analyst(url, token=token).estimate("homes", start="2024-01-01")
        print(estimate)
        estimate.plot()

    `url` and `token` default to HUSHWAVE_URL and HUSHWAVE_TOKEN. Every question about a stream
    takes `start` (included), `stop` (excluded) and `device`. The first two are the API's `from`
    and `to`: an index or a time, which is in the stream's zone if it has none of its own. Each also
    takes `where`, which selects devices by their labels: `where={"feeder": "north"}`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        allow_http: bool = False,
        timeout: float | None = 600.0,
    ) -> None:
        self._connection = Connection(url, token, allow_http=allow_http, timeout=timeout)

    def create_stream(self, name: str | Stream, **fields: Any) -> StreamInfo:
        """Make a stream from a `Stream`, or from a name and the other fields of one.

        It also takes the command's options. A length of time is text or a `timedelta`:

            analyst.create_stream("homes", alpha=1, kernel="range", low=0, high=2, interval="30m")
        """
        given = (
            name.model_dump(include=set(Stream.model_fields))
            if isinstance(name, Stream)
            else {"name": name}
        )
        body = _checked(Stream, stream_fields(given, _without_none(fields)))
        return self._connection.fetch(StreamInfo, "POST", "/v1/streams", json=body)

    def streams(self) -> list[StreamInfo]:
        """Every stream that the token may see."""
        return self._get(_StreamListing, "/v1/streams").streams

    def stream(self, name: str) -> StreamInfo:
        """A stream's parameters and counts."""
        return self._get(StreamInfo, stream_path(name))

    def delete_stream(self, name: str) -> None:
        """Delete a stream with all its reports, labels and tokens."""
        self._delete(stream_path(name), confirm_by="GET", problem="unknown-stream")

    def set_labels(self, stream: str, labels: Any) -> Labelled:
        """Set labels on devices, which need not have reported yet. Others stay as they are.

        `labels` maps each device to its labels, or is a pandas table with a "device" column or
        index. None or NaN removes a label. All are checked first, and then sent in parts: after a
        failure, call it again.

            analyst.set_labels("homes", {"m1": {"feeder": "north", "heating": "pump"}})
        """
        path, headers = f"{stream_path(stream)}/labels", {"Content-Type": "application/json"}
        parts = [
            self._connection.fetch(Labelled, "PUT", path, content=body, headers=headers)
            for body in request_bodies(labels)
        ]
        return Labelled(**{name: sum(getattr(p, name) for p in parts) for name, _ in parts[0]})

    def labels(self, stream: str) -> Labels:
        """Each label's values, and how many devices have each."""
        return self._get(Labels, f"{stream_path(stream)}/labels")

    def remove_label(self, stream: str, label: str) -> int:
        """Take a label off every device, and return how many had it."""
        path, query = f"{stream_path(stream)}/labels", {"label": check_label(label)}
        return self._connection.fetch(_RemovedCount, "DELETE", path, params=query).removed

    def estimate(self, stream: str, **options: Any) -> Estimate:
        """The mean, variance, autocorrelation and spectrum, with intervals.

        Options: start, stop, device, level, max_lag, within_device, points, cutoff, units
        ("radians" or "hertz"), method ("efficient" or "paper") and, for the latter, s.
        `max_lag` and `cutoff` are in slots, and `level` is a share, by default 0.95.

            analyst.estimate("homes", start="2024-01-01", max_lag=48).variance.value
        """
        query = _query(queries.EstimateOptions, **options)
        return self._get(Estimate, f"{stream_path(stream)}/estimate", query)

    def profile(self, stream: str, **options: Any) -> Profile:
        """The mean reading by local time.

        Options: start, stop, device, level, period ("day" or "week"), days (such as "mon-fri") and
        hours (such as "17-20").

            analyst.profile("homes", period="week").plot()
        """
        query = _query(queries.ProfileOptions, **options)
        return self._get(Profile, f"{stream_path(stream)}/profile", query)

    def series(self, stream: str, **options: Any) -> Series:
        """The mean and the total of the readings over time, and their peak.

        Options: start, stop, device, level, step ("slot", "hour", "day", "week" or "month"), and
        days and hours as for `profile`.

            analyst.series("homes", step="hour").to_frame()
        """
        query = _query(queries.SeriesOptions, **options)
        return self._get(Series, f"{stream_path(stream)}/series", query)

    def compare(self, stream: str, **options: Any) -> Comparison:
        """One selection less another: in mean, profile and autocorrelation, with one p-value.

        The first is chosen as for `profile`. The other is like it, but for what other_start,
        other_stop, other_where, other_device, other_days and other_hours say. They must not
        overlap. Further options: level, period and max_lag.

            analyst.compare("homes", days="mon-fri", other_days="sat,sun").p_value
        """
        names = ("start", "stop", "device", "where")
        given = {name: options.pop(f"other_{name}", None) for name in names}
        given["where"] = given["where"] or None
        try:
            other = {f"other_{name}": each for name, each in _query(queries.Query, **given).items()}
        except InvalidInput as error:
            raise InvalidInput(f"other_{error.field}", error.problem) from None
        query = _query(queries.CompareOptions, **options) | other
        return self._get(Comparison, f"{stream_path(stream)}/compare", query)

    def lag_test(self, stream: str, lag: int, **options: Any) -> LagTest:
        """Test the dependence at one lag against a stated value, by default 0.

        Options: start, stop, device, level, method, and autocorrelation or autocovariance.
        `lag` is in slots.

            analyst.lag_test("homes", 48, autocorrelation=0.5).p_value
        """
        query = _query(queries.LagTestOptions, lag=lag, **options)
        return self._get(LagTest, f"{stream_path(stream)}/tests/lag", query)

    def independence_test(self, stream: str, **options: Any) -> IndependenceTest:
        """Test the hypothesis that readings are uncorrelated at every lag up to `max_lag`.

        Options: start, stop, device, level and max_lag (in slots).

            analyst.independence_test("homes").rejected
        """
        query = _query(queries.IndependenceTestOptions, **options)
        return self._get(IndependenceTest, f"{stream_path(stream)}/tests/independence", query)

    def plan(self, alpha: float, **options: Any) -> Plan:
        """Which kernel to choose, and the `days` that a `margin` takes with each, or the reverse.

        A margin is half the width of an interval of the `quantity`: "autocorrelation" (at a `lag`),
        "mean", "profile" or "series" (by a `step`). Other options: devices, interval, reports, low,
        high, mean, deviation, epoch, kernel and level.

            analyst.plan(2, margin=0.05, low=0, high=2, devices=5000, interval="30m").why
        """
        query = _checked(
            queries.PlanOptions, {"alpha": alpha, **plan_fields(_without_none(options))}
        )
        return self._get(Plan, "/v1/plan", query)

    def export(self, stream: str, **selection: Any) -> Export:
        """The reports as arrays, in memory. Options: start, stop, device, where."""
        with self._exported_rows(stream, selection) as chunks:
            return Export.read(self.stream(stream).parameters(), chunks)

    def export_csv(self, stream: str, file: IO[bytes], **selection: Any) -> None:
        """Write the reports to a binary file as they arrive. It takes the options of `export`."""
        with self._exported_rows(stream, selection) as chunks:
            file.write(_EXPORT_HEADER)
            for chunk in chunks:
                file.write(chunk)

    @contextmanager
    def _exported_rows(self, stream: str, selection: dict[str, Any]) -> Iterator[Iterator[bytes]]:
        """The CSV after its header, in chunks of whole rows."""
        query = _query(queries.Query, **selection)
        with self._connection.stream("GET", f"{stream_path(stream)}/reports", params=query) as csv:
            chunks = csv.iter_bytes(2**18)
            if not (first := next(chunks, b"")).startswith(_EXPORT_HEADER):
                raise foreign_answer(csv)
            yield whole_rows(chain([first.removeprefix(_EXPORT_HEADER)], chunks))

    def erase_device(self, stream: str, device: str) -> int:
        """Erase a device's reports for good, and return how many there were."""
        path = f"{stream_path(stream)}/devices/{quote(check_device_name(device))}"
        return self._connection.fetch(_ErasedCount, "DELETE", path).erased

    def erase_before(self, stream: str, before: Bound) -> int:
        """Erase the reports before an index or a time for good, and return how many there were."""
        path, query = f"{stream_path(stream)}/reports", {"before": _bound_as_text(before, "before")}
        return self._connection.fetch(_ErasedCount, "DELETE", path, params=query).erased

    def create_token(self, role: str, **grant: Any) -> IssuedToken:
        """Make an "admin", "read" or "ingest" token. Options: stream, device, export and label."""
        body = _checked(Grant, {"role": role, **grant})
        return self._connection.fetch(IssuedToken, "POST", "/v1/tokens", json=body)

    def create_device_tokens(self, stream: str, devices: Iterable[str]) -> Iterator[DeviceToken]:
        """Make an ingest token for each device, in as many requests as that takes.

        Every name is checked now. The tokens are made as the result is iterated, so a failure
        midway loses none that you have already seen.
        """
        names = list(devices)
        if isinstance(devices, str) or not names or not all(isinstance(n, str) for n in names):
            raise InvalidInput("devices", "must be a list of one or more names, as text")
        check_device_names("\n".join(names), len(names))
        return self._issue_device_tokens(f"{stream_path(stream)}/device-tokens", names)

    def _issue_device_tokens(self, path: str, names: list[str]) -> Iterator[DeviceToken]:
        longest = max(map(len, map(to_json, names))) + len(",")
        per_request = min(limits.MAX_BULK_TOKENS, USUAL_BODY_BYTES // longest)
        headers, done = {"Content-Type": "application/json"}, 0
        while part := names[done : done + per_request]:
            body = to_json({"devices": part})
            try:
                issued = self._connection.fetch(
                    DeviceTokens, "POST", path, content=body, headers=headers
                )
            except ServerError as error:
                # A body that is too large or too slow was never read whole, so it issued nothing.
                if error.status not in (408, 413) or len(part) == 1:
                    raise
                per_request = len(part) // 2
                continue
            done += len(part)
            yield from map(DeviceToken, issued.device, issued.id, issued.token)

    def tokens(self, stream: str | None = None, device: str | None = None) -> Iterator[TokenInfo]:
        """The tokens, without their secrets, fetched a page at a time."""
        query = _without_none({"stream": stream, "device": device, "limit": _TOKENS_PER_PAGE})
        while True:
            page = self._get(TokenPage, "/v1/tokens", query)
            yield from page.tokens
            if page.next is None:
                return
            query["after"] = page.next

    def revoke_token(self, token_id: str) -> None:
        """Revoke a token by the id that `tokens` lists."""
        # A secret given by mistake must not travel in a URL, which proxies log.
        if not token_id.isalnum():
            raise InvalidInput("id", "give the token's id, as listed, and not the token itself")
        self._delete(f"/v1/tokens/{token_id}", confirm_by="DELETE", problem="unknown-token")

    def close(self) -> None:
        """Close the connection, as leaving a `with` block does."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get(self, model: type[Body], path: str, query: dict[str, Any] | None = None) -> Body:
        return self._connection.fetch(model, "GET", path, params=query)

    def _delete(self, path: str, confirm_by: str, problem: str) -> None:
        """Delete, and have Hushwave say that the thing is gone: anything can send an empty 204."""
        response = self._connection.request("DELETE", path)
        try:
            self._connection.request(confirm_by, path)
        except Unauthorized:
            return  # The token has revoked itself.
        except NotFound as error:
            if error.problem == PROBLEM_PREFIX + problem:
                return
        raise foreign_answer(response)


class _StreamListing(BaseModel):
    streams: list[StreamInfo]


class _ErasedCount(BaseModel):
    erased: int


class _RemovedCount(BaseModel):
    removed: int


def _query(
    model: type[queries.Query],
    /,
    start: Bound | None = None,
    stop: Bound | None = None,
    device: str | None = None,
    where: Where | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The query parameters of a question: which reports to use, and the options of `model`."""
    selection = {
        "from": _bound_as_text(start, "start"),
        "to": _bound_as_text(stop, "stop"),
        "device": device,
        "where": where_as_texts(where),
    }
    return _checked(queries.SelectionQuery, selection) | _checked(model, options)


def _bound_as_text(bound: Bound | None, field: str) -> str | None:
    """A bound as the API takes it. `field` names it in an error."""
    if isinstance(bound, np.datetime64):
        bound = bound.astype("M8[us]").item() or "NaT"
    if isinstance(bound, date):
        return bound.isoformat()
    # The server would read "20240201" as an index, and select or erase the wrong reports.
    if isinstance(bound, str) and (day := _COMPACT_DATE.fullmatch(bound)):
        raise InvalidInput(
            field, f"write the date as {'-'.join(day.groups())}, or the index as 0{bound}"
        )
    if isinstance(bound, str | Integral) and not isinstance(bound, bool):
        return str(bound)
    if bound is not None:
        raise InvalidInput(field, "must be a whole index, a datetime, or ISO 8601 text")
    return None


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _checked(model: type[BaseModel], fields: dict[str, Any]) -> dict[str, Any]:
    """Validate the fields that are not None, and return them as JSON values.

    Defaults are left out, so that the server decides them.
    """
    try:
        checked = model.model_validate(_without_none(fields))
    except ValidationError as error:
        raise invalid_input(error) from None
    return checked.model_dump(mode="json", include=checked.model_fields_set)
