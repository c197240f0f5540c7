"""What storage asks of every summary."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, Literal, NamedTuple, TypeVar

from hushwave_server.reports.rows import ReportRows

# A stored summary is a set of payloads: byte strings, each under a whole-number key in a section.
# The summary alone decides what its keys and bytes mean.
Section = Literal["sums", "device_totals"]
# Given a section and keys, returns the payloads of those keys that are stored.
ReadPayloads = Callable[[Section, list[int]], dict[int, bytes]]

_Total_co = TypeVar("_Total_co", covariant=True)


def nothing_stored(section: Section, keys: list[int]) -> dict[int, bytes]:
    """The `ReadPayloads` of a summary that starts from no reports."""
    return {}


class Change(NamedTuple):
    """Reports to add or remove, with the neighbours that a sum over pairs needs."""

    reports: ReportRows
    # These reports, and at least all others of their devices up to `max_lag` before them.
    surroundings: ReportRows
    # The unchanged reports, at least all those up to `max_lag` after a changed one.
    followers: ReportRows


class EncodedSummary(NamedTuple):
    """What to write so that the stored summary takes in the changes."""

    payloads: dict[Section, dict[int, bytes]]  # an empty payload deletes its key
    net_devices: int  # devices that gained their first report, less those that lost their last
    emptied_devices: list[int]  # the numbers of those that lost their last


class Summary(ABC, Generic[_Total_co]):
    """Starts at zero, and gathers changes to be applied on top of what is stored.

    The encoded bytes must depend on the set of reports alone, not on their order or batching:
    `verify` compares them with those of one fresh scan. So sum whole numbers.
    """

    # Reports of one device more than this many indices apart never meet in a sum.
    max_lag: int

    @property
    @abstractmethod
    def net_reports(self) -> int:
        """The reports added, less those removed."""

    @abstractmethod
    def add(self, change: Change) -> None:
        """Count reports that were not counted before."""

    @abstractmethod
    def remove(self, change: Change) -> None:
        """Undo `add` exactly, for reports that were counted before."""

    @abstractmethod
    def encode(self, read: ReadPayloads) -> EncodedSummary:
        """The stored summary plus the changes, for just the keys that the changes touch."""

    @abstractmethod
    def total(self, read: ReadPayloads) -> _Total_co:
        """The stored summary plus the changes, in the form that estimators use."""
