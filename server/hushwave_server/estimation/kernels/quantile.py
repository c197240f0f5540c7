"""Randomized answers about a reading's cell, scored by the mean of a normal law in that cell."""

import numpy as np

from hushwave_server.estimation.kernels.gaussian import GaussianModel
from hushwave_server.estimation.kernels.normal_fit import StepStatistics
from hushwave_server.reports.scores.base import LARGEST_SCORE
from hushwave_server.reports.scores.quantile import QuantileScoring
from hushwave_shared import QuantileKernel
from hushwave_shared.kernels.quantile import CELL_QUESTION, SCALE_QUESTION, QuantileMechanism
from hushwave_shared.queries import PlanOptions


class QuantileModel(GaussianModel):
    def __init__(self, kernel: QuantileKernel, alpha: float) -> None:
        mechanism = QuantileMechanism(kernel, alpha)
        response, asks_scale = mechanism.response, mechanism.scale_question_probability
        edges = np.array(mechanism.standard_edges)
        scores = QuantileScoring(mechanism).table

        answers = np.full((mechanism.cells, mechanism.cells), response.lie_probability)
        np.fill_diagonal(answers, response.truth_probability)
        if asks_scale:
            edges, cell, is_far = np.array([-1.0, 0, 1]), [0, 0, 1, 1], [1, 0, 0, 1]
            chances = np.hstack([(1 - asks_scale) * answers[cell], asks_scale * answers[is_far]])
            spreads = np.zeros_like(scores)
            spreads[SCALE_QUESTION] = -1, 1
        else:
            chances, spreads = answers, (scores / LARGEST_SCORE) ** 2
        steps = StepStatistics(edges, chances @ scores.ravel(), chances @ spreads.ravel())
        score_variance = (1 - asks_scale) * float(np.mean(scores[CELL_QUESTION] ** 2))
        super().__init__(kernel, steps, spreads.ravel(), score_variance)

    @classmethod
    def suggest(cls, options: PlanOptions) -> tuple[QuantileKernel, float]:
        kernel = QuantileKernel(center=options.mean, scale=options.deviation)
        return kernel, cls(kernel, options.alpha).noise_ratio
