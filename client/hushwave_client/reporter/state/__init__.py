"""What a reporter remembers. docs/reporter.md gives the format. Nothing here sees a reading.

`database` is the SQLite file and its transactions, `schema` its tables and their checksums,
`devices` numbers the device names, and `ledger` keeps the spent slots as `bitmaps`. `open_epochs`
is in memory only. They import no other part of the reporter.
"""

from hushwave_client.reporter.state.database import MEMORY, State, transaction
from hushwave_client.reporter.state.schema import FORMAT_VERSION

__all__ = ["FORMAT_VERSION", "MEMORY", "State", "transaction"]
