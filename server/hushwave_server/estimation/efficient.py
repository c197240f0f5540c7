"""The default method: the covariance of the reports' scores, through the kernel's link."""

import math

import numpy as np

from hushwave_server.estimation.findings import Findings, autocovariance
from hushwave_server.estimation.fleet import between_devices, level_shares
from hushwave_server.estimation.groups import Grouping
from hushwave_server.estimation.jackknife import Jackknife, Quantity, ratio, replicates
from hushwave_server.estimation.kernels import scoring_for
from hushwave_server.estimation.kernels.base import Fit, Marginals
from hushwave_server.estimation.lagged import Floats
from hushwave_server.estimation.reports import Reports
from hushwave_server.estimation.sums import Sums

# Fewer give no error bar worth the name, at any α.
LEAST_REPORTS = 32
# The standard error of ρ̂ past which the best lag is noise, and so all are; past which one lag
# is; and which `reports_needed` aims for. Each is about half a margin.
_MOST_ERROR = 0.25
_MOST_ERROR_OF_A_LAG = 0.5
_WANTED_ERROR = 0.15


def find(reports: Reports, level: float, within_device: bool = False) -> Findings:
    model, count = scoring_for(reports.stream), reports.sums.reports
    if count < LEAST_REPORTS:
        needed = _rounded_up(max((model.noise_ratio / _WANTED_ERROR) ** 2, 8 * LEAST_REPORTS))
        reason = f"There are too few reports to tell anything. About {needed:,} more would do."
        return Findings(reports.sums.pairs.sum(axis=0), [reason], needed)

    grouping = Grouping(reports)
    sums = grouping.sums()
    marginals = Marginals(sums.counts, sums.ends[:, 0] / 2, sums.products[:, 0])
    fit = model.fit(marginals, level)
    found = Findings(sums.pairs.sum(axis=0), mean=fit.mean, histogram=fit.histogram)
    found.variance, variances, noise_ratio = fit.variance, fit.variances, fit.noise_ratio

    if fit.link is not None:
        covariances, jackknife = (
            score_covariances(sums, marginals.mean_score),
            Jackknife(sums.pairs),
        )
        found.between_devices = between_devices(sums, marginals, fit.link, level)
        if within_device:
            shares = level_shares(reports, grouping, sums, marginals, covariances, fit.link)
            rest = 1 - shares[:, 0]
            if not marginals.is_clearly_positive(rest * fit.link.slope):
                found.variance, found.reasons = None, [_NOTHING_WITHIN]
                return found
            rows = ratio(fit.link.correlations(covariances) - shares, rest[:, None])
            rows[:, 0] = 1
            correlation, noise_ratio = jackknife.quantity(rows, (-1, 1)), noise_ratio / rest[0]
            if variances is not None:
                variances = variances * rest
                found.variance = marginals.jackknife.quantity(variances, (0, np.inf)).interval(
                    level
                )
        else:
            correlation = fit.link.invert(covariances, jackknife)
        found.correlation = _where_told(correlation, ratio(noise_ratio, np.sqrt(found.pairs)))
    if found.correlation is not None and variances is not None:
        found.covariance = autocovariance(
            found.correlation, marginals.jackknife.quantity(variances)
        )
    _explain(found, fit, noise_ratio)
    return found


_NOTHING_WITHIN = (
    "Too little of the variance lies within devices to tell its dependence: it takes more reports "
    "from each device."
)


def score_covariances(sums: Sums, mean_score: Floats) -> Floats:
    """Replicates by lag, about the mean of all reports."""
    mean = mean_score[:, None]
    centred = replicates(sums.products) - mean * replicates(sums.ends)
    return ratio(centred, replicates(sums.pairs)) + mean**2


def _where_told(correlation: Quantity, noise: Floats) -> Quantity | None:
    """Judged by the noise that the number of pairs implies, which is steadier than a jackknife."""
    has_error_bar = np.isfinite(correlation.standard_error)
    if not (has_error_bar & (noise <= _MOST_ERROR))[1:].any():
        return None
    return correlation.where(has_error_bar & (noise <= _MOST_ERROR_OF_A_LAG))


def _explain(found: Findings, fit: Fit, noise_ratio: float) -> None:
    """Say what is missing, and what would help."""
    parts = {"mean": found.mean, "variance": found.variance, "autocorrelation": found.correlation}
    missing = [name for name, part in parts.items() if part is None]
    if not missing:
        return
    listed = " or ".join(filter(None, [", ".join(missing[:-1]), missing[-1]]))
    found.reasons.append(f"These reports cannot tell the {listed}.")
    if fit.advice:
        found.reasons.append(fit.advice)
    most_pairs, growth = found.pairs[1:].max(), max(fit.shortfall, 2)
    if not most_pairs:
        found.reasons.append("No device has two reports within max_lag slots of each other.")
        return
    if found.correlation is None:
        growth = max(growth, (noise_ratio / _WANTED_ERROR) ** 2 / most_pairs)
    if (more := (growth - 1) * found.pairs[0]) < 1e15:
        found.reports_needed = _rounded_up(more)
        lead = "Otherwise, about" if fit.advice else "About"
        found.reasons.append(f"{lead} {found.reports_needed:,} more reports would do.")


def _rounded_up(count: float) -> int:
    """To two significant digits."""
    unit: int = 10 ** max(len(str(int(count))) - 2, 0)
    return math.ceil(count / unit) * unit
