"""What each kernel's reports count for in the sums. One module for each kernel."""

from functools import lru_cache

from hushwave_server.reports.scores.base import Scoring
from hushwave_server.reports.scores.laplace import LaplaceScoring
from hushwave_server.reports.scores.quantile import QuantileScoring
from hushwave_server.reports.scores.range import RangeScoring
from hushwave_shared import Stream
from hushwave_shared.kernels import Kernel

__all__ = ["Scoring", "scoring_for"]


def scoring_for(stream: Stream) -> Scoring:
    return _scoring(stream.kernel, stream.alpha)


@lru_cache(maxsize=128)
def _scoring(kernel: Kernel, alpha: float) -> Scoring:
    match kernel.name:
        case "laplace":
            return LaplaceScoring(kernel.mechanism(alpha))
        case "quantile":
            return QuantileScoring(kernel.mechanism(alpha))
        case "range":
            return RangeScoring(kernel.mechanism(alpha), alpha)
        case "sketch":  # of its answers that are readings or spreads
            return RangeScoring(kernel.mechanism(alpha).reading, alpha)
