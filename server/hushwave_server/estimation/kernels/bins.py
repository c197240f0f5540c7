"""What a kernel's model is given for bins of time, and what it returns."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.results import Finding

Mask = NDArray[np.bool_]

# Why a bin's mean is null. Each completes a sentence such as "6 of 24 bins ...".
TOO_FEW = "have too few reports"
_REMEDY = "make a stream with a larger scale, or with the range kernel"
FAR_ABOVE = f"lie too far above center for their reports to measure: {_REMEDY}"
FAR_BELOW = f"lie too far below center for their reports to measure: {_REMEDY}"
NO_DEVIATION = (
    "have readings whose spread this kernel cannot measure, and it needs that for their mean: "
    "make a stream with a scale near their deviation, or with the range kernel"
)


class BinTotals(NamedTuple):
    """For each bin, its number of reports and the sums of their slot terms."""

    counts: Integers
    scores: Floats
    spreads: Floats


@dataclass(frozen=True)
class BinMeans:
    """The mean of the readings in each bin, in their own unit. NaN is unknown."""

    value: Floats
    error: Floats  # the standard error
    influence: Floats  # the furthest that one report's noise can move the value
    nulls: dict[str, Mask] = field(default_factory=dict)  # the unknown bins, by why they are
    findings: list[Finding] = field(default_factory=list)
    # A mean that reaches one of these may truly lie anywhere beyond it.
    limits: tuple[float, float] = (-math.inf, math.inf)
    # The part of `error` that is one and the same error in every bin, with its sign.
    shared_error: Floats | float = 0

    @classmethod
    def withheld(cls, size: int, findings: list[Finding]) -> Self:
        unknown = np.full(size, np.nan)
        return cls(unknown, unknown, unknown, findings=findings)

    @classmethod
    def too_few(cls, size: int) -> Self:
        return cls.withheld(size, []).without(np.ones(size, dtype=np.bool_), TOO_FEW)

    @property
    def is_known(self) -> Mask:
        return ~np.isnan(self.value)

    def without(self, bins: Mask, why: str) -> Self:
        """The same with these bins null."""
        nulls = self.nulls | {why: bins | self.nulls.get(why, False)}
        return replace(self, value=np.where(bins, np.nan, self.value), nulls=nulls)

    def spread_over(self, has_reports: Mask) -> Self:
        """Put these means in the bins that have reports. The others are null."""

        def placed(values: NDArray[Any], empty: float) -> NDArray[Any]:
            result = np.full(has_reports.size, empty, dtype=values.dtype)
            result[has_reports] = values
            return result

        return replace(
            self,
            value=placed(self.value, np.nan),
            error=placed(self.error, np.nan),
            influence=placed(self.influence, np.nan),
            shared_error=placed(self.shared_error + np.zeros(self.value.size), 0),
            nulls={why: placed(bins, False) for why, bins in self.nulls.items()},
        ).without(~has_reports, TOO_FEW)

    def pooled(self, counts: Integers) -> "BinMeans":
        """One bin for the readings of all, given their `counts`. It is unknown if any is."""
        has_reports = counts > 0
        weights = counts[has_reports] / counts.sum()
        value, error, influence, shared = (
            weights * np.broadcast_to(each, counts.shape)[has_reports]
            for each in (self.value, self.error, self.influence, self.shared_error)
        )
        variance = error @ error - shared @ shared + shared.sum() ** 2
        return BinMeans(*np.array([[value.sum()], [np.sqrt(variance)], [influence.max()]]))

    def band(self, level: float) -> dict[str, Any]:
        """The fields of a `Band`."""
        margin = critical_value(math.inf, level) * self.error
        return {"value": self.value, "low": self.value - margin, "high": self.value + margin}
