"""Ask a server what its streams show, and manage them.

`client` makes the requests, `answers` and `export` hold what comes back, and `render` shows it.
May import `hushwave_shared`, and the client's `connection` and `errors`.
"""

from hushwave_client.analyst.answers import (
    Estimate,
    IndependenceTest,
    LagTest,
    Plan,
    Profile,
    Series,
)
from hushwave_client.analyst.client import Analyst, DeviceToken
from hushwave_client.analyst.export import Export

__all__ = [
    "Analyst",
    "DeviceToken",
    "Estimate",
    "Export",
    "IndependenceTest",
    "LagTest",
    "Plan",
    "Profile",
    "Series",
]
