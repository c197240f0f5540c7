"""The default method: the covariance of the reports' scores, through the kernel's link."""

import math
from dataclasses import replace

import numpy as np

from hushwave_server.estimation.dependence.device_levels import (
    between_devices,
    level_model_error,
    within_devices,
)
from hushwave_server.estimation.dependence.statistics import NO_PAIRS, Statistics, autocovariance
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.base import Fit
from hushwave_server.estimation.uncertainty.groups import Grouping
from hushwave_server.estimation.uncertainty.jackknife import (
    Jackknife,
    Quantity,
    critical_value,
    ratio,
)
from hushwave_server.estimation.uncertainty.moments import Marginals, score_covariances
from hushwave_server.reports.source import Reports
from hushwave_shared.arrays import Floats

# Fewer give no error bar worth the name, at any α.
LEAST_REPORTS = 32
# The standard error of ρ̂ past which the best lag is noise, and so all are; past which one lag
# is; and which `reports_needed` aims for. Each is about half a margin.
_MOST_ERROR = 0.25
_MOST_ERROR_OF_A_LAG = 0.5
_WANTED_ERROR = 0.15


def find(reports: Reports, level: float, within_device: bool = False) -> Statistics:
    model, pairs = model_for(reports.stream), reports.sums.pairs.sum(axis=0)
    if pairs[0] < LEAST_REPORTS:
        needed = _rounded_up(max((model.noise_ratio / _WANTED_ERROR) ** 2, 8 * LEAST_REPORTS))
        reason = f"There are too few reports to tell anything. About {needed:,} more would do."
        return Statistics(pairs, [reason], needed)

    grouping = Grouping(reports)
    sums = grouping.sums
    marginals = Marginals.of(sums)
    fit = model.fit(marginals, level)
    found = Statistics(pairs, mean=fit.mean, histogram=fit.histogram)
    correlation = None
    # Scores vary at least as much as their signal, unless the reports are not the kernel's.
    if (link := fit.link) is not None and marginals.score_variance[0] > link.slope[0] / 2:
        covariances = score_covariances(sums)
        found.between_devices = between_devices(sums, covariances, marginals, link, level)
        if within_device:
            correlation, share = within_devices(grouping, covariances, marginals, link)
            fit = _within(fit, share, link.slope, marginals, level)
        else:
            correlation = link.invert(covariances, Jackknife(sums.pairs))
            # Levels matter less to a lag as its correlation nears 1.
            model_error = level_model_error(marginals, link) * np.sqrt(
                (1 - correlation.value**2).clip(0)
            )
            correlation = replace(correlation, model_error=model_error)
    if correlation is not None:
        found.correlation = _where_told(correlation, ratio(fit.noise_ratio, np.sqrt(pairs)))
    found.variance = fit.variance
    if found.correlation is not None and (variance := _variance(fit, marginals, level)) is not None:
        found.covariance = autocovariance(found.correlation, variance)
    _explain(found, fit, expects_histogram=model.law == "none")
    return found


def _within(fit: Fit, share: Floats, slope: Floats, marginals: Marginals, level: float) -> Fit:
    """The fit for what is left of the variance, of which `share` holds the replicates."""
    if not marginals.is_clearly_positive(share * slope):
        advice = "Too little varies within a device to stand out from the noise."
        return Fit(math.inf, advice=advice, mean=fit.mean)
    fit = replace(fit, noise_ratio=fit.noise_ratio / share[0])
    if fit.variances is None:
        return fit
    variances = fit.variances * share
    interval = marginals.jackknife.quantity(variances, (0, np.inf)).leaning_up().interval(level)
    return replace(fit, variance=interval, variances=variances)


def _where_told(correlation: Quantity, noise: Floats) -> Quantity | None:
    """Judged by the noise that the number of pairs implies, which is steadier than a jackknife."""
    has_error_bar = np.isfinite(correlation.standard_error)
    if not (has_error_bar & (noise <= _MOST_ERROR))[1:].any():
        return None
    return correlation.where(has_error_bar & (noise <= _MOST_ERROR_OF_A_LAG))


def _variance(fit: Fit, marginals: Marginals, level: float) -> Quantity | None:
    """With errors moved and stretched to give its interval, whose lean the lags should share."""
    interval = fit.variance
    if fit.variances is None or interval is None or interval.low is None or interval.high is None:
        return None
    variance = marginals.jackknife.quantity(fit.variances)
    margin = critical_value(variance.degrees_of_freedom, level) * variance.standard_error
    middle, reach = (interval.high + interval.low) / 2, (interval.high - interval.low) / 2
    stretch = reach / margin if margin > 0 else 1
    return replace(variance, pivot=np.asarray(middle), errors=variance.errors * stretch)


def _explain(found: Statistics, fit: Fit, expects_histogram: bool) -> None:
    """Say what is missing, and what would help."""
    parts = {"mean": found.mean, "variance": found.variance, "autocorrelation": found.correlation}
    missing = [name for name, part in parts.items() if part is None]
    if found.variance is not None and found.variance.high is None:
        missing.insert(0, "variance's upper bound")
    if expects_histogram and found.histogram is None:
        missing.append("histogram")
    if not missing:
        return
    listed = " or ".join(filter(None, [", ".join(missing[:-1]), missing[-1]]))
    found.reasons.append(f"These reports cannot tell the {listed}.")
    if fit.advice:
        found.reasons.append(fit.advice)
    most_pairs, growth = found.pairs[1:].max(), max(fit.shortfall, 2)
    if not most_pairs:
        found.reasons.append(NO_PAIRS)
        return
    if found.correlation is None:
        growth = max(growth, (fit.noise_ratio / _WANTED_ERROR) ** 2 / most_pairs)
    if (more := (growth - 1) * found.pairs[0]) < 1e15:
        found.reports_needed = _rounded_up(more)
        lead = "Otherwise, about" if fit.advice else "About"
        found.reasons.append(f"{lead} {found.reports_needed:,} more reports would do.")


def _rounded_up(count: float) -> int:
    """To two significant digits."""
    unit: int = 10 ** max(len(str(int(count))) - 2, 0)
    return math.ceil(count / unit) * unit
