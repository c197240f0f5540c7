"""The device client and the analyst's client.

Each name is imported on first use, so that a device does not wait for the analyst's code to load,
nor a question for the reporter's.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["MEMORY", "Analyst", "HushwaveError", "InvalidInput", "Recorded", "Reporter", "errors"]

if TYPE_CHECKING:
    from hushwave_client import errors
    from hushwave_client.analyst import Analyst
    from hushwave_client.reporter import MEMORY, Recorded, Reporter
    from hushwave_shared.errors import HushwaveError, InvalidInput
else:

    def __getattr__(name: str) -> object:
        match name:
            case "analyst" | "errors" | "reporter":
                return import_module(f"hushwave_client.{name}")
            case "Analyst":
                module = "hushwave_client.analyst"
            case "MEMORY" | "Recorded" | "Reporter":
                module = "hushwave_client.reporter"
            case "HushwaveError" | "InvalidInput":
                module = "hushwave_shared.errors"
            case _:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(module), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
