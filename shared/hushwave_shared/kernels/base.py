"""What every kernel provides."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from hushwave_shared.errors import InvalidInput
from hushwave_shared.kernels.noise import RandomBytes
from hushwave_shared.limits import MAX_MAGNITUDE

Number = Annotated[
    float, Field(strict=True, allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)
]
Scale = Annotated[
    float,
    Field(
        strict=True,
        allow_inf_nan=False,
        ge=1 / MAX_MAGNITUDE,
        le=MAX_MAGNITUDE,
        description="A rough standard deviation of the readings.",
    ),
]
Center = Annotated[Number, Field(description="A rough mean of the readings.")]
Steps = NDArray[np.integer[Any]]  # values of z1 or z2, in the whole steps of their `Axis`


@dataclass(frozen=True)
class Axis:
    """The values of z1 or of z2, counted in whole steps of `1 / steps_per_unit`."""

    lowest: int
    highest: int
    steps_per_unit: int = 1
    # If set, values up to this many steps from 0 are rounded and clamped rather than refused, since
    # other people's clients may add floating-point noise.
    tolerated: float | None = None


class Mechanism(ABC):
    """A kernel at one α: its tables, and how to draw from them."""

    z1: Axis
    z2: Axis
    step_type: np.dtype[np.integer[Any]]
    slots_per_report = 1
    # Few enough for a kernel's temporary arrays to stay in the processor's cache.
    reports_per_draw = 2**15

    @abstractmethod
    def draw(self, readings: NDArray[np.float64], random_bytes: RandomBytes) -> tuple[Steps, Steps]:
        """A report for each of a flat array without NaN, or for each row of `slots_per_report`.

        The bytes requested never depend on the readings.
        """

    @abstractmethod
    def largest_ratio(self) -> Fraction:
        """The largest P(report | x) / P(report | x'), exactly, from the tables `draw` uses."""

    def privatize(
        self, readings: NDArray[np.float64], random_bytes: RandomBytes | None = None
    ) -> tuple[Steps, Steps]:
        """`draw` for an array of any length, by default with the operating system's noise."""
        z1, z2 = np.empty((2, len(readings)), dtype=self.step_type)
        # Whatever the program has told `np.seterr`, no reading's value may raise or warn.
        with np.errstate(all="ignore"):
            for start in range(0, len(readings), self.reports_per_draw):
                part = slice(start, start + self.reports_per_draw)
                z1[part], z2[part] = self.draw(readings[part], random_bytes or os.urandom)
        return z1, z2

    def report_shape(self, readings: NDArray[np.float64]) -> tuple[int, ...]:
        """The shape of the reports for an array of readings. Raises if one cannot be made."""
        if np.isnan(readings).any():
            raise InvalidInput("readings", "some are missing (None or NaN); leave those slots out")
        return readings.shape

    def check_reports(self, z1: Steps, z2: Steps) -> None:
        """Refuse pairs of values on their axes that no draw gives. Most kernels give them all."""
        return

    def count_clipped(self, readings: NDArray[np.float64]) -> int:
        """How many readings lie beyond what the kernel can express. Not private: never send it."""
        return 0


class KernelParameters(BaseModel, ABC):
    """The public parameters of a kernel."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @property
    def slots_per_report(self) -> int:
        return 1

    @abstractmethod
    def mechanism(self, alpha: float, max_lag: int = 1) -> Mechanism:
        """`max_lag` matters only where a report covers several slots."""
