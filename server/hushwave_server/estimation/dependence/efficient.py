"""The default method: the covariance of the reports' scores, through the kernel's link."""

import math
from dataclasses import replace

import numpy as np

from hushwave_server.estimation.answers import LEAST_REPORTS
from hushwave_server.estimation.dependence.device_levels import (
    between_devices,
    level_model_error,
)
from hushwave_server.estimation.dependence.dominant_device import dominant_device_findings
from hushwave_server.estimation.dependence.statistics import (
    NO_PAIRS,
    Statistics,
    autocovariance,
    grouping_findings,
)
from hushwave_server.estimation.dependence.within_devices import within_devices
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.base import Fit
from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.uncertainty.grouping import Grouping
from hushwave_server.estimation.uncertainty.jackknife import (
    USUAL_LEVEL,
    Quantity,
    critical_value,
    ratio,
)
from hushwave_server.estimation.uncertainty.moments import Marginals, score_covariances
from hushwave_server.reports.source import Reports
from hushwave_shared.arrays import Floats

# Standard errors of ρ̂, each about half of a 95% margin. If even the lag with most pairs is noisier
# than this, the whole autocorrelation is null.
MOST_ERROR_OF_BEST_LAG = 0.25
# A lag noisier than this is null: its interval would be as wide as -1 to 1.
_MOST_ERROR_OF_A_LAG = 0.5
# What `reports_needed` aims for.
_WANTED_ERROR = 0.15
# Bounds on `reports_needed`: the least asked of an almost empty stream, and a number beyond which
# sending more is no remedy.
_LEAST_NEEDED = 8 * LEAST_REPORTS
_UNREACHABLE_REPORTS = 1e15


def statistics(reports: Reports, level: float, within_device: bool = False) -> Statistics:
    """All that the reports support, at every lag of the stream, with intervals at `level`.

    With `within_device`, the variance and the correlations are of each reading less the mean of its
    device.
    """
    model, pairs = model_for(reports.stream), reports.sums_by_time().pairs.sum(axis=0)
    devices = reports.device_levels().devices
    if pairs[0] < LEAST_REPORTS:
        return too_few_reports(Statistics(pairs, devices), model.noise_ratio)

    grouping = Grouping(reports)
    sums = grouping.sums
    marginals = grouping.marginals
    fit = model.fit(marginals, level)
    result = Statistics(pairs, devices, mean=fit.mean, histogram=fit.histogram)
    result.clipped, result.quantiles = fit.clipped, fit.quantiles
    result.findings = dominant_device_findings(reports) + fit.findings + grouping_findings(grouping)
    result.grouped_by_time = grouping.is_by_time
    correlation = None
    # The link's slope is the part of a score's variance that the readings explain. A score variance
    # far below it means that the reports did not come from this kernel.
    if (link := fit.link) is not None and marginals.score_variance[0] > link.slope[0] / 2:
        covariances = score_covariances(sums)
        result.between_devices = between_devices(sums, covariances, marginals, link, level)
        if within_device:
            correlation, within_share = within_devices(grouping, covariances, marginals, link)
            fit = _fit_within_devices(fit, within_share, link.slope, marginals, level)
        else:
            correlation = link.invert(covariances, grouping.jackknife)
            # Non-normal device levels distort a correlation less as it nears 1.
            model_error = level_model_error(marginals, link) * np.sqrt(
                (1 - correlation.value**2).clip(0)
            )
            correlation = replace(correlation, model_error=model_error)
            if grouping.widening > 1:
                correlation, fit = _allow_for_centring(correlation, fit, link, marginals)
    if correlation is not None:
        result.correlation = _mask_noisy_lags(correlation, ratio(fit.noise_ratio, np.sqrt(pairs)))
    result.variance, result.noise_ratio = fit.variance, fit.noise_ratio
    if (
        result.correlation is not None
        and (variance := _variance_for_autocovariance(fit, marginals, level)) is not None
    ):
        result.covariance = autocovariance(result.correlation, variance)
    explain_nulls(result, fit, expects_histogram=model.assumed_distribution == "none")
    return result


def _allow_for_centring(
    correlation: Quantity, fit: Fit, link: Link, marginals: Marginals
) -> tuple[Quantity, Fit]:
    """Raise the intervals' upper ends by what centring on the history's own mean hides.

    It lowers the covariance at every lag by the variance of that mean, which matters only where
    dependence is slow.
    """
    hidden = marginals.jackknife.quantity(marginals.mean_score).total_error ** 2
    rise = hidden * (1 - correlation.value.clip(-1, 1))
    # Move the middle of each interval up by half of that, and lengthen its margin by as much.
    error = correlation.standard_error
    longer = error + rise / 2 / critical_value(correlation.degrees_of_freedom, USUAL_LEVEL)
    pivot, drift = correlation.pivot + rise / 2, np.sqrt(longer**2 - error**2)
    if (variance := fit.variance) is not None and variance.high is not None:
        high = variance.high + float(variance.value * hidden / link.slope[0])
        fit = replace(fit, variance=variance.model_copy(update={"high": high}))
    return replace(correlation, pivot=pivot, drift=drift), fit


