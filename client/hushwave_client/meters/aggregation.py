"""Combine samples that are shorter than a slot into one reading for each slot."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.arrays import Floats, Integers, run_edges

Combine = Literal["sum", "mean"]  # sum for amounts such as kWh, mean for rates such as kW


class SlotReadings(NamedTuple):
    """One entry for each device and slot that has a sample."""

    first_sample: NDArray[np.intp]  # the position of the slot's first sample
    value: Floats  # NaN unless every sample of the slot is present
    is_partial: NDArray[np.bool_]  # some samples are present, but not all


def combine_samples(
    device: NDArray[Any], slot: Integers, values: Floats, samples_per_slot: int, combine: Combine
) -> SlotReadings:
    """Sum or average the samples of each slot. `slot` is the index of each sample's slot.

    An incomplete slot is left missing, so that it stays unspent and can be filled later. With two
    samples a slot, slots [0, 0, 1] and values [1, 2, 4] sum to [3, NaN].
    """
    starts = run_edges(slot, device)[:-1]
    totals = np.add.reduceat(values, starts)
    present = np.add.reduceat(~np.isnan(values), starts, dtype=np.int64)
    divisor = samples_per_slot if combine == "mean" else 1
    readings = np.where(present == samples_per_slot, totals / divisor, np.nan)
    return SlotReadings(starts, readings, (present > 0) & (present < samples_per_slot))
