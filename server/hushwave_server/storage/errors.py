"""What can go wrong in the store."""

from hushwave_shared import HushwaveError


class UnknownStream(HushwaveError):
    def __init__(self, name: str) -> None:
        super().__init__(f"there is no stream named {name!r}; check the name, or create it")


class StreamExists(HushwaveError):
    def __init__(self, name: str) -> None:
        super().__init__(f"a stream named {name!r} exists already; choose another name")


class Backlogged(HushwaveError):
    """Too many reports wait to be folded. Nothing was stored, and a retry will succeed."""


class TooManyScans(HushwaveError):
    """As many scans are running as the server allows. A retry will succeed."""


class Unavailable(HushwaveError):
    """The database cannot be reached or written. Nothing was acknowledged."""


class DiskFull(Unavailable):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the database has no room to write ({cause}); "
            "free some disk, delete a stream or erase old reports"
        )


class StreamLocked(Unavailable):
    """Another thread or replica has the stream locked for longer than the caller would wait."""


class Damaged(HushwaveError):
    """Something stored fails its checksum."""

    def __init__(self, where: str) -> None:
        super().__init__(
            f"{where} is damaged; restore a backup, or run `hushwave-server verify --repair`"
        )
        self.where = where


class CannotOpen(HushwaveError):
    """This server must not, or cannot, use the database that it was given."""
