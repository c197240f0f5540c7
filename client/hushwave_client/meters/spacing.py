"""How far apart in time a meter's samples are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_about(spacings: Any, step: np.timedelta64) -> NDArray[np.bool_]:
    """Whether each spacing is within a tenth of `step`: loggers jitter, and some days are short."""
    margin = step.astype("m8[us]") // 10
    return np.asarray((spacings >= step - margin) & (spacings <= step + margin))


def usual_step(times: NDArray[Any], same_device: NDArray[np.bool_]) -> np.timedelta64 | None:
    """The shortest common spacing of datetime64[us] times, or None if no device has two.

    It is the 10th percentile, since longer spacings are gaps and a rare shorter one is a stray
    sample. Samples at 0, 30, 60 and 120 minutes give 30 minutes.
    """
    spacings = np.diff(times).view(np.int64)[same_device]
    if not spacings.size:
        return None
    tenth = (spacings.size - 1) // 10
    spacings.partition(tenth)
    return np.timedelta64(spacings.item(tenth), "us")
