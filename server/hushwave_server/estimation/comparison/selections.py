"""The comparison of two selections: their means, profiles and autocorrelations."""

import math
from typing import Any

import numpy as np

from hushwave_server.estimation.answers import answer_fields, conflict_findings
from hushwave_server.estimation.binned.curves import as_interval
from hushwave_server.estimation.binned.local_bins import LocalBins, fits_period
from hushwave_server.estimation.binned.narrowing import narrowed, selected_counts
from hushwave_server.estimation.binned.profile import ProfileMeans
from hushwave_server.estimation.comparison import differences
from hushwave_server.estimation.dependence.methods import statistics_of
from hushwave_server.estimation.dependence.statistics import (
    Statistics,
    checked_lag,
    null_lag_reasons,
)
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_server.reports.source import Reports
from hushwave_shared.part_of_week import WHOLE_WEEK, PartOfWeek
from hushwave_shared.queries import CompareOptions
from hushwave_shared.results import Band, Compared, Comparison, Finding, LagBand

_DEFAULTS = CompareOptions()
# These explain the intervals of an estimate's mean, which a comparison does not use.
_OMITTED_FINDINGS = ("slow-dependence", "short-history")


class _Side:
    """All that is estimated from one of the selections."""

    def __init__(
        self, reports: Reports, part: PartOfWeek, bins: LocalBins | None, prefix: str
    ) -> None:
        self.reports = narrowed(reports, part, prefix)
        self.count, self.devices = selected_counts(self.reports)
        self.means = ProfileMeans(self.reports, bins, part)
        self.findings = list(self.means.shown.findings)
        self.reasons = list(self.means.reasons)
        if self.means.shown.is_known.any() and not self.means.overall.is_known.any():
            self.reasons.append("The mean of all the bins is unknown, since that of some is.")

    def statistics(self, level: float) -> Statistics:
        statistics = statistics_of(self.reports, "efficient", level)
        known = {*_OMITTED_FINDINGS, *(each.code for each in self.findings)}
        self.findings += [each for each in statistics.findings if each.code not in known]
        if statistics.correlation is None:
            self.reasons += statistics.reasons
        return statistics

    def summary(self, level: float, has_profile: bool) -> Compared:
        profile = Band(**self.means.shown.band(level)) if has_profile else None
        return Compared(mean=as_interval(self.means.overall, level), profile=profile)


def compare(reports: Reports, other: Reports, options: CompareOptions = _DEFAULTS) -> Comparison:
    """The first selection less the other. They must be of one stream, and share no report.

    The mean, the profile and `p_value` are about the readings reported, so they allow for the
    privacy noise alone. The p-value is for equal profiles, or for equal means if no bin is known in
    both. The autocorrelation is None where `days` or `hours` cut the readings into pieces.

        answer = compare(reports, reports, CompareOptions(days="mon-fri", other_days="sat,sun"))
        answer.mean.value, answer.p_value  # weekdays less weekends
    """
    stream, level = reports.stream, options.level
    max_lag = checked_lag(stream, options.max_lag, "max_lag")
    is_binned = fits_period(stream, options.period) or "period" in options.model_fields_set
    bins = LocalBins(stream, options.period) if is_binned else None
    parts = options.part_of_week, options.other_part_of_week
    first, second = _Side(reports, parts[0], bins, ""), _Side(other, parts[1], bins, "other_")

    reasons: list[str] = []
    autocorrelation = chance = None
    if parts == (WHOLE_WEEK, WHOLE_WEEK) and first.count and second.count:
        statistics = first.statistics(level), second.statistics(level)
        autocorrelation, reasons = _autocorrelation(*statistics, max_lag, level)
        chance = _chance_margin(reports, other, statistics, level)

    by_bin = differences.of_means(first.means.shown, second.means.shown)
    has_profile = bins is not None and bool(by_bin.is_known.any())
    if has_profile:
        p_value = differences.p_value(first.means.shown, second.means.shown)
    else:
        p_value = differences.p_value(first.means.overall, second.means.overall)
    if bins is not None and not has_profile and p_value is not None:
        reasons.append("No bin of the profile is known in both, so only the means are tested.")
    findings = conflict_findings(reports) + _merged_findings(first.findings, second.findings)
    if p_value is not None:
        findings.append(_meaning(chance))
    return Comparison(
        **_common_fields(first, second, reasons, findings, p_value is not None, level),
        period=None if bins is None else options.period,
        timezone=None if bins is None else bins.timezone,
        mean=as_interval(differences.of_means(first.means.overall, second.means.overall), level),
        profile=first.means.curve(by_bin, level) if has_profile else None,
        autocorrelation=autocorrelation,
        tested=None if p_value is None else "profile" if has_profile else "mean",
        p_value=p_value,
        rejected=None if p_value is None else p_value < 1 - level,
        first=first.summary(level, has_profile),
        other=second.summary(level, has_profile),
    )


def _common_fields(
    first: _Side,
    other: _Side,
    reasons: list[str],
    findings: list[Finding],
    has_estimate: bool,
    level: float,
) -> dict[str, Any]:
    for name, side in (("first", first), ("other", other)):
        if not side.count:
            reasons = [f"The {name} selection has no reports: select others."]
            break
        if side.reasons:
            reasons.append(_about(name, " ".join(side.reasons)))
    stream, count = first.reports.stream, first.count + other.count
    return answer_fields(stream, count, 0, level, reasons, has_estimate, findings) | {
        "reports": first.count,
        "devices": first.devices,
        "other_reports": other.count,
        "other_devices": other.devices,
    }


def _about(name: str, message: str) -> str:
    return f"In the {name} selection: {message}"


def _merged_findings(first: list[Finding], other: list[Finding]) -> list[Finding]:
    """Once if both selections have it word for word, and otherwise with its selection named."""
    return [each for each in first if each in other] + [
        Finding(code=each.code, message=_about(name, each.message))
        for name, own, others in (("first", first, other), ("other", other, first))
        for each in own
        if each not in others
    ]


def _autocorrelation(
    first: Statistics, other: Statistics, max_lag: int, level: float
) -> tuple[LagBand | None, list[str]]:
    if first.correlation is None or other.correlation is None:
        return None, []
    difference = differences.of_correlations(first.correlation, other.correlation)[: max_lag + 1]
    band = LagBand(lag=np.arange(max_lag + 1), **difference.band(level))
    return band, null_lag_reasons(difference)


def _chance_margin(
    reports: Reports, other: Reports, statistics: tuple[Statistics, Statistics], level: float
) -> float | None:
    """How far apart the means of random groups of so many devices lie, if these share no device."""
    variance = 0.0
    for each in statistics:
        if each.between_devices is None or each.variance is None:
            return None
        variance += each.between_devices.value * each.variance.value / each.devices
    if not variance > 0 or np.isin(reports.device_totals()[0], other.device_totals()[0]).any():
        return None
    return float(critical_value(min(each.devices for each in statistics) - 1, level)) * math.sqrt(
        variance
    )


def _meaning(chance_margin: float | None) -> Finding:
    message = (
        "The mean, the profile and the p-value compare these very readings, and allow for the "
        "privacy noise alone. They do not say why the readings differ: the weather, or which "
        "devices were picked, may be the cause."
    )
    if chance_margin is not None:
        message += (
            " Two groups of this many devices, picked at random, would differ in their means by up "
            f"to about {chance_margin:.2g}."
        )
    return Finding(code="these-readings", message=message)
