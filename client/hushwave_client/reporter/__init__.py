"""The device's side: readings in, private reports out.

Readings pass through `reporter`, `inputs` and `recorder`, and no further. Every other module here
sees only slots and reports.
"""

from hushwave_client.reporter.outbox import Refusal
from hushwave_client.reporter.recorder import Recorded
from hushwave_client.reporter.reporter import Reporter
from hushwave_client.reporter.state import MEMORY

__all__ = ["MEMORY", "Recorded", "Refusal", "Reporter"]
