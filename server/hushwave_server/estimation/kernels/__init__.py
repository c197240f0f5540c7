"""How each kernel's reports are scored and inverted."""

import numpy as np
from numpy.typing import NDArray

from hushwave_server.estimation.codes import Codes, Coding
from hushwave_server.estimation.sums import Scoring
from hushwave_shared import Stream


class _LinearScoring:
    def __init__(self, stream: Stream) -> None:
        mechanism = stream.mechanism
        self._coding = Coding(mechanism)
        self.cell_count = 33
        z2 = np.arange(2**16) % 2**self._coding.half_bits + mechanism.z2.lowest - 1
        self._cells = z2.clip(-16, 16) + 16
        self._scores = z2.clip(-16, 16) * 60.0 - 30
        self._scores[0] = 0

    def score(self, codes: Codes) -> NDArray[np.float64]:
        return self._scores.take(codes.astype(np.uint16, copy=False))

    def cell(self, codes: Codes) -> NDArray[np.intp]:
        return self._cells.take(codes.astype(np.uint16, copy=False))


def scoring_for(stream: Stream) -> Scoring:
    return _LinearScoring(stream)
