"""How many reports a wanted margin takes, before any is sent."""

import math

from hushwave_server.estimation.answers import LEAST_REPORTS
from hushwave_server.estimation.kernels import MODELS
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_server.reports.keys import GROUPS
from hushwave_shared import InvalidInput
from hushwave_shared.queries import PlanOptions
from hushwave_shared.results import KernelPlan, Plan

# About how many jackknife groups a short stream fills, once it is cut into shorter blocks.
_GROUPS_OF_A_SHORT_STREAM = 10
_REPORTS_IN_A_GROUP = 1024


def plan(options: PlanOptions) -> Plan:
    """For each kernel, the reports that a wanted margin takes, or the margin that reports give.

    The margin is half the width of the interval of ρ(h) at `options.level`, for nearly independent
    readings with no gaps. `alpha` is the privacy loss of one reading. `mean`, `deviation`, `low`
    and `high` are in the readings' unit, and shape the suggested kernels.

        answer = plan(PlanOptions(alpha=2, margin=0.05, mean=0.4, deviation=0.3))
        [(each.kernel, each.reports) for each in answer.kernels]
    """
    if options.kernel is not None and options.kernel not in MODELS:
        raise InvalidInput("kernel", f"must be one of {', '.join(MODELS)}")
    names = [options.kernel] if options.kernel else list(MODELS)
    kernels = [_plan_for(name, options) for name in names]
    return Plan(alpha=options.alpha, level=options.level, kernels=kernels)


def _plan_for(name: str, options: PlanOptions) -> KernelPlan:
    kernel, noise_ratio = MODELS[name].suggest(options)

    def unit_margin(reports: int) -> float:
        """The margin times √reports. Short streams have fewer groups, and so a larger quantile."""
        groups = min(max(reports // _REPORTS_IN_A_GROUP, _GROUPS_OF_A_SHORT_STREAM), GROUPS)
        return float(critical_value(groups - 1, options.level)) * noise_ratio

    reports = options.reports or LEAST_REPORTS
    if options.margin is not None:
        # The reports needed depend on Student's quantile, which depends a little on the reports.
        for _ in range(3):
            reports = max(math.ceil((unit_margin(reports) / options.margin) ** 2), LEAST_REPORTS)
    margin = unit_margin(reports) / math.sqrt(reports)
    return KernelPlan(
        kernel=kernel, model=MODELS[name].assumed_distribution, reports=reports, margin=margin
    )
