"""How many reports a wanted margin takes, before any is sent."""

import math

from hushwave_server.estimation.dependence.efficient import LEAST_REPORTS
from hushwave_server.estimation.kernels import MODELS
from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_server.reports.keys import GROUP_SLOTS, GROUPS
from hushwave_shared import InvalidInput
from hushwave_shared.queries import PlanOptions
from hushwave_shared.results import KernelPlan, Plan

_GROUPS_OF_A_SHORT_STREAM = 10


def plan(options: PlanOptions) -> Plan:
    """For each kernel, the margin of ρ̂(h) near white noise, or the reports that give it."""
    if options.kernel is not None and options.kernel not in MODELS:
        raise InvalidInput("kernel", f"must be one of {', '.join(MODELS)}")
    names = [options.kernel] if options.kernel else list(MODELS)
    kernels = [_plan_for(name, options) for name in names]
    return Plan(alpha=options.alpha, level=options.level, kernels=kernels)


def _plan_for(name: str, options: PlanOptions) -> KernelPlan:
    kernel, noise_ratio = MODELS[name].suggest(options)

    def margin_of_one(reports: int) -> float:
        """The margin times √reports. Short streams have fewer groups, and so a larger quantile."""
        groups = min(max(reports // GROUP_SLOTS, _GROUPS_OF_A_SHORT_STREAM), GROUPS)
        return float(critical_value(groups - 1, options.level)) * noise_ratio

    reports = options.reports or LEAST_REPORTS
    if options.margin is not None:
        for _ in range(3):
            reports = max(math.ceil((margin_of_one(reports) / options.margin) ** 2), LEAST_REPORTS)
    margin = margin_of_one(reports) / math.sqrt(reports)
    return KernelPlan(kernel=kernel, model=MODELS[name].law, reports=reports, margin=margin)
