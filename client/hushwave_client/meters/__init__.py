"""From a meter's samples to one reading for each slot, for files, `listen` and Python programs.

`faults` finds a register's false values, `portions` says what time each sample speaks for, `slots`
shares the portions out among slots, and `meter` does so as samples come. Problems come back as NaN
or masks for the caller to word. This imports only numpy and `hushwave_shared`.
"""

from hushwave_client.meters.faults import RegisterFaults
from hushwave_client.meters.meter import Meter, SlotReading
from hushwave_client.meters.portions import Stamp
from hushwave_client.meters.slots import (
    Combine,
    Kind,
    SlotReadings,
    register_faults,
    samples_to_slots,
)

__all__ = [
    "Combine",
    "Kind",
    "Meter",
    "RegisterFaults",
    "SlotReading",
    "SlotReadings",
    "Stamp",
    "register_faults",
    "samples_to_slots",
]
