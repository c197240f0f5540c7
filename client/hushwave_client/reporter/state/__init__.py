"""What a reporter remembers. docs/reporter.md gives the format. Nothing here sees a reading.

`database` is the SQLite file and its transactions, `devices` numbers the device names, and `ledger`
keeps the spent slots as `bitmaps`. They import no other part of the reporter.
"""

from hushwave_client.reporter.state.database import FORMAT_VERSION, MEMORY, State, transaction

__all__ = ["FORMAT_VERSION", "MEMORY", "State", "transaction"]
