"""Why the service refuses a request. Each class has its row in `api/http/problems.py`."""

from hushwave_shared.errors import HushwaveError


class RequestRefused(HushwaveError):
    """`field`, if given, names the part of the request at fault, and starts the message."""

    def __init__(self, detail: str, field: str | None = None) -> None:
        super().__init__(f"{field}: {detail}" if field else detail)
        self.field = field


class InvalidToken(RequestRefused):
    """The caller's own token is missing, unknown or revoked."""


class AccessDenied(RequestRefused):
    """The caller's token is valid, but is for another role, stream or device."""


class UnknownToken(RequestRefused):
    """No token has the id that an admin named."""


class StreamReplaced(RequestRefused):
    """The reports were privatized for a deleted stream, whose name a new stream now has."""


class SlotNotAllowed(RequestRefused):
    """A device's own token reported a slot outside `allowed`: one yet to come, or too old."""

    def __init__(self, detail: str, allowed: range) -> None:
        super().__init__(detail, "index")
        self.allowed = allowed
