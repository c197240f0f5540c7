"""Which sums each kernel's answers need. Storage keeps them, so that an answer needs no scan.

One module for each kind of summary. To add one, subclass `Summary` and choose it in `summary_for`:
storage then folds, erases and verifies it with no change.
"""

from typing import cast

from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.summaries.base import Summary
from hushwave_server.reports.summaries.lags import LagSummary
from hushwave_server.reports.summaries.sketch import SketchSummary
from hushwave_shared import Stream
from hushwave_shared.kernels.sketch import SketchMechanism

__all__ = ["Summary", "summary_for"]


def summary_for(stream: Stream) -> Summary:
    match stream.kernel.name:
        case "laplace" | "quantile" | "range":
            return LagSummary(scoring_for(stream), stream.max_lag)
        case "sketch":
            return SketchSummary(cast(SketchMechanism, stream.mechanism), scoring_for(stream))
