"""The law of the readings behind the paper's reports."""

import numpy as np
from scipy.special import ndtr

from hushwave_server.estimation.kernels.gaussian import GaussianModel
from hushwave_server.estimation.kernels.normal_fit import StepStatistics
from hushwave_server.reports.scores.laplace import LaplaceScoring
from hushwave_shared import LaplaceKernel
from hushwave_shared.kernels.laplace import STEPS_PER_UNIT, LaplaceMechanism
from hushwave_shared.queries import PlanOptions


class LaplaceModel(GaussianModel):
    def __init__(self, kernel: LaplaceKernel, alpha: float) -> None:
        mechanism = LaplaceMechanism(kernel, alpha)
        near, far = (np.array(mechanism.output_weights(truth), float) / 2.0**64 for truth in (0, 1))
        scoring = LaplaceScoring(mechanism)
        scores, step = scoring.score_by_step, scoring.step_in_noise_scales

        # The likelihood's score for the share of far readings, near the share that c0 leaves.
        gain = np.expm1(step * (2 * np.arange(STEPS_PER_UNIT + 1) - STEPS_PER_UNIT))
        cell_spreads = gain / (1 + 2 * ndtr(-kernel.c0) * gain)
        spreads = cell_spreads[scoring.category_by_step]
        steps = StepStatistics(
            edges=np.array([-kernel.c0, 0, kernel.c0]),
            locations=np.array([-1, -1, 1, 1]) * (far @ scores),
            spreads=np.array([far, near, near, far]) @ spreads,
        )
        super().__init__(kernel, steps, cell_spreads, float(far @ scores**2))

    @classmethod
    def suggest(cls, options: PlanOptions) -> tuple[LaplaceKernel, float]:
        # At one deviation, the share of far readings moves fastest with the variance.
        kernel = LaplaceKernel(c0=1, center=options.mean, scale=options.deviation)
        return kernel, cls(kernel, options.alpha).noise_ratio
