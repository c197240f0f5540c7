"""Meter files written from known instants, so the right answer is known."""

import random
import shlex
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

BERLIN = ZoneInfo("Europe/Berlin")
IN_BERLIN = "--timezone Europe/Berlin"
DAYS = {"winter": "2024-02-14", "spring": "2024-03-31", "autumn": "2024-10-27"}
MINUTE = timedelta(minutes=1)


def use(count, seed=0):
    draw = random.Random(seed)
    return [round(draw.uniform(0.05, 0.95), 3) for _ in range(count)]


def edges(day, minutes, days=1):
    """The edges of the intervals of whole days in Berlin, in UTC."""
    opens = datetime.fromisoformat(day).replace(tzinfo=BERLIN)
    first, last = opens.astimezone(UTC), (opens + timedelta(days)).astimezone(UTC)
    return [first + at * minutes * MINUTE for at in range((last - first) // (minutes * MINUTE) + 1)]


HALF_HOURS = edges(DAYS["winter"], 30, days=2)


def local(time, form="%Y-%m-%d %H:%M"):
    return time.astimezone(BERLIN).strftime(form)


def table(header, times, cells, order=1):
    """A file with `cells(start, end)` and a reading for each interval, and the right readings."""
    rows = list(zip(pairwise(times), use(len(times) - 1), strict=True))
    lines = [f"{cells(*span)};{value}\n" for span, value in rows]
    right = [(f"{start:%Y-%m-%dT%H:%M:%SZ}", value) for (start, _), value in rows]
    return f"{header}\n{''.join(lines[::order])}", right


def readings(outcome):
    return [(when, value) for _, when, value in outcome.rows]


def hourly(*cells, header="time,kwh", minutes=60):
    first = datetime(2024, 7, 14, tzinfo=UTC)
    rows = (f"{first + at * minutes * MINUTE:%FT%RZ},{cell}\n" for at, cell in enumerate(cells))
    return f"{header}\n{''.join(rows)}"


def pasted(refusal, option):
    arguments = shlex.split(refusal[refusal.index(option) :])
    return shlex.join([arguments[0], arguments[1].rstrip(",")])
