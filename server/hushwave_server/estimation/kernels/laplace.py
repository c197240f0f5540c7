"""The paper's reports, each weighed by what it says.

Laplace noise says no more beyond the two values that it may have been added to, so the best score
is flat there. That also bounds what one report can do.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from hushwave_server.estimation.codes import Codes
from hushwave_server.estimation.kernels.base import LARGEST_SCORE, portable_exp
from hushwave_server.estimation.kernels.gaussian import GaussianModel
from hushwave_server.estimation.kernels.steps import Steps
from hushwave_shared import LaplaceKernel
from hushwave_shared.kernels.laplace import STEPS_PER_UNIT, LaplaceMechanism
from hushwave_shared.queries import PlanOptions


class LaplaceModel(GaussianModel):
    """The score is tanh(clip(z2, -1, 1) / b), for noise of scale b. The cell is clip(z1, 0, 1)."""

    def __init__(self, kernel: LaplaceKernel, alpha: float) -> None:
        mechanism = LaplaceMechanism(kernel, alpha)
        near, far = (np.array(mechanism.output_weights(truth), float) / 2.0**64 for truth in (0, 1))
        outputs = np.arange(mechanism.z2.lowest, mechanism.z2.highest + 1)
        step = 1 / (STEPS_PER_UNIT * mechanism.noise_scale)

        odds = np.array([portable_exp(2 * step * size) for size in range(STEPS_PER_UNIT + 1)])
        tanh = (odds - 1) / (odds + 1)
        sizes = np.rint(LARGEST_SCORE * tanh / tanh[-1])
        scores = np.sign(outputs) * sizes[np.abs(outputs).clip(max=STEPS_PER_UNIT)]
        self._scores = np.concatenate([[0], scores])
        self._cells = outputs.clip(0, STEPS_PER_UNIT)

        # The likelihood's score for the share of far readings, near the share that c0 leaves.
        gain = np.expm1(step * (2 * np.arange(STEPS_PER_UNIT + 1) - STEPS_PER_UNIT))
        cell_spreads = gain / (1 + 2 * ndtr(-kernel.c0) * gain)
        spreads = cell_spreads[self._cells]
        steps = Steps(
            edges=np.array([-kernel.c0, 0, kernel.c0]),
            locations=np.array([-1, -1, 1, 1]) * (far @ scores),
            spreads=np.array([far, near, near, far]) @ spreads,
        )
        super().__init__(kernel, steps, cell_spreads, float(far @ scores**2))

    def score(self, codes: Codes) -> NDArray[np.float64]:
        return self._scores.take(codes & 0xFFFF)

    def cell(self, codes: Codes) -> NDArray[np.intp]:
        return self._cells.take(codes >> 16)

    @classmethod
    def suggest(cls, options: PlanOptions) -> tuple[LaplaceKernel, float]:
        # At one deviation, the share of far readings moves fastest with the variance.
        kernel = LaplaceKernel(c0=1, center=options.mean, scale=options.deviation)
        return kernel, cls(kernel, options.alpha).noise_ratio
