"""Which reports the jackknife leaves out together.

Groups are *spans*: runs of neighbouring pieces of time, each with about as many reports. A
signal that all devices share then differs between groups, as chance should, and the devices' own
levels do not. Only a fleet whose history is too short to cut is grouped by device.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_server.estimation.uncertainty.cut_cycles import CutCycles
from hushwave_server.estimation.uncertainty.jackknife import (
    USUAL_LEVEL,
    Drift,
    Jackknife,
    Quantity,
    critical_value,
)
from hushwave_server.estimation.uncertainty.moments import (
    GroupSums,
    Marginals,
    level_covariance,
    mean_scores,
    weighted_median,
    whole_covariances,
)
from hushwave_server.estimation.uncertainty.slow_dependence import slow_margin
from hushwave_server.reports.pair_sums import Strip, strips_by_device, strips_by_time
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import Sums
from hushwave_shared import Stream
from hushwave_shared.arrays import Floats, Integers, distinct
from hushwave_shared.durations import DAY

# More spans give steadier errors, but shorter ones miss more dependence. Between these bounds,
# a span lasts this many half-lives of the autocorrelation.
_FEWEST_SPANS, _MOST_SPANS = 8, 16
_HALF_LIVES_IN_A_SPAN = 20
# A history under _SHORT_HISTORY slots is too short to cut into spans. One under _LONG_HISTORY must
# also last _FEWEST_DAYS, or the daily cycle could not be told from a trend.
_SHORT_HISTORY, _LONG_HISTORY = 128, 512
_FEWEST_DAYS = 3
# Errors are scaled up for the variance that the groups do not show. Taking them to show at least
# this share of it bounds that scaling.
_LEAST_SHARE_KEPT = 0.3


class Grouping:
    """The sums of some reports, in the groups of a jackknife. There must be at least one report.

    Sums first come by *part*, which is a piece of time or a hash group of devices. `merge` turns
    any sum by part into a sum by group.
    """

    def __init__(self, reports: Reports) -> None:
        self.reports, levels = reports, reports.device_levels()
        self.parts = pieces = reports.sums_by_time()
        self.history = _history(pieces)  # in slots
        # The covariance by lag that is not due to the devices' levels.
        covariances = whole_covariances(pieces) - level_covariance(levels)
        half_life = _half_life(covariances)
        self._first_parts = _spans(pieces.pairs[:, 0], self.history, half_life)
        by_device = self._better_by_device(levels.devices)
        self.is_by_time = by_device is None
        self._cycles: CutCycles | None = None
        if by_device is not None:
            self.parts, self._first_parts = by_device, np.flatnonzero(by_device.pairs[:, 0])
            share_kept = 1.0
        elif cycles := CutCycles.find(reports.stream, pieces, self.history, covariances):
            self._cycles, share_kept = cycles, cycles.share_kept(self._first_parts)
        else:
            share_kept = _share_within_spans(half_life * self._first_parts.size / self.history)

        parts = self.parts
        self.sums = GroupSums(
            pairs=np.add.reduceat(parts.pairs, self._first_parts),
            products=self.merge(parts.products),
            score_sums=self.merge(parts.score_sums),
            counts=self.merge(parts.counts, by_lag=False),
        )
        share_kept = max(share_kept, _LEAST_SHARE_KEPT)
        self.jackknife = Jackknife(self.sums.pairs, share_kept)  # for statistics by lag
        sizes = self.sums.pairs[:, 0]
        mean = Jackknife(sizes, share_kept).quantity(mean_scores(self.sums))
        # The factor by which slow dependence widens the mean's interval.
        self.widening = self._widening(mean, covariances) if self.is_by_time else 1
        drift = Drift(mean.errors, self.widening) if self.widening > 1 else None
        self.marginals = Marginals(self.sums, Jackknife(sizes, share_kept, drift), levels)

    def strips(self) -> Iterator[Strip]:
        """Scan the reports. A strip's `group` is its part."""
        scan, max_lag = self.reports.scan(), self.parts.max_lag
        if self.is_by_time:
            return strips_by_time(scan, max_lag, self.parts.starts)
        return strips_by_device(scan, max_lag)

    def merge(self, by_part: NDArray[Any], by_lag: bool = True) -> Floats:
        """A row for each group. Columns are sums over each lag's pairs, or else over reports."""
        if self._cycles:
            pairs = self.parts.pairs
            by_part = self._cycles.evened(by_part, pairs if by_lag else pairs[:, :1])
        return np.asarray(np.add.reduceat(by_part, self._first_parts), dtype=np.float64)

    def _better_by_device(self, devices: int) -> Sums | None:
        """The sums by device, if the history is too short to cut and there are devices enough."""
        if devices < 2 or self.history >= _shortest_history(self.reports.stream):
            return None
        by_time = Jackknife(np.add.reduceat(self.parts.pairs[:, 0], self._first_parts))
        enough = min(float(np.nan_to_num(by_time.degrees_of_freedom)), _FEWEST_SPANS - 1)
        if devices <= enough:
            return None
        by_device = self.reports.sums_by_device()
        return by_device if Jackknife(by_device.pairs[:, 0]).degrees_of_freedom >= enough else None

    def _widening(self, mean: Quantity, covariances: Floats) -> float:
        if not mean.standard_error > 0:
            return 1
        totals = self.parts.score_sums[:, 0] / 2
        if self._cycles:
            totals = self._cycles.taken_from(totals)
        margin = slow_margin(totals, self.parts.pairs[:, 0], covariances, self.history)
        usual = critical_value(mean.degrees_of_freedom, USUAL_LEVEL) * mean.standard_error
        return max(float(margin / usual), 1)


def _history(pieces: Sums) -> float:
    """How many slots the reports would fill at their usual density. Stray clocks do not count."""
    sizes = pieces.pairs[:, 0]
    slots_per_report = (pieces.stops - pieces.starts) / sizes
    return float(weighted_median(slots_per_report, sizes) * sizes.sum())


def _shortest_history(stream: Stream) -> float:
    days = _FEWEST_DAYS * DAY / stream.interval_seconds if stream.interval_seconds else 0
    return min(max(days, _SHORT_HISTORY), _LONG_HISTORY)


def _half_life(covariances: Floats) -> int:
    """For how many lags the covariance stays above half of that at the first. At least 1."""
    lagged = np.abs(covariances[1:][np.isfinite(covariances[1:])])
    return max(int(np.logical_and.accumulate(lagged > lagged[:1] / 2).sum()), 1)


def _share_within_spans(half_life: float) -> float:
    """The share of a covariance's error variance that is not due to spans depending on each other.

    This is for AR(1) readings with a half-life of so many spans. Their products have half of it.
    """
    decay_time = half_life / 2 / np.log(2)
    return float(1 + decay_time * np.expm1(-1 / decay_time))


def _spans(sizes: Integers, history: float, half_life: int) -> Integers:
    """The first piece of each span."""
    count = int(np.clip(history / half_life / _HALF_LIVES_IN_A_SPAN, _FEWEST_SPANS, _MOST_SPANS))
    # A piece goes to the span in which its middle report lies.
    spans = (2 * np.cumsum(sizes) - sizes) * count // (2 * sizes.sum())
    return np.searchsorted(spans, distinct(spans))
