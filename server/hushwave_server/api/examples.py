"""A working example of each request body, which /docs offers as the request to try."""

from typing import Any

BY_SCHEMA: dict[str, Any] = {
    "Stream": {
        "name": "homes",
        "alpha": 1.0,
        "kernel": {"name": "range", "low": 0, "high": 2},
        "unit": "kWh",
        "timezone": "Europe/London",
        "interval_seconds": 1800,
        "origin": "2013-01-01T00:00:00Z",
        "max_lag": 512,
    },
    "JsonBatch": {"device": "meter-17", "index": [0, 1], "z1": [203, 41], "z2": [0, 1]},
    "LabelChanges": {"meter-17": {"feeder": "north", "heating": "pump"}},
    "Grant": {"role": "read", "stream": "homes", "export": False, "label": "Control room"},
    "DeviceTokenRequest": {"devices": ["meter-17"]},
}
