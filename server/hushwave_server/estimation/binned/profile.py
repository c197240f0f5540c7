"""The load profile: the mean reading by time of day or of week."""

from functools import cache
from typing import Any

import numpy as np

from hushwave_server.estimation.binned.local_bins import Daytime
from hushwave_server.estimation.dependence.efficient import LEAST_REPORTS
from hushwave_server.estimation.dependence.statistics import answer_fields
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


class _Tally:
    """One scan. By group: each bin's reports and Σs, and over all bins the cell counts and Σs²."""

    def __init__(self, reports: Reports, daytime: Daytime, block: int) -> None:
        scoring = scoring_for(reports.stream)
        self.sizes = np.zeros((GROUPS, daytime.count), dtype=np.int64)
        self.totals, self.squares = np.zeros(self.sizes.shape), np.zeros(GROUPS)
        self.counts = np.zeros((GROUPS, scoring.category_count), dtype=np.int64)
        devices, last_index = [np.zeros(0, dtype=np.int64)], 0
        for sheet in reports.scan():
            starts, rows = np.unique(sheet.first_indices, return_inverse=True)
            present = sheet.codes != 0
            bins = daytime.bins(starts[:, None] + np.arange(STRETCH_SLOTS))[rows][present]
            groups = np.broadcast_to(groups_of(sheet, block), present.shape)[present]
            codes = sheet.codes[present]
            scores, places = scoring.score(codes), groups * daytime.count + bins
            cells = groups * scoring.category_count + scoring.category(codes)
            self.sizes += np.bincount(places, minlength=self.sizes.size).reshape(GROUPS, -1)
            self.totals += np.bincount(places, scores, self.totals.size).reshape(GROUPS, -1)
            self.squares += np.bincount(groups, scores * scores, GROUPS)
            self.counts += np.bincount(cells, minlength=self.counts.size).reshape(GROUPS, -1)
            devices.append(distinct(sheet.devices))
            last_index = max(last_index, int(starts[-1]))
        self.devices, self.last_index = distinct(np.concatenate(devices)).size, last_index


def profile(reports: Reports, options: ProfileOptions = _DEFAULTS) -> Profile:
    """The mean reading in each part of the local day or week, on a timed stream."""
    stream, level = reports.stream, options.level
    daytime = Daytime(stream, options.period)
    tally_at = cache(lambda block: _Tally(reports, daytime, block))
    tally = tally_at(longest_block(lambda block: tally_at(block).sizes))
    band, reasons = _means(reports, tally, level)
    curve = None
    if band is not None:
        seconds = daytime.starts(tally.last_index)
        labels = [daytime.label(start) for start in seconds.tolist()]
        sizes = tally.sizes.sum(axis=0)
        curve = ProfileCurve(seconds=seconds, label=labels, reports=sizes, **band)
    count = int(tally.sizes.sum())
    return Profile(
        **answer_fields(stream, count, tally.devices, level, reasons, curve is not None),
        period=options.period,
        timezone=daytime.timezone,
        mean=curve,
    )


def _means(
    reports: Reports, tally: _Tally, level: float
) -> tuple[dict[str, Any] | None, list[str]]:
    """The band, and the reasons for what it lacks."""
    too_few = "There are too few reports for any part of the period: send more, or select more."
    if tally.sizes.sum() < LEAST_REPORTS:
        return None, [too_few]
    model = model_for(reports.stream)
    marginals = Marginals(tally.counts, tally.totals.sum(axis=1), tally.squares)
    fit = model.fit(marginals, level)
    if fit.mean is None or fit.is_hopeless:
        return None, [fit.advice or too_few]
    means = model.bin_means(marginals, tally.sizes, tally.totals)
    if means is None:
        return None, [fit.advice or too_few]
    band = means.where(np.isfinite(means.standard_error)).band(level)
    if np.isnan(band["value"]).all():
        return None, [too_few]
    unknown = np.isnan(band["high"] - band["low"]).sum()
    return band, [f"{unknown} of {means.value.size} bins have too few reports."] if unknown else []
