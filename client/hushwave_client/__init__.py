"""The device client and the analyst's client."""

from hushwave_client import errors
from hushwave_client.analyst import Analyst
from hushwave_client.reporter import MEMORY, Recorded, Reporter
from hushwave_shared.errors import HushwaveError, InvalidInput

__all__ = ["MEMORY", "Analyst", "HushwaveError", "InvalidInput", "Recorded", "Reporter", "errors"]
