"""The model of the `quantile` kernel: randomized answers about which interval a reading is in."""

import numpy as np

from hushwave_server.estimation.kernels.base import Suggestion
from hushwave_server.estimation.kernels.gaussian import GaussianModel, SlotTermMoments
from hushwave_server.estimation.kernels.normal_fit import StepStatistics
from hushwave_server.reports.scores.base import LARGEST_SCORE
from hushwave_server.reports.scores.quantile import QuantileScoring
from hushwave_shared import QuantileKernel
from hushwave_shared.kernels.quantile import BIN_QUESTION, SCALE_QUESTION, QuantileMechanism
from hushwave_shared.queries import PlanOptions


class QuantileModel(GaussianModel):
    def __init__(self, kernel: QuantileKernel, alpha: float) -> None:
        mechanism = QuantileMechanism(kernel, alpha)
        response, scale_share = mechanism.response, mechanism.scale_question_probability
        edges = np.array(mechanism.standard_edges)
        scoring = QuantileScoring(mechanism)
        scores = scoring.table

        # A row for each true answer, and a column for each reported one.
        answer_chances = np.full((mechanism.bins, mechanism.bins), response.lie_probability)
        np.fill_diagonal(answer_chances, response.truth_probability)
        if scale_share:
            # The two questions, sign and distance from the center, make four intervals together.
            edges = np.array([-1.0, 0, 1])
            sign = [0, 0, 1, 1]
            is_far = [1, 0, 0, 1]
            chances = np.hstack(
                [(1 - scale_share) * answer_chances[sign], scale_share * answer_chances[is_far]]
            )
            spreads = np.zeros_like(scores)
            spreads[SCALE_QUESTION] = -1, 1
        else:
            chances, spreads = answer_chances, (scores / LARGEST_SCORE) ** 2
        steps = StepStatistics(edges, chances @ scores.ravel(), chances @ spreads.ravel())
        score_variance = (1 - scale_share) * float(np.mean(scores[BIN_QUESTION] ** 2))
        score, spread = scores.ravel(), scoring.spread_table.ravel()
        products = np.array([score**2, score * spread, spread**2]) @ chances.T
        slot_terms = SlotTermMoments(chances @ spread, products)
        # A normal law can match any shares of three bins. More can contradict it.
        above = None
        if mechanism.bins > 3:
            above = np.linalg.solve(answer_chances, np.tri(mechanism.bins, mechanism.bins - 1, -1))
        super().__init__(kernel, steps, spreads.ravel(), score_variance, slot_terms, above)

    @classmethod
    def suggest(cls, options: PlanOptions) -> Suggestion:
        kernel = QuantileKernel(center=options.readings.mean, scale=options.readings.deviation)
        return cls(kernel, options.alpha)._suggestion(kernel)
