"""What the profile and the series share: from totals in bins to means, findings and reasons."""

from typing import Any

import numpy as np

from hushwave_server.estimation.answers import LEAST_REPORTS, answer_fields, conflict_findings
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.bins import TOO_FEW, BinMeans, BinTotals
from hushwave_server.reports.source import Reports

_ALL_TOO_FEW = "There are too few reports for any of the {}: send more, or select more."


def bin_means(reports: Reports, totals: BinTotals) -> BinMeans:
    """The mean of the readings in each bin. Its error is that of the reports' noise alone."""
    if totals.counts.sum() < LEAST_REPORTS:
        return BinMeans.too_few(totals.counts.size)
    category_counts = reports.marginal_sums().counts.sum(axis=0)
    has_reports = totals.counts > 0
    occupied = BinTotals._make(column[has_reports] for column in totals)
    return model_for(reports.stream).bin_means(occupied, category_counts).spread_over(has_reports)


def curve_fields(
    reports: Reports, means: BinMeans, noun: str, level: float, other_reasons: list[str]
) -> dict[str, Any]:
    """The fields of an `Answer` whose curve is `means`. `noun` is its word for bins."""
    size = means.value.size
    reasons = [
        _ALL_TOO_FEW.format(noun)
        if why == TOO_FEW and bins.all()
        else f"{np.count_nonzero(bins):,} of {size:,} {noun} {why}."
        for why, bins in means.nulls.items()
        if bins.any()
    ]
    devices = reports.device_levels()
    return answer_fields(
        reports.stream,
        devices.reports,
        devices.devices,
        level,
        reasons + other_reasons,
        means.is_known.any().item(),
        conflict_findings(reports) + means.findings,
    )
