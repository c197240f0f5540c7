"""Time zones as files name them: "Europe/Paris", "UTC+1", "CET", "Eastern Time"."""

import re
from datetime import datetime, timedelta, timezone
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from hushwave_client.files.detect.words import FIXED_CLOCK
from hushwave_shared.clock import Instants, iana_zones

Zone = str | timedelta  # an IANA name, or a fixed offset from UTC

# For each region, the names of its winter and summer time.
_REGIONS = {
    "Europe/Lisbon": "WET WEST",
    "Europe/London": "GMT BST",
    "Europe/Brussels": "CET CEST",
    "Europe/Berlin": "MEZ MESZ",
    "Europe/Helsinki": "EET EEST",
    "America/Halifax": "AST ADT",
    "America/New_York": "EST EDT",
    "America/Chicago": "CST CDT",
    "America/Denver": "MST MDT",
    "America/Los_Angeles": "PST PDT",
    "America/Anchorage": "AKST AKDT",
    "Pacific/Honolulu": "HST",
    "Australia/Perth": "AWST",
    "Australia/Adelaide": "ACST ACDT",
    "Australia/Sydney": "AEST AEDT",
    "Pacific/Auckland": "NZST NZDT",
    "Asia/Tokyo": "JST",
}
_REGION_OF = {name: region for region, names in _REGIONS.items() for name in names.split()}
_SHARED = ("CST", "AST", "IST")  # also China's, Arabia's, and India's, Ireland's and Israel's
_IN_WORDS = {
    r"\beastern (prevailing )?time|\bEPT\b": "America/New_York",
    r"\bcentral (prevailing )?time|\bCPT\b": "America/Chicago",
    r"\bmountain time": "America/Denver",
    r"\bpacific (prevailing )?time": "America/Los_Angeles",
    r"\bcentral european time": "Europe/Brussels",
}
_SPELLED_OUT = (  # names whose initials are in `_REGIONS`
    r"(?i)(australian )?(eastern|central|western|mountain|pacific) (standard|daylight) time"
)
_SEASONS = (datetime(2024, 1, 15), datetime(2024, 7, 15))


def offsets_in(zone: Zone, local: Instants, fold: int = 0) -> NDArray[np.timedelta64]:
    """Each local time's offset from UTC: at a clock change, that before it (fold 0) or after."""
    rules = timezone(zone) if isinstance(zone, timedelta) else ZoneInfo(zone)
    distinct, codes = np.unique(local, return_inverse=True)
    offsets = [rules.utcoffset(time.replace(fold=fold)) for time in distinct.tolist()]
    return np.array(offsets, "m8[us]")[codes]


def offset_of(abbreviation: str, hint: str | None) -> timedelta | None:
    """The offset that "CEST" stands for, or None. Its meaning in the zone `hint` comes first."""
    for day in _SEASONS:
        if hint and ZoneInfo(hint).tzname(day) == abbreviation:
            return ZoneInfo(hint).utcoffset(day)
    region = _REGION_OF.get(abbreviation)
    if region is None or abbreviation in _SHARED:
        return None
    winter = min(ZoneInfo(region).utcoffset(day) or timedelta() for day in _SEASONS)
    return winter + timedelta(hours=_REGIONS[region].split().index(abbreviation))


def zones_in(text: str, hint: str | None) -> list[Zone] | None:
    """The zones that `text` could mean: none if it names none, and None if its name is unclear.

    "CET" gives two, since people write it both for winter time and for the clock on the wall.
    """
    text = re.sub(_SPELLED_OUT, lambda name: "".join(re.findall(r"\b\w", name[0])).upper(), text)
    text = re.sub(r"(?i:greenwich mean|universal) [Tt]ime|\bTUC?\b", "UTC", text)
    for name in re.findall(r"[A-Za-z]+(?:/[A-Za-z][\w+-]*)+", text):
        if name.lower() in _iana_names():
            return [_iana_names()[name.lower()]]
    offset = r"([-+−])\s?(1[0-4]|0?\d)(?::?([0-5]\d))?(?!\d)"
    if found := re.search(rf"(?i)(?:utc|gmt) ?{offset}|^{offset}$", text):
        sign, hours, minutes = found.groups()[:3] if found[1] else found.groups()[3:]
        size = timedelta(hours=int(hours), minutes=int(minutes or 0))
        # "(UTC+01:00) Amsterdam, Berlin" is Windows' name for a zone that has summer time.
        is_region = re.search(r"\d\) \w", text)
        return None if is_region else [size if sign == "+" else -size]
    for pattern, region in _IN_WORDS.items():
        if re.search(pattern, text, re.IGNORECASE):
            return [region]
    words = re.findall(r"[A-Z]{3,4}(?![A-Za-z])", re.sub(r"[A-Z]{5,}", "", text))
    words += map(str.upper, re.findall(r"(?i)(?:_|\()([a-z]{3,4})\)?$", text))
    names = {word for word in words if word in _REGION_OF or word in _SHARED}
    if re.search(r"(?i)(?<![a-z])(utc|gmt)(?![a-z])|(?-i:[a-z](Utc|UTC))", text):
        return ["Europe/London" if "BST" in names else "UTC"]
    if not names:
        return None if FIXED_CLOCK.found_in(text) else []
    regions = {_REGION_OF.get(name, "") for name in names}
    if len(names) > 1:
        return [*regions] if len(regions) == 1 else None
    fixed = offset_of(min(names), hint)
    return None if fixed is None else [fixed, regions.pop() or hint or fixed]


@cache
def _iana_names() -> dict[str, str]:
    return {name.lower(): name for name in iana_zones()}
