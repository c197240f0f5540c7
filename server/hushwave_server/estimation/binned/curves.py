"""What the profile and the series share: from totals in bins to means, findings and reasons."""

from typing import Any

import numpy as np

from hushwave_server.estimation.answers import LEAST_REPORTS, answer_fields, conflict_findings
from hushwave_server.estimation.binned.narrowing import selected_counts
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.bins import TOO_FEW, BinMeans, BinTotals, Mask
from hushwave_server.reports.source import Reports
from hushwave_shared.results import Interval

_ALL_TOO_FEW = "There are too few reports for any of the {}: send more, or select more."


def bin_means(reports: Reports, totals: BinTotals) -> BinMeans:
    """The mean of the readings in each bin. Its error is that of the reports' noise alone."""
    if totals.counts.sum() < LEAST_REPORTS:
        return BinMeans.too_few(totals.counts.size)
    category_counts = reports.marginal_sums().counts.sum(axis=0)
    has_reports = totals.counts > 0
    occupied = BinTotals._make(column[has_reports] for column in totals)
    return model_for(reports.stream).bin_means(occupied, category_counts).spread_over(has_reports)


def overall_mean(reports: Reports, totals: BinTotals, means: BinMeans) -> BinMeans:
    """The mean of the readings of all the bins, as a single bin."""
    if reports.stream.slots_per_report > 1:
        # Which bins a sketch's readings fall in is chance too, and a single bin allows for that.
        return bin_means(reports, BinTotals._make(each.sum(keepdims=True) for each in totals))
    return means.pooled(totals.counts) if totals.counts.any() else BinMeans.too_few(1)


def as_interval(single_bin: BinMeans, level: float) -> Interval | None:
    if not single_bin.is_known.all():
        return None
    return Interval(**{name: each.item() for name, each in single_bin.band(level).items()})


def null_reasons(means: BinMeans, noun: str, is_asked: Mask | bool = True) -> list[str]:
    """Why those that were asked for are null. `noun` is the word for bins."""
    size = np.count_nonzero(np.broadcast_to(is_asked, means.value.shape))
    counts = {why: np.count_nonzero(bins & is_asked) for why, bins in means.nulls.items()}
    return [
        _ALL_TOO_FEW.format(noun)
        if why == TOO_FEW and count == size
        else f"{count:,} of {size:,} {noun} {why}."
        for why, count in counts.items()
        if count
    ]


def curve_fields(
    reports: Reports, means: BinMeans, level: float, reasons: list[str]
) -> dict[str, Any]:
    """The fields of an `Answer` whose curve is `means`."""
    return answer_fields(
        reports.stream,
        *selected_counts(reports),
        level,
        reasons,
        means.is_known.any().item(),
        conflict_findings(reports) + means.findings,
    )