def _fit_within_devices(
    fit: Fit, within_share: Floats, slope: Floats, marginals: Marginals, level: float
) -> Fit:
    """The fit for the variance within devices, given replicates of its share of the whole."""
    if not marginals.is_clearly_positive(within_share * slope):
        advice = "Too little varies within a device to stand out from the noise."
        return Fit(math.inf, advice=advice, mean=fit.mean)
    fit = replace(fit, noise_ratio=fit.noise_ratio / within_share[0])
    if fit.variances is None:
        return fit
    variances = fit.variances * within_share
    interval = marginals.jackknife.quantity(variances, (0, np.inf)).skewed_upward().interval(level)
    return replace(fit, variance=interval, variances=variances)


def _mask_noisy_lags(correlation: Quantity, noise: Floats) -> Quantity | None:
    """The correlation with NaN at lags that are too noisy, or None if even the best lag is.

    `noise` is the standard error that each lag's number of pairs implies. It varies less from
    sample to sample than the jackknife's does.
    """
    has_error_bar = np.isfinite(correlation.standard_error)
    if not (has_error_bar & (noise <= MOST_ERROR_OF_BEST_LAG))[1:].any():
        return None
    return correlation.where(has_error_bar & (noise <= _MOST_ERROR_OF_A_LAG))


def _variance_for_autocovariance(fit: Fit, marginals: Marginals, level: float) -> Quantity | None:
    """The variance, with its pivot and errors adjusted to reproduce the fit's interval.

    That interval reaches further up than down. The autocovariance is a multiple of the variance, so
    its intervals should be as asymmetric. None if the interval lacks an end.
    """
    interval = fit.variance
    if fit.variances is None or interval is None or interval.low is None or interval.high is None:
        return None
    variance = marginals.jackknife.quantity(fit.variances)
    margin = critical_value(variance.degrees_of_freedom, level) * variance.total_error
    middle, half_width = (interval.high + interval.low) / 2, (interval.high - interval.low) / 2
    stretch = half_width / margin if margin > 0 else 1
    return replace(
        variance,
        pivot=np.asarray(middle),
        errors=variance.errors * stretch,
        drift=variance.drift * stretch,
    )


def too_few_reports(result: Statistics, noise_ratio: float) -> Statistics:
    needed = _rounded_up(max((noise_ratio / _WANTED_ERROR) ** 2, _LEAST_NEEDED))
    reason = f"There are too few reports to tell anything. About {needed:,} more would do."
    return replace(result, reasons=[reason], reports_needed=needed)


def explain_nulls(result: Statistics, fit: Fit, expects_histogram: bool) -> None:
    """Add to `result` the reasons that say what is missing, and what would help."""
    parts = {
        "mean": result.mean,
        "variance": result.variance,
        "autocorrelation": result.correlation,
    }
    missing = [name for name, part in parts.items() if part is None]
    if result.variance is not None and result.variance.high is None:
        missing.insert(0, "variance's upper bound")
    if expects_histogram and result.histogram is None:
        missing.append("histogram")
    if not missing:
        return
    listed = " or ".join(filter(None, [", ".join(missing[:-1]), missing[-1]]))
    result.reasons.append(f"These reports cannot tell the {listed}.")
    if fit.advice:
        result.reasons.append(fit.advice)
    most_pairs = result.pairs[1:].max()
    if not most_pairs:
        result.reasons.append(NO_PAIRS)
        return
    # The factor by which the number of reports must grow. Always ask for at least a doubling.
    growth = max(fit.shortfall, 2)
    if result.correlation is None:
        growth = max(growth, (fit.noise_ratio / _WANTED_ERROR) ** 2 / most_pairs)
    if (more_reports := (growth - 1) * result.reports) < _UNREACHABLE_REPORTS:
        result.reports_needed = _rounded_up(more_reports)
        lead = "Otherwise, about" if fit.advice else "About"
        result.reasons.append(f"{lead} {result.reports_needed:,} more reports would do.")


def _rounded_up(count: float) -> int:
    """To two significant digits."""
    unit: int = 10 ** max(len(str(int(count))) - 2, 0)
    return math.ceil(count / unit) * unit
