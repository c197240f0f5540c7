"""What every kernel provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from hushwave_shared.kernels.table import RandomBytes
from hushwave_shared.limits import MAX_MAGNITUDE

Number = Annotated[
    float, Field(strict=True, allow_inf_nan=False, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)
]
Scale = Annotated[
    float, Field(strict=True, allow_inf_nan=False, ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)
]
Steps = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Axis:
    """The values of z1 or of z2, counted in whole steps of `1 / steps_per_unit`."""

    lowest: int
    highest: int
    steps_per_unit: int = 1
    # Where set, values off the grid or this far out come from other people's floating-point
    # clients, and are rounded and clamped rather than refused.
    tolerated: float | None = None


class Mechanism(ABC):
    """A kernel at one α: its tables, and how to draw from them."""

    z1: Axis
    z2: Axis
    step_type: np.dtype[np.integer[Any]]

    @abstractmethod
    def draw(self, readings: NDArray[np.float64], random_bytes: RandomBytes) -> tuple[Steps, Steps]:
        """Privatize a flat array without NaN. What is drawn never depends on the readings."""

    @abstractmethod
    def largest_ratio(self) -> Fraction:
        """The largest P(report | x) / P(report | x'), exactly, from the tables `draw` uses."""

    def count_clipped(self, readings: NDArray[np.float64]) -> int:
        """How many readings lie beyond what the kernel can express. Not private: never send it."""
        return 0


class KernelParameters(BaseModel, ABC):
    """The public parameters of a kernel."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @abstractmethod
    def mechanism(self, alpha: float) -> Mechanism: ...
