"""Which reports the jackknife leaves out together.

Groups are *segments*: runs of neighbouring pieces of time, each with about as many reports. A
signal that all devices share then differs between groups, as chance should, and the devices' own
levels do not. Only a fleet whose history is too short to cut is grouped by device.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_server.estimation.uncertainty.cut_cycles import CutCycles
from hushwave_server.estimation.uncertainty.jackknife import Jackknife, ratio
from hushwave_server.estimation.uncertainty.moments import (
    GroupSums,
    Marginals,
    level_covariance,
    whole_covariances,
)
from hushwave_server.estimation.uncertainty.slow_dependence import slow_standard_error
from hushwave_server.reports.pair_sums import Strip, strips_by_device, strips_by_time
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import Sums
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats, Integers, distinct
from hushwave_shared.durations import DAY

# More segments give steadier errors, but shorter ones miss more dependence. Between these bounds,
# a segment lasts this many half-lives of the autocorrelation.
_FEWEST_SEGMENTS, _MOST_SEGMENTS = 8, 16
_HALF_LIVES_IN_A_SEGMENT = 20
# A history is too short to cut if it has fewer slots than the first of these. Up to the second, it
# is also too short without a few days, as the daily cycle could not be told from a trend.
_SHORT_HISTORY, _LONG_HISTORY = 128, 512
_FEWEST_DAYS = 3


class Grouping:
    """The sums of some reports, in the groups of a jackknife. There must be at least one report.

    Sums first come by *part*, which is a piece of time or a hash group of devices. `merge` turns
    any sum by part into a sum by group.
    """

    def __init__(self, reports: Reports) -> None:
        self.reports, self.levels = reports, reports.device_levels()
        self.parts = pieces = reports.sums_by_time()
        self.history = _history(pieces)  # in slots
        # The covariance by lag that is not due to the devices' levels.
        covariances = whole_covariances(pieces) - level_covariance(self.levels)
        self._first_parts = _segments(pieces.pairs[:, 0], self.history, covariances)
        by_device = self._better_by_device()
        self.is_by_time = by_device is None
        self._cycles: CutCycles | None = None
        if by_device is None:
            self._cycles = CutCycles.find(reports.stream, pieces, self.history, covariances)
        else:
            self.parts, self._first_parts = by_device, np.flatnonzero(by_device.pairs[:, 0])

        parts = self.parts
        self.sums = GroupSums(
            pairs=np.add.reduceat(parts.pairs, self._first_parts),
            products=self.merge(parts.products),
            score_sums=self.merge(parts.score_sums),
            counts=self.merge(parts.counts, by_lag=False),
        )
        self._share_kept = self._cycles.share_kept(self._first_parts) if self._cycles else 1.0
        self._drift_weights: Floats | None = None
        self.widening = 1.0  # the factor by which slow dependence widens the mean's interval
        if self.is_by_time:
            self._allow_for_slow_dependence(covariances)

    def jackknife(self, sizes: NDArray[Any]) -> Jackknife:
        """For statistics of `sizes` reports or pairs in each group."""
        return Jackknife(sizes, self._share_kept, self._drift_weights)

    def marginals(self) -> Marginals:
        sums = self.sums
        return Marginals(
            sums.counts,
            sums.score_sums[:, 0] / 2,
            sums.products[:, 0],
            self.jackknife(sums.pairs[:, 0]),
            self.levels,
        )

    def strips(self) -> Iterator[Strip]:
        """Scan the reports. A strip's `group` is its part."""
        scan, max_lag = self.reports.scan(), self.parts.max_lag
        if self.is_by_time:
            return strips_by_time(scan, max_lag, self.parts.starts)
        return strips_by_device(scan, max_lag)

    def merge(self, by_part: NDArray[Any], by_lag: bool = True) -> Floats:
        """A row for each group. Columns are sums over each lag's pairs, or else over reports."""
        merged = np.add.reduceat(self._evened(by_part, by_lag), self._first_parts)
        return np.asarray(merged, dtype=np.float64)

    def _evened(self, by_part: NDArray[Any], by_lag: bool) -> NDArray[Any]:
        if self._cycles is None:
            return by_part
        return self._cycles.evened(by_part, self.parts.pairs if by_lag else self.parts.pairs[:, :1])

    def _better_by_device(self) -> Sums | None:
        """The sums by device, if the history is too short to cut and there are devices enough."""
        if self.levels.devices < 2 or self.history >= _shortest_history(self.reports.stream):
            return None
        by_time = Jackknife(np.add.reduceat(self.parts.pairs[:, 0], self._first_parts))
        enough = min(float(np.nan_to_num(by_time.degrees_of_freedom)), _FEWEST_SEGMENTS - 1)
        if self.levels.devices <= enough:
            return None
        by_device = self.reports.sums_by_device()
        return by_device if Jackknife(by_device.pairs[:, 0]).degrees_of_freedom >= enough else None

    def _allow_for_slow_dependence(self, covariances: Floats) -> None:
        """Widen each statistic's interval as far as its errors follow those of the mean."""
        errors = self.marginals().mean_errors
        standard_error = float(np.linalg.norm(errors))
        if not standard_error > 0:
            return
        totals = self._evened(self.parts.score_sums[:, :1] / 2, by_lag=False)[:, 0]
        degrees_of_freedom = float(self.jackknife(self.sums.pairs[:, 0]).degrees_of_freedom)
        wanted = slow_standard_error(
            totals, self.parts.pairs[:, 0], covariances, self.history, degrees_of_freedom
        )
        if wanted > standard_error:
            self.widening = wanted / standard_error
            self._drift_weights = np.sqrt(self.widening**2 - 1) * errors / standard_error


def _history(pieces: Sums) -> float:
    """How many slots the reports would fill at their usual density. Stray clocks do not count."""
    sizes = pieces.pairs[:, 0]
    slots_per_report = (pieces.stops - pieces.starts) / sizes
    median = np.quantile(slots_per_report, 0.5, weights=sizes, method="inverted_cdf")
    return float(median * sizes.sum())


def _shortest_history(stream: Stream) -> float:
    days = _FEWEST_DAYS * DAY / stream.interval_seconds if stream.interval_seconds else 0
    return min(max(days, _SHORT_HISTORY), _LONG_HISTORY)


def _segments(sizes: Integers, history: float, covariances: Floats) -> Integers:
    """The first piece of each segment."""
    lagged = np.abs(covariances[1:][np.isfinite(covariances[1:])])
    half_life = np.logical_and.accumulate(lagged > lagged[:1] / 2).sum()
    wanted = np.nan_to_num(ratio(history, _HALF_LIVES_IN_A_SEGMENT * half_life), nan=np.inf)
    count = int(np.clip(wanted, _FEWEST_SEGMENTS, _MOST_SEGMENTS))
    # A piece goes to the segment in which its middle report lies.
    segments = (2 * np.cumsum(sizes) - sizes) * count // (2 * sizes.sum())
    return np.searchsorted(segments, distinct(segments))
