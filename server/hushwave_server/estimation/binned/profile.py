"""The load profile: the mean reading by time of day or of week."""

from collections.abc import Iterable

import numpy as np

from hushwave_server.estimation.binned.curves import bin_means, curve_fields
from hushwave_server.estimation.binned.extremes import extreme
from hushwave_server.estimation.binned.few_devices import FewDevices
from hushwave_server.estimation.binned.local_bins import LocalBins
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.bins import TOO_FEW, BinTotals
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import SlotTotals
from hushwave_shared.queries import ProfileOptions
from hushwave_shared.results import Profile, ProfileCurve

_DEFAULTS = ProfileOptions()


def profile(reports: Reports, options: ProfileOptions = _DEFAULTS) -> Profile:
    """The mean reading in each bin of the local day or week, and its peak and trough.

    Means are of these readings on these days, in their unit, so their pointwise intervals at
    `options.level` hold the privacy noise alone. They are not cut at the ends of a range, so that
    they add up without bias. Bins follow the wall clock of the stream's timezone (UTC if it has
    none), from midnight, and a week starts on Monday. A bin that cannot be told is NaN; if all are,
    `mean` is None. `reason` says why. A stream without a clock, or with slots too long for the
    period, raises `InvalidInput`.

        curve = profile(reports, ProfileOptions(period="day")).mean
        curve.label[36], curve.value[36]  # with half-hour slots, "18:00" and its mean
    """
    level, local_bins = options.level, LocalBins(reports.stream, options.period)
    few_devices = FewDevices(reports, local_bins.bins)
    totals, last_index = totals_in_bins(few_devices.totals_by_slot(), local_bins)
    withheld, reasons = few_devices.withheld("bins")
    for column in totals:
        column[withheld] = 0
    means = bin_means(reports, totals)
    # A bin too noisy to show may still be the highest, so the extremes are of all with reports.
    peak, trough = (extreme(means, sign, level, totals.counts > 0) for sign in (1, -1))
    means = means.without(means.error > model_for(reports.stream).most_useful_error, TOO_FEW)
    curve = None
    if means.is_known.any():
        seconds = local_bins.starts(last_index)
        labels = [local_bins.label(start) for start in seconds.tolist()]
        curve = ProfileCurve(
            seconds=seconds, label=labels, reports=totals.counts, **means.band(level)
        )
    return Profile(
        **curve_fields(reports, means, "bins", level, reasons),
        period=options.period,
        timezone=local_bins.timezone,
        mean=curve,
        peak=peak if curve else None,
        trough=trough if curve else None,
    )


def totals_in_bins(chunks: Iterable[SlotTotals], local_bins: LocalBins) -> tuple[BinTotals, int]:
    """Each bin's totals, and the last slot that has a report."""
    table, last_index = np.zeros((3, local_bins.count)), 0
    for indices, counts, terms in chunks:
        bins = local_bins.bins(indices)
        table += [np.bincount(bins, column, local_bins.count) for column in (counts, *terms)]
        last_index = int(indices.max(initial=last_index))
    return BinTotals(table[0].astype(np.int64), table[1], table[2]), last_index
