"""Randomized response on which of k equally likely bins of a normal law holds the reading.

z1 names the question, drawn without looking at the reading, so it costs nothing. z2 answers it by
randomized response with the whole of α.
"""

from fractions import Fraction
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hushwave_shared.kernels.base import Axis, Center, KernelParameters, Mechanism, Scale, Steps
from hushwave_shared.kernels.noise import RandomBytes, RandomizedResponse

BIN_QUESTION = 0
SCALE_QUESTION = 1

# (least α, bins). More bins say more, but make a lie more likely, so they need a larger α.
_BINS_BY_ALPHA = ((7.5, 16), (5.5, 8), (4.5, 6), (3.5, 4), (2.0, 3), (0.0, 2))
# Two bins say nothing of the variance, so this many reports in 128 ask instead whether the reading
# is more than `scale` from `center`. More would favour the variance over the correlations.
_SCALE_QUESTIONS_IN_128 = 9


class QuantileKernel(KernelParameters):
    """The least noise that α allows, for bell-shaped signals. Assumes Gaussian readings."""

    name: Literal["quantile"] = Field(default="quantile", description="Which kernel this is.")
    center: Center = 0.0
    scale: Scale = 1.0

    def mechanism(self, alpha: float, max_lag: int = 1) -> "QuantileMechanism":
        return QuantileMechanism(self, alpha)


class QuantileMechanism(Mechanism):
    step_type = np.dtype("u1")

    def __init__(self, kernel: QuantileKernel, alpha: float) -> None:
        self.kernel = kernel
        self.bins = next(bins for least, bins in _BINS_BY_ALPHA if alpha >= least)
        self.response = RandomizedResponse(self.bins, alpha)
        self.standard_edges = [NormalDist().inv_cdf(j / self.bins) for j in range(1, self.bins)]
        self._scale_questions = _SCALE_QUESTIONS_IN_128 if self.bins == 2 else 0
        self.scale_question_probability = self._scale_questions / 128
        self.z1 = Axis(0, SCALE_QUESTION if self._scale_questions else BIN_QUESTION)
        self.z2 = Axis(0, self.bins - 1)

    def draw(self, readings: NDArray[np.float64], random_bytes: RandomBytes) -> tuple[Steps, Steps]:
        center, scale = self.kernel.center, self.kernel.scale
        chance = np.frombuffer(random_bytes(readings.size), dtype=np.uint8)
        # Seven bits of the byte choose the question, and the last breaks a tie with an edge.
        asks_scale = chance >> 1 < self._scale_questions
        tie_goes_up = (chance & 1).view(np.bool_)
        bin_number = np.zeros(readings.size, dtype=np.uint8)
        for standard_edge in self.standard_edges:
            edge = center + scale * standard_edge
            bin_number += (readings > edge) | ((readings == edge) & tie_goes_up)
        far = (readings > center + scale) | (readings < center - scale)
        truth = np.where(asks_scale, far, bin_number)
        return asks_scale.view(np.uint8), self.response.answer(truth, random_bytes)

    def largest_ratio(self) -> Fraction:
        return self.response.largest_ratio()
