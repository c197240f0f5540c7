"""The model of the paper's kernel: a noisy sign, and a noisy indicator of a far reading."""

import numpy as np
from scipy.special import ndtr

from hushwave_server.estimation.kernels.base import Suggestion
from hushwave_server.estimation.kernels.gaussian import GaussianModel, SlotTermMoments
from hushwave_server.estimation.kernels.normal_fit import StepStatistics
from hushwave_server.reports.scores.laplace import LaplaceScoring
from hushwave_shared import LaplaceKernel
from hushwave_shared.kernels.laplace import STEPS_PER_UNIT, LaplaceMechanism
from hushwave_shared.queries import PlanOptions


class LaplaceModel(GaussianModel):
    def __init__(self, kernel: LaplaceKernel, alpha: float) -> None:
        mechanism = LaplaceMechanism(kernel, alpha)
        # The probability of each output step, given a true value of 0 and of 1.
        given_zero, given_one = (
            np.array(mechanism.output_weights(truth), float) / 2.0**64 for truth in (0, 1)
        )
        scoring = LaplaceScoring(mechanism)
        scores, step = scoring.score_by_step, scoring.step_in_noise_scales

        # Weight each z1 by the derivative of its log-likelihood in the share of far readings, taken
        # at the share that a standard normal law has beyond ±c0.
        gain = np.expm1(step * (2 * np.arange(STEPS_PER_UNIT + 1) - STEPS_PER_UNIT))
        category_spreads = gain / (1 + 2 * ndtr(-kernel.c0) * gain)
        spreads = category_spreads[scoring.category_by_step]
        # Of z1 for a reading in each interval: far, near, near and far.
        chances = np.array([given_one, given_zero, given_zero, given_one])
        steps = StepStatistics(
            edges=np.array([-kernel.c0, 0, kernel.c0]),
            locations=np.array([-1, -1, 1, 1]) * (given_one @ scores),
            spreads=chances @ spreads,
        )
        score_variance = float(given_one @ scores**2)
        # Given the reading, z1 and z2 are independent.
        spread, squared_spread = (chances @ scoring.category_by_step**power for power in (1, 2))
        products = np.array([np.full(4, score_variance), steps.locations * spread, squared_spread])
        slot_terms = SlotTermMoments(spread, products)
        super().__init__(kernel, steps, category_spreads, score_variance, slot_terms)

    @classmethod
    def suggest(cls, options: PlanOptions) -> Suggestion:
        # At one deviation, the share of far readings moves fastest with the variance.
        kernel = LaplaceKernel(c0=1, center=options.readings.mean, scale=options.readings.deviation)
        return cls(kernel, options.alpha)._suggestion(kernel)
