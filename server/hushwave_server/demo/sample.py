"""A simulated meter export, for the tutorial."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from hushwave_server.demo.simulators import Households

_FIRST_MONDAY = datetime(2024, 1, 1)
_WEEKS = 12  # Ends before London's clocks go forward, so every local time in the file exists.


def write_sample(path: Path) -> int:
    """Write 50 homes' half-hourly kWh, the same on every run, and return the number of rows."""
    homes = Households(np.random.default_rng(2024), 50)
    readings = homes.advance(_WEEKS * 7 * Households.SLOTS_PER_DAY)
    slot = timedelta(seconds=Households.INTERVAL_SECONDS)
    times = [f"{_FIRST_MONDAY + index * slot:%Y-%m-%d %H:%M}" for index in range(homes.next_index)]
    with path.open("x", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Meter", "Start", "Use (kWh)"])
        for name, use in zip(homes.names, readings.round(3).tolist(), strict=True):
            writer.writerows((name, *row) for row in zip(times, use, strict=True))
    return readings.size
