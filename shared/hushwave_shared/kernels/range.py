"""Randomized response on the reading, clipped, dithered and rounded to one of k levels.

z1 is the dither, drawn without looking at the reading, so it costs nothing. z2 is the level, by
randomized response with the whole of α. Dither makes the level unbiased for any law of readings.
"""

import math
from fractions import Fraction
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from hushwave_shared.errors import InvalidInput
from hushwave_shared.kernels.base import Axis, KernelParameters, Mechanism, Number, Steps
from hushwave_shared.kernels.noise import RandomBytes, RandomizedResponse
from hushwave_shared.limits import MAX_MAGNITUDE

DITHERS = 256


class ReadingRange(KernelParameters):
    """The parameters of a kernel that clips readings to [low, high]."""

    name: str
    low: Number = Field(description="A reading below this is reported as if it were this.")
    high: Number = Field(description="A reading above this is reported as if it were this.")

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.high - self.low < 1 / MAX_MAGNITUDE:
            raise InvalidInput("low", "must be below high")
        return self


class RangeKernel(ReadingRange):
    """For readings of any distribution, clipped to [low, high]."""

    name: Literal["range"] = Field(default="range", description="Which kernel this is.")

    def mechanism(self, alpha: float, max_lag: int = 1) -> "RangeMechanism":
        return RangeMechanism(self, alpha)


class RangeMechanism(Mechanism):
    step_type = np.dtype("u1")

    def __init__(self, kernel: RangeKernel, alpha: float) -> None:
        self.kernel = kernel
        # More levels round less, but make a lie more likely, so they need a larger α.
        self.levels = 2 if alpha < 1.5 else round(1 + math.exp(alpha / 3))
        self.response = RandomizedResponse(self.levels, alpha)
        self.z1 = Axis(0, DITHERS - 1)
        self.z2 = Axis(0, self.levels - 1)

    def draw(self, readings: NDArray[np.float64], random_bytes: RandomBytes) -> tuple[Steps, Steps]:
        low, high = self.kernel.low, self.kernel.high
        dither = np.frombuffer(random_bytes(readings.size), dtype=np.uint8)
        share = (np.minimum(np.maximum(readings, low), high) - low) / (high - low)
        level = (share * (self.levels - 1) + (dither + 0.5) / DITHERS).astype(np.uint8)
        return dither, self.response.answer(level, random_bytes)

    def largest_ratio(self) -> Fraction:
        return self.response.largest_ratio()

    def count_clipped(self, readings: NDArray[np.float64]) -> int:
        return int(np.count_nonzero((readings < self.kernel.low) | (readings > self.kernel.high)))
