"""The load profile: the mean reading by time of day or of week."""

from functools import cache
from typing import Any

import numpy as np

from hushwave_server.estimation.answers import LEAST_REPORTS, answer_fields
from hushwave_server.estimation.binned.local_bins import LocalBins
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.uncertainty.groups import groups_of, longest_block
from hushwave_server.estimation.uncertainty.moments import Marginals
from hushwave_server.reports.keys import GROUPS
from hushwave_server.reports.scores import scoring_for
from hushwave_server.reports.source import Reports
from hushwave_shared.arrays import distinct
from hushwave_shared.limits import STRETCH_SLOTS
from hushwave_shared.queries import ProfileOptions
from hushwave_shared.results import Profile, ProfileCurve

_DEFAULTS = ProfileOptions()


class _BinSums:
    """The sums of one scan, each with a row for every jackknife group.

    `sizes` and `totals` are each bin's count of reports and sum of scores. `counts` (of reports by
    category) and `squares` (the sum of squared scores) are over all bins together.
    """

    def __init__(self, reports: Reports, local_bins: LocalBins, block: int) -> None:
        scoring = scoring_for(reports.stream)
        self.sizes = np.zeros((GROUPS, local_bins.count), dtype=np.int64)
        self.totals, self.squares = np.zeros(self.sizes.shape), np.zeros(GROUPS)
        self.counts = np.zeros((GROUPS, scoring.category_count), dtype=np.int64)
        devices, last_index = [np.zeros(0, dtype=np.int64)], 0
        for rows in reports.scan():
            # A fleet's rows share their slots, so find the bins of each distinct stretch once.
            starts, start_of_row = np.unique(rows.first_indices, return_inverse=True)
            present = rows.codes != 0
            bins = local_bins.bins(starts[:, None] + np.arange(STRETCH_SLOTS))[start_of_row][
                present
            ]
            groups = np.broadcast_to(groups_of(rows, block), present.shape)[present]
            codes = rows.codes[present]
            scores, group_bins = scoring.score(codes), groups * local_bins.count + bins
            group_categories = groups * scoring.category_count + scoring.category(codes)
            self.sizes += np.bincount(group_bins, minlength=self.sizes.size).reshape(GROUPS, -1)
            self.totals += np.bincount(group_bins, scores, self.totals.size).reshape(GROUPS, -1)
            self.squares += np.bincount(groups, scores * scores, GROUPS)
            self.counts += np.bincount(group_categories, minlength=self.counts.size).reshape(
                GROUPS, -1
            )
            devices.append(distinct(rows.devices))
            last_index = max(last_index, int(starts[-1]))
        self.devices = distinct(np.concatenate(devices)).size
        self.last_index = last_index


def profile(reports: Reports, options: ProfileOptions = _DEFAULTS) -> Profile:
    """The mean reading in each bin of the local day or week.

    Means are in the readings' unit, with pointwise intervals at `options.level`. Bins follow the
    wall clock of the stream's timezone (UTC if it has none), from midnight, and a week starts on
    Monday. A bin with too few reports is NaN; if all are, `mean` is None and `reason` says why. A
    stream without a clock, or with slots too long for the period, raises `InvalidInput`.

        curve = profile(reports, ProfileOptions(period="day")).mean
        curve.label[36], curve.value[36]  # with half-hour slots, "18:00" and its mean
    """
    stream, level = reports.stream, options.level
    local_bins = LocalBins(stream, options.period)
    sums_for_block = cache(lambda block: _BinSums(reports, local_bins, block))
    sums = sums_for_block(longest_block(lambda block: sums_for_block(block).sizes))
    band, reasons = _means(reports, sums, level)
    curve = None
    if band is not None:
        seconds = local_bins.starts(sums.last_index)
        labels = [local_bins.label(start) for start in seconds.tolist()]
        sizes = sums.sizes.sum(axis=0)
        curve = ProfileCurve(seconds=seconds, label=labels, reports=sizes, **band)
    count = int(sums.sizes.sum())
    return Profile(
        **answer_fields(stream, count, sums.devices, level, reasons, curve is not None),
        period=options.period,
        timezone=local_bins.timezone,
        mean=curve,
    )


def _means(
    reports: Reports, sums: _BinSums, level: float
) -> tuple[dict[str, Any] | None, list[str]]:
    """The bins' means with their intervals, or None; and the reasons for whatever is null."""
    too_few = "There are too few reports for any part of the period: send more, or select more."
    if sums.sizes.sum() < LEAST_REPORTS:
        return None, [too_few]
    model = model_for(reports.stream)
    marginals = Marginals(sums.counts, sums.totals.sum(axis=1), sums.squares)
    fit = model.fit(marginals, level)
    if fit.mean is None or fit.is_hopeless:
        return None, [fit.advice or too_few]
    means = model.bin_means(marginals, sums.sizes, sums.totals)
    if means is None:
        return None, [fit.advice or too_few]
    band = means.where(np.isfinite(means.standard_error)).band(level)
    if np.isnan(band["value"]).all():
        return None, [too_few]
    null_bins = np.isnan(band["high"] - band["low"]).sum()
    return band, [
        f"{null_bins} of {means.value.size} bins have too few reports."
    ] if null_bins else []
