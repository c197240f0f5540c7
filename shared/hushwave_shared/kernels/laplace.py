"""Equation (9) of Issartel and Roueff, with discrete noise.

z1 moves by at most 1 and z2 by at most 2 between any two readings, so noise of scale b costs 3/b.
Floating-point Laplace noise would not be private: its low bits tell which value it was added to.
"""

import math
from fractions import Fraction
from itertools import permutations
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hushwave_shared.kernels.base import Axis, Center, KernelParameters, Mechanism, Scale, Steps
from hushwave_shared.kernels.noise import TOTAL_WEIGHT, NoiseTable, RandomBytes

STEPS_PER_UNIT = 16
# Half a percent more noise than α needs, to cover the rounding of tiny probabilities to integers.
_SCALE_MARGIN = 1.005


class LaplaceKernel(KernelParameters):
    """The paper's kernel, on (x - center) / scale. Assumes Gaussian readings."""

    name: Literal["laplace"] = Field(default="laplace", description="Which kernel this is.")
    # Above 10, the normal tail in equation (11) is zero in floating point.
    c0: Annotated[float, Field(strict=True, allow_inf_nan=False, ge=1, le=10)] = Field(
        description="How many scales from the center a reading counts as far."
    )
    center: Center = 0.0
    scale: Scale = 1.0

    def mechanism(self, alpha: float, max_lag: int = 1) -> "LaplaceMechanism":
        return LaplaceMechanism(self, alpha)


class LaplaceMechanism(Mechanism):
    step_type = np.dtype("<i2")

    def __init__(self, kernel: LaplaceKernel, alpha: float) -> None:
        self.kernel = kernel
        self.noise_scale = _SCALE_MARGIN * 3 / alpha
        self._clamp = math.floor(STEPS_PER_UNIT * (1 + 20 * self.noise_scale))
        tolerated = STEPS_PER_UNIT * 50 * self.noise_scale
        self.z1 = self.z2 = Axis(-self._clamp, self._clamp, STEPS_PER_UNIT, tolerated)
        # Any noise from this many steps up is clamped whatever the reading, so the table's last
        # entry on each side carries the whole tail.
        self._reach = self._clamp + STEPS_PER_UNIT
        decay = math.exp(-1 / (STEPS_PER_UNIT * self.noise_scale))
        probabilities = (1 - decay) / (1 + decay) * decay ** np.arange(1, self._reach + 1)
        probabilities[-1] /= 1 - decay
        weights = [round(probability * TOTAL_WEIGHT) for probability in probabilities.tolist()]
        self.noise = NoiseTable([*weights[::-1], TOTAL_WEIGHT - 2 * sum(weights), *weights])

    def draw(self, readings: NDArray[np.float64], random_bytes: RandomBytes) -> tuple[Steps, Steps]:
        center, threshold = self.kernel.center, self.kernel.c0 * self.kernel.scale
        far = (readings > center + threshold) | (readings < center - threshold)
        sign = (readings > center).view(np.int8) - (readings < center).view(np.int8)
        return self._noisy(far.view(np.int8), random_bytes), self._noisy(sign, random_bytes)

    def _noisy(self, truth: NDArray[np.int8], random_bytes: RandomBytes) -> Steps:
        steps = self.noise.draw(truth.size, random_bytes) - self._reach + truth * STEPS_PER_UNIT
        return np.asarray(np.minimum(np.maximum(steps, -self._clamp), self._clamp), self.step_type)

    def output_weights(self, truth: int) -> list[int]:
        """The weight of each output step, lowest first, when noise is added to -1, 0 or 1."""
        weights = self.noise.weights
        lowest = self._reach - self._clamp - truth * STEPS_PER_UNIT
        highest = lowest + 2 * self._clamp
        return [sum(weights[: lowest + 1]), *weights[lowest + 1 : highest], sum(weights[highest:])]

    def largest_ratio(self) -> Fraction:
        rows = {truth: self.output_weights(truth) for truth in (-1, 0, 1)}
        ratios = {(truth, truth): Fraction(1) for truth in rows}
        for one, other in permutations(rows, 2):
            ratios[one, other] = max(map(Fraction, rows[one], rows[other]))
        far_and_sign = [(0, -1), (0, 0), (0, 1), (1, -1), (1, 1)]
        return max(
            ratios[one[0], other[0]] * ratios[one[1], other[1]]
            for one, other in permutations(far_and_sign, 2)
        )
