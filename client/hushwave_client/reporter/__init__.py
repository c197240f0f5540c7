"""The device's side: readings in, private reports out.

Each line may import only those below it:

    reporter      `Reporter`: opens the parts, flushes and closes
    privacy/      all that touches a reading; no other module here is handed one
    adapters, settings, recorded, workers, delivery/
                  labels and times to slots; checks on options; a call's counts; how a pool's
                  workers end; the outbox and its courier
    budget/       how much α each device has spent, and which slots it may spend
    streams       which stream may be reported to, whatever the server says
    state/        the SQLite file and the spent slots in it; which epochs are open

Of the rest of the client, they import only `connection` and `errors`.
"""

from hushwave_client.reporter.delivery.outbox import SetAsideBatch
from hushwave_client.reporter.recorded import Recorded, Unreported
from hushwave_client.reporter.reporter import Reporter
from hushwave_client.reporter.state import MEMORY

__all__ = ["MEMORY", "Recorded", "Reporter", "SetAsideBatch", "Unreported"]
