"""The load profile: the mean reading by time of day or of week."""

from collections.abc import Iterable

import numpy as np

from hushwave_server.estimation.binned.curves import (
    as_interval,
    bin_means,
    curve_fields,
    null_reasons,
    overall_mean,
)
from hushwave_server.estimation.binned.extremes import extreme
from hushwave_server.estimation.binned.few_devices import FewDevices
from hushwave_server.estimation.binned.local_bins import LocalBins
from hushwave_server.estimation.binned.narrowing import minutes_of_week, narrowed
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.bins import TOO_FEW, BinMeans, BinTotals
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import SlotTotals
from hushwave_shared.part_of_week import PartOfWeek
from hushwave_shared.queries import ProfileOptions
from hushwave_shared.results import Profile, ProfileCurve

_DEFAULTS = ProfileOptions()


def profile(reports: Reports, options: ProfileOptions = _DEFAULTS) -> Profile:
    """The mean reading in each bin of the local day or week, and its peak and trough.

    Means are of these readings on these days, in their unit, so their pointwise intervals at
    `options.level` hold the privacy noise alone. They are not cut at the ends of a range, so that
    they add up without bias. Bins follow the wall clock of the stream's timezone (UTC if it has
    none), from midnight, and a week starts on Monday. A bin that cannot be told is NaN; if all are,
    `mean` is None. `reason` says why, except of bins that `days` or `hours` leave out. A stream
    without a clock, or with slots too long for the period, raises `InvalidInput`.

        curve = profile(reports, ProfileOptions(period="day")).mean
        curve.label[36], curve.value[36]  # with half-hour slots, "18:00" and its mean
    """
    level, part = options.level, options.part_of_week
    local_bins, reports = LocalBins(reports.stream, options.period), narrowed(reports, part)
    means = ProfileMeans(reports, local_bins, part)
    curve = peak = trough = None
    if means.shown.is_known.any():
        curve = means.curve(means.shown, level)
        # A bin too noisy to show may still be the highest, so the extremes are of all with reports.
        peak, trough = (extreme(means.measured, sign, level, means.counts > 0) for sign in (1, -1))
    return Profile(
        **curve_fields(reports, means.shown, level, means.reasons),
        period=options.period,
        timezone=local_bins.timezone,
        mean=curve,
        overall=as_interval(means.overall, level),
        peak=peak,
        trough=trough,
    )


class ProfileMeans:
    """The means in `local_bins`, or else in a single bin, of reports already narrowed to `part`."""

    def __init__(self, reports: Reports, local_bins: LocalBins | None, part: PartOfWeek) -> None:
        self._local_bins = local_bins
        few_devices = FewDevices(reports, local_bins.bins if local_bins else np.zeros_like)
        totals, self._last_index = _totals_in_bins(few_devices.totals_by_slot(), local_bins)
        (bins,) = totals.counts.nonzero()
        withheld, few_reasons = few_devices.withheld(bins, totals.counts[bins], "bins")
        for column in totals:
            column[withheld] = 0
        self.counts, self.measured = totals.counts, bin_means(reports, totals)
        self.overall = overall_mean(reports, totals, self.measured)
        is_too_noisy = self.measured.error > model_for(reports.stream).most_useful_error
        self.shown = self.measured.without(is_too_noisy, TOO_FEW)
        is_asked = local_bins.any_of(minutes_of_week(part)) if local_bins else True
        self.reasons = null_reasons(self.shown, "bins", is_asked) + few_reasons

    def curve(self, means: BinMeans, level: float) -> ProfileCurve:
        """`means`, with the times and the counts of these bins."""
        assert self._local_bins is not None
        seconds = self._local_bins.starts(self._last_index)
        labels = [self._local_bins.label(start) for start in seconds.tolist()]
        return ProfileCurve(seconds=seconds, label=labels, reports=self.counts, **means.band(level))


def _totals_in_bins(
    chunks: Iterable[SlotTotals], local_bins: LocalBins | None
) -> tuple[BinTotals, int]:
    """Each bin's totals, and the last slot that has a report."""
    count = local_bins.count if local_bins else 1
    table, last_index = np.zeros((3, count)), 0
    for chunk in chunks:
        if chunk.indices.size:
            indices, counts, terms = local_bins.condensed(chunk) if local_bins else chunk
            bins = local_bins.bins(indices) if local_bins else np.zeros_like(indices)
            table += [np.bincount(bins, column, count) for column in (counts, *terms)]
            last_index = max(int(chunk.indices[-1]), last_index)
    return BinTotals(table[0].astype(np.int64), table[1], table[2]), last_index
