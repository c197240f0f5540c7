"""The options by which a user describes a file."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class FileOptions:
    """Each field is the command-line option of that name. None leaves it to the file."""

    time: tuple[str, ...] = ()
    value: tuple[str, ...] = ()
    device: str | None = None
    device_name: str | None = None
    where: tuple[str, ...] = ()
    timezone: str | None = None
    date_order: Literal["day", "month", "year"] | None = None
    stamp: Literal["start", "end"] | None = None
    repeated_hour: Literal["first", "second"] | None = None
    drop_skipped_hour: bool = False
    interval: int | None = None  # seconds
    start: str | None = None
    since: str | None = None  # --from
    until: str | None = None  # --to
    cumulative: bool | None = None
    resets: bool = False
    multiply: float | None = None
    decimal: Literal["point", "comma"] | None = None
    missing: tuple[str, ...] = ()
    blank_lines: Literal["missing", "skip"] | None = None
    sheet: str | None = None
    encoding: str | None = None
