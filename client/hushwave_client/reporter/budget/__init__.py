"""What each device has spent over all the streams of a state, and what it may spend.

`budget` decides, `windows` counts the spent slots in each window, and `schedule` spreads a window's
budget over its slots. They are handed slots, and never a reading.
"""

from hushwave_client.reporter.budget.budget import Budget, as_written, total_spent

__all__ = ["Budget", "as_written", "total_spent"]
