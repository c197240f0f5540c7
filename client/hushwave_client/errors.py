"""What the client raises. Every class is a `HushwaveError`, and no message holds a reading."""

from hushwave_shared.errors import HushwaveError


class InsecureConnection(HushwaveError):
    """The URL is plain HTTP to another machine, and the caller did not allow that."""


class Unreachable(HushwaveError):
    """No answer came from the server."""


class Interrupted(Unreachable):
    """A connection was made, but broke or timed out before the answer was complete."""


class ServerError(HushwaveError):
    """An answer came, but not the one asked for.

    `problem` is the type of Hushwave's problem document, and None if something else answered, such
    as a proxy. Only Hushwave's own answers raise the subclasses, apart from `Busy`. `retry_after`
    is in seconds. `allowed_indices` are the slots that the token may report, if others were sent.
    """

    def __init__(
        self,
        status: int,
        detail: str,
        problem: str | None = None,
        field: str | None = None,
        retry_after: float | None = None,
        allowed_indices: range | None = None,
    ) -> None:
        super().__init__(status, detail, problem, field, retry_after, allowed_indices)
        self.status = status
        self.detail = detail
        self.problem = problem
        self.field = field
        self.retry_after = retry_after
        self.allowed_indices = allowed_indices

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class Rejected(ServerError):
    """400, 413, 415 or 422: the request itself is at fault."""


class Unauthorized(ServerError):
    """401: the token is missing, unknown or revoked."""


class Forbidden(ServerError):
    """403: the token does not grant this."""


class NotFound(ServerError):
    """404: there is no such stream, device or token."""


class Conflict(ServerError):
    """409: the name is taken, or belongs to another stream than the one meant."""


class Busy(ServerError):
    """429 or 5xx: the same request may succeed later."""


class StreamRefused(HushwaveError):
    """The reporter will not report to this stream."""


class AlphaTooHigh(StreamRefused):
    """The stream's α exceeds the reporter's `max_alpha`, or covers less than its `min_epoch`."""


class StreamChanged(StreamRefused):
    """The stream was deleted, made again or altered since the reporter first saw it."""


class DuplicateReading(HushwaveError, ValueError):
    """A second reading came for a slot that this reporter has just recorded."""


class BudgetExceeded(HushwaveError):
    """Recording would take a device past its privacy budget."""


class OutboxFull(HushwaveError):
    """Too many reports await delivery to take more."""

    reports = 0  # how many found no room


class Undelivered(HushwaveError):
    """Reports still await delivery, and the time to wait for them is up."""


class BatchRefused(HushwaveError):
    """The server refused some reports, and they were set aside."""


class StateError(HushwaveError):
    """The reporter's state is closed, damaged, unwritable or from a newer release."""
