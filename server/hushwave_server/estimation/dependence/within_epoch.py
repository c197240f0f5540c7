"""The method of the `sketch` kernel. docs/sketch.md defines what it estimates.

Given the readings, every report's question and noise are independent of the others'. So the
jackknife leaves out random groups of reports, and its intervals are for the epochs reported.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from hushwave_server.estimation.answers import LEAST_REPORTS
from hushwave_server.estimation.dependence.efficient import (
    MOST_ERROR_OF_BEST_LAG,
    explain_nulls,
    too_few_reports,
)
from hushwave_server.estimation.dependence.statistics import Statistics, autocovariance
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.base import WELL_CLEAR, Fit
from hushwave_server.estimation.kernels.sketch import (
    DEPENDENCE_SHARE,
    TYPICAL_LENGTH,
    SketchModel,
)
from hushwave_server.estimation.uncertainty.jackknife import (
    Jackknife,
    Quantity,
    critical_value,
    ratio,
)
from hushwave_server.estimation.uncertainty.moments import CLEAR_OF_ZERO, GroupSums, Marginals
from hushwave_server.reports.source import Reports
from hushwave_server.reports.summaries import summary_for
from hushwave_server.reports.summaries.sketch import SketchSummary, SketchSums
from hushwave_server.reports.sums import DeviceLevels
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.durations import WEEK
from hushwave_shared.results import Finding

# A question needs this many answers for its groups to give an error.
_LEAST_ANSWERS = 16
# Regular gaps are reported if they surely affect over this share of the epochs.
_MATERIAL_GAP_SHARE, _SURELY = 0.02, 4
# With less than this mean weight on lag 0, most epochs cannot have answered at all.
_LEAST_WEIGHT = 0.1
# The statistic of independent readings differs between lags by up to this, over the slots of an
# epoch. Tuned on normal, lognormal and spiky readings, with epochs of 4 to 336 slots.
_UNEVENNESS = 0.1
# In less time than this, a daily habit is hard to tell from the chance of a shared signal.
_SHORT_HISTORY = 4 * WEEK


def statistics(reports: Reports, level: float, within_device: bool = False) -> Statistics:
    """All that the reports support, at every lag of the stream, with intervals at `level`."""
    if within_device:
        raise InvalidInput(
            "within_device",
            "a sketch stream's dependence is within an epoch, so the devices' levels are out of it "
            "already; leave this out",
        )
    stream, pieces = reports.stream, reports.sums_by_time()
    model, summary = model_for(stream), summary_for(stream)
    assert isinstance(model, SketchModel)
    assert isinstance(summary, SketchSummary)
    sums, devices = summary.parts(pieces.table.sum(axis=0)), reports.device_levels().devices
    answers = int(sums.dependences.sum())
    result = Statistics(
        pairs=np.full(stream.max_lag + 1, answers),
        devices=devices,
        reports=pieces.reports,
        # No fewer epochs were seen than a device has, nor than the pieces that hold them.
        history_slots=stream.slots_per_report
        * max(pieces.reports / max(devices, 1), len(pieces.table)),
        independent_correlation=-1 / (stream.slots_per_report - 1),
    )
    if min(answers, sums.reading_counts.sum()) < LEAST_REPORTS:
        noise_ratio = model.direction_noise * TYPICAL_LENGTH / math.sqrt(DEPENDENCE_SHARE)
        return too_few_reports(result, noise_ratio)

    fit = model.fit(_marginals(sums), level)
    result.mean, result.variance, result.histogram = fit.mean, fit.variance, fit.histogram
    result.clipped, result.quantiles = fit.clipped, fit.quantiles
    result.findings = [*fit.findings, _meaning(stream, result.history_slots)]
    noise_ratio = _add_correlation(result, model, sums)
    if result.correlation is not None:
        _add_covariance(result, result.correlation, model, sums, level)
    # The variance takes far more reports than the autocorrelation, so ask for that one first.
    shortfall = 0 if result.correlation is None else fit.shortfall
    explain_nulls(result, Fit(noise_ratio, shortfall, fit.advice), expects_histogram=True)
    if result.reports_needed and shortfall < fit.shortfall:
        result.reasons.append("That is for the autocorrelation; the variance may take more.")
    return result


def _marginals(sums: SketchSums) -> Marginals:
    """Of the sampled readings. They are independent, as if all came from one device."""
    sizes = sums.reading_counts.sum(axis=1)
    scores, squares = np.hsplit(sums.reading_scores.astype(np.float64), 2)
    at_lag_zero = GroupSums(
        sizes[:, None], squares, 2 * scores, sums.reading_counts.astype(np.float64)
    )
    return Marginals(at_lag_zero, Jackknife(sizes), DeviceLevels(1, int(sizes.sum()), 0, 0, 0))


def _meaning(stream: Stream, history_slots: float) -> Finding:
    message = (
        f"The autocorrelation and spectrum show dependence within {stream.privacy_loss.unit}, "
        "averaged over epochs. Each epoch is taken about its own mean, and a large user counts no "
        "more than a small one. So differences between devices, and changes slower than an epoch, "
        "are left out. Intervals are for the epochs reported."
    )
    if stream.interval_seconds and history_slots * stream.interval_seconds < _SHORT_HISTORY:
        message += (
            " They span few days, so a peak at 24 h may also be a chance of something that all "
            "devices share, such as the weather."
        )
    return Finding(code="within-epoch", message=message)


def _add_correlation(result: Statistics, model: SketchModel, sums: SketchSums) -> float:
    """Returns the best guess at `Fit.noise_ratio`, with answers about dependence for pairs."""
    vectors = model.unit_vectors(sums)
    error = model.direction_noise / math.sqrt(sums.dependences.sum())
    weight, gap_share = vectors[0, 0], vectors[0, -1]
    has_gaps = gap_share - _SURELY * error > _MATERIAL_GAP_SHARE
    if has_gaps:
        result.findings.insert(0, _regular_gaps(gap_share, error))
    if error <= MOST_ERROR_OF_BEST_LAG * weight:
        correlations = ratio(vectors[:, :-1], vectors[:, :1])
        correlation = Jackknife(sums.dependences[:, 0]).quantity(correlations, (-1, 1))
        if np.isfinite(correlation.degrees_of_freedom + correlation.standard_error).all():
            result.correlation = replace(correlation, value=correlation.value.clip(-1, 1))
    elif has_gaps and gap_share + 2 * error > 1:
        return math.inf
    elif not has_gaps and weight + CLEAR_OF_ZERO * error < _LEAST_WEIGHT:
        result.reasons.append("Most epochs seem constant, and those say nothing of dependence.")
    return float(model.direction_noise / np.clip(weight, error, 1 / TYPICAL_LENGTH))


def _regular_gaps(share: float, error: float) -> Finding:
    how_many = "All or nearly all" if share + 2 * error > 1 else f"About {share:.0%}"
    message = (
        f"{how_many} of the epochs have slots missing in a pattern, which can make or hide cycles. "
        "They are left out of the autocorrelation, and the other numbers describe only the slots "
        "that were reported. If a silent device means a reading of 0, report the 0; if devices "
        "skip slots, make a stream with longer ones."
    )
    return Finding(code="regular-gaps", message=message)


def _add_covariance(
    result: Statistics, correlation: Quantity, model: SketchModel, sums: SketchSums, level: float
) -> None:
    """Scale the correlation by the square of the epochs' mean standard deviation."""
    deviation = Jackknife(sums.spreads[:, 0]).quantity(model.deviations(sums))
    value, error = float(deviation.value), float(deviation.standard_error)
    if sums.spreads[:, 0].sum() < _LEAST_ANSWERS or not value > CLEAR_OF_ZERO * error:
        growth = max((WELL_CLEAR * error / max(value, error)) ** 2, 2) if error > 0 else 4
        result.reasons.append(
            "The spread within an epoch is not yet clear of the noise, so the autocovariance and "
            f"the spectrum have no scale. About {growth:.0f} times the reports would do, or fewer "
            "with a narrower range."
        )
        return
    # With this pivot and these errors, the interval is the square of the deviation's.
    margin = critical_value(deviation.degrees_of_freedom, level) * error
    variance = replace(
        deviation,
        value=deviation.value**2,
        pivot=value**2 + margin**2,
        errors=2 * value * deviation.errors,
        limits=(0, np.inf),
    )
    result.covariance = autocovariance(correlation, variance)
    result.scale = variance.interval(level)


def lag_squares(
    stream: Stream, correlation: Quantity | None, max_lag: int
) -> tuple[Integers, Floats]:
    """Lags from 1, and for each a number that is χ² with one degree if readings are independent.

    About their own mean, n independent readings have a correlation near -1 / (n - 1) at every lag.
    An epoch has from half to all of its slots, so that common value is fitted within bounds.
    """
    if correlation is None:
        return np.zeros(0, dtype=np.int64), np.zeros(0)
    slots, tested = stream.slots_per_report, correlation[1 : max_lag + 1]
    common = np.clip(tested.value.mean(), -1 / (slots / 2 - 1), -1 / slots)
    p_values = replace(tested, drift=_UNEVENNESS / slots).p_value(common)
    return np.arange(1, max_lag + 1), ndtri(p_values.clip(1e-300) / 2) ** 2
