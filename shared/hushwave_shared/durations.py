"""Lengths of time, in seconds and as people write them."""

import re

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 7 * 86400
YEAR = 365 * DAY
STEP_SECONDS = {"hour": HOUR, "day": DAY, "week": WEEK, "month": YEAR // 12}  # on average
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

# Longest first, so that the first unit that divides a duration is the largest.
SECONDS_IN = {"d": DAY, "h": HOUR, "min": MINUTE, "s": 1}


def parse_duration(text: str) -> int:
    """The seconds in text such as "30m", "30 min" or "7d"."""
    units = {"m": MINUTE, **SECONDS_IN}
    match = re.fullmatch(r"0*([1-9]\d{0,11}) ?([a-z]*)", text.strip())
    if match and not match[2]:
        # Most who write 30 mean minutes, and neither a stream nor a spent slot can be changed.
        count = match[1]
        raise ValueError(
            f"{count} seconds, minutes, hours or days? Write {count}s, {count}m, {count}h "
            f"or {count}d"
        )
    if match is None or match[2] not in units:
        raise ValueError("write a whole number above 0 and s, m, h or d, such as 30m")
    return int(match[1]) * units[match[2]]


def duration_in_prose(seconds: float) -> str:
    """In the largest unit that is exact: "90 min", "2 h". One day reads better as "24 h"."""
    return "24 h" if seconds == DAY else " ".join(_in_largest_unit(seconds))


def duration_as_option(seconds: float) -> str:
    """As a command's option takes it: "90m", "2h", "1d"."""
    count, unit = _in_largest_unit(seconds)
    return count + unit[0]


def _in_largest_unit(seconds: float) -> tuple[str, str]:
    unit = next((unit for unit, size in SECONDS_IN.items() if seconds % size == 0), "s")
    return f"{seconds / SECONDS_IN[unit]:.12g}", unit
