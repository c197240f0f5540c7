"""Scores for `laplace`, the paper's kernel.

z2 is a value within ±1 plus Laplace noise. Beyond ±1 the likelihood ratio of any two such values
is constant, so the best score is constant there too. That also bounds one report's influence.
"""

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.reports.scores.base import LARGEST_SCORE, Scoring, look_up, portable_exp
from hushwave_shared.arrays import Floats
from hushwave_shared.kernels.laplace import STEPS_PER_UNIT, LaplaceMechanism


class LaplaceScoring(Scoring):
    """The score is tanh(clip(z2, -1, 1) / b), for noise of scale b.

    The category and the spread are both clip(z1, 0, 1), in steps.
    """

    category_count = STEPS_PER_UNIT + 1

    def __init__(self, mechanism: LaplaceMechanism) -> None:
        outputs = np.arange(mechanism.z2.lowest, mechanism.z2.highest + 1)
        self.step_in_noise_scales = step = 1 / (STEPS_PER_UNIT * mechanism.noise_scale)
        odds = np.array([portable_exp(2 * step * size) for size in range(STEPS_PER_UNIT + 1)])
        tanh = (odds - 1) / (odds + 1)
        sizes = np.rint(LARGEST_SCORE * tanh / tanh[-1])
        # Both tables count from the lowest step. Scores are looked up by z2, and categories by z1.
        self.score_by_step = np.sign(outputs) * sizes[np.abs(outputs).clip(max=STEPS_PER_UNIT)]
        self.category_by_step = outputs.clip(0, STEPS_PER_UNIT)
        self._coding = Coding(mechanism)
        # The low bits of a code are z2's step plus one, and 0 for no report.
        self._scores = np.concatenate([[0], self.score_by_step])

    def score(self, codes: Codes) -> Floats:
        scores: Floats = look_up(self._scores, codes & self._coding.low_mask)
        return scores

    def spread(self, codes: Codes) -> Floats:
        return self.category(codes).astype(np.float64)

    def category(self, codes: Codes) -> NDArray[np.intp]:
        return look_up(self.category_by_step, codes >> self._coding.low_bits)
