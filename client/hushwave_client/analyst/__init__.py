"""Ask a server what its streams show, and manage them."""

from hushwave_client.analyst.answers import Estimate, IndependenceTest, LagTest, Plan, Profile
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
]
