"""A P1 reader's messages."""

import json
from datetime import UTC, datetime, timedelta

START = datetime(2024, 2, 14, tzinfo=UTC)
FIRST_SLOT = int(START.timestamp()) // 1800
P1_OPTIONS = "--value import_kwh --time time --cumulative"


def at(minute):
    return (START + timedelta(minutes=minute)).isoformat()


def telegrams(first_minute, last_minute, **fields):
    """One every two minutes, of a register that rises by 0.6 in each half hour."""
    return [
        json.dumps({"time": at(minute), "import_kwh": round(73519 + minute / 50, 3), **fields})
        for minute in range(first_minute, last_minute + 1, 2)
    ]


def slots(*numbers, device="home"):
    return [(device, FIRST_SLOT + number) for number in numbers]
