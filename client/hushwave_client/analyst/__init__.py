"""Ask a server what its streams show, and manage them.

`client` makes the requests, `answers`, `labels` and `export` hold what comes back, and `render`
shows it. `new_stream` takes the command line's options for a stream.

May import `hushwave_shared`, and the client's `connection` and `errors`.
"""

from hushwave_client.analyst.answers import (
    Comparison,
    Estimate,
    IndependenceTest,
    LagTest,
    Plan,
    Profile,
    Series,
)
from hushwave_client.analyst.client import Analyst, DeviceToken
from hushwave_client.analyst.export import Export
from hushwave_client.analyst.labels import Labels

__all__ = [
    "Analyst",
    "Comparison",
    "DeviceToken",
    "Estimate",
    "Export",
    "IndependenceTest",
    "Labels",
    "LagTest",
    "Plan",
    "Profile",
    "Series",
]
