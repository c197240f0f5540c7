"""How far apart in time a meter's samples are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_about(spans: Any, step: np.timedelta64) -> NDArray[np.bool_]:
    """Whether each span is within a tenth of `step`: loggers jitter, and days may have 23 hours."""
    margin = step.astype("m8[us]") // 10
    return np.asarray((spans >= step - margin) & (spans <= step + margin))


def usual_step(times: NDArray[Any], same_device: NDArray[np.bool_]) -> np.timedelta64 | None:
    """The shortest common spacing of datetime64[us] times, or None if no device has two.

    It is the 10th percentile, since longer spacings are gaps and a rare shorter one is a stray
    sample. Samples at 0, 30, 60 and 120 minutes give 30 minutes.
    """
    spans = np.diff(times).view(np.int64)[same_device]
    if not spans.size:
        return None
    tenth = (spans.size - 1) // 10
    spans.partition(tenth)
    return np.timedelta64(spans.item(tenth), "us")
