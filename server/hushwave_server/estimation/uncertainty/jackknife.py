"""Error bars, by leaving out one group of reports at a time.

An array of *replicates* holds a statistic of all the reports in row 0, and of all but group g in
row g + 1. Arithmetic on such arrays carries the jackknife through a whole estimator.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from hushwave_shared.arrays import Floats
from hushwave_shared.lazy import lazy_property
from hushwave_shared.results import Interval

# Whether a value is null is decided at this level, so that it does not depend on the level asked.
USUAL_LEVEL = 0.95
# Keeps exp() finite.
_LARGEST_EXPONENT = 50
# The part of a statistic's errors that moves with the mean's counts only beyond this many times the
# part that unrelated errors would have by chance.
_CLEAR_OF_CHANCE = 2


def replicates(by_group: NDArray[Any]) -> Floats:
    """The replicates of a sum, from its terms by group: [1, 2, 4] gives [7, 6, 5, 3]."""
    total = by_group.sum(axis=0, keepdims=True)
    return np.concatenate([total, total - by_group], dtype=np.float64)


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """The quotient, or NaN where the denominator is not positive."""
    return np.asarray(
        np.divide(numerator, np.where(np.greater(denominator, 0), denominator, np.nan))
    )


def critical_value(degrees_of_freedom: Floats | float, level: float) -> Floats:
    """Student's two-sided quantile: `critical_value(31, 0.95)` is about 2.04."""
    degrees, tail = np.rint(10 * degrees_of_freedom) / 10, (1 - level) / 2
    if not degrees.ndim:
        return np.asarray(-stdtrit(degrees, tail))
    # The quantile is slow and most lags share their degrees of freedom, so compute each once.
    distinct, positions = np.unique(degrees, return_inverse=True)
    return np.asarray(-stdtrit(distinct, tail)[positions])


@dataclass(frozen=True)
class Quantity:
    """One estimate or an array of them, with errors. NaN is unknown.

    The *pivot* is the estimate on a scale where its error is close to normal, such as the scores'
    covariance for a correlation. An interval is made on that scale, mapped back by `from_pivot`,
    and clipped to `limits`.
    """

    value: Floats
    pivot: Floats
    errors: Floats  # of the pivot, a row for each group: `errors.T @ errors` is its covariance
    degrees_of_freedom: Floats
    limits: tuple[float, float] = (-np.inf, np.inf)
    from_pivot: Callable[[Floats], Floats] = np.asarray
    to_pivot: Callable[[Floats], Floats] = np.asarray
    # A further standard error of the pivot, from an assumption that all groups share.
    model_error: Floats | float = 0
    # A further, signed error of the pivot, from dependence that outlasts the groups. It widens
    # intervals and tests. `standard_error` leaves it out, so that it makes no value null.
    drift: Floats | float = 0

    @lazy_property
    def standard_error(self) -> Floats:
        return np.asarray(
            np.sqrt(np.einsum("g...,g...", self.errors, self.errors) + self.model_error**2)
        )

    @lazy_property
    def total_error(self) -> Floats:
        """The standard error with the drift."""
        return np.asarray(np.hypot(self.standard_error, self.drift))

    @lazy_property
    def linearized(self) -> "Quantity":
        """With the pivot on the value's own scale, and about the same interval at USUAL_LEVEL."""
        margin = critical_value(self.degrees_of_freedom, USUAL_LEVEL) * self.standard_error
        low, high = self.from_pivot(self.pivot - margin), self.from_pivot(self.pivot + margin)
        stretch = (high - low) / np.where(margin > 0, 2 * margin, 1)
        return Quantity(
            self.value,
            (low + high) / 2,
            self.errors * stretch,
            self.degrees_of_freedom,
            model_error=self.model_error * stretch,
            drift=self.drift * stretch,
        )

    def skewed_upward(self) -> "Quantity":
        """With the interval's upper end made on the log scale.

        This suits a positive variance, whose error grows with its true value.
        """

        def from_pivot(pivot: Floats) -> Floats:
            excess = (pivot / self.value - 1).clip(0, _LARGEST_EXPONENT)
            return np.asarray(np.minimum(pivot, self.value) * np.exp(excess))

        return replace(self, from_pivot=from_pivot)

    def band(self, level: float) -> dict[str, Any]:
        """The fields of a `Band`."""
        margin = critical_value(self.degrees_of_freedom, level) * self.total_error
        low = np.minimum(self.from_pivot(self.pivot - margin), self.value)
        high = np.maximum(self.from_pivot(self.pivot + margin), self.value)
        fields = {"value": self.value, "low": low, "high": high}
        return {name: np.clip(values, *self.limits) for name, values in fields.items()}

    def interval(self, level: float) -> Interval:
        """The `Interval` of a single estimate. What is not finite becomes None."""
        band = self.band(level)
        return Interval(
            **{name: float(value) for name, value in band.items() if np.isfinite(value)}
        )

    def p_value(self, stated: float) -> Floats:
        """Two-sided: below 1 - level just when `stated` is outside the interval at that level."""
        distance = np.abs(self.pivot - self.to_pivot(np.asarray(stated)))
        statistic = ratio(distance, self.total_error)
        return np.asarray(2 * stdtr(np.round(self.degrees_of_freedom, 1), -statistic))

    def where(self, is_known: NDArray[np.bool_]) -> "Quantity":
        """The same, with NaN wherever `is_known` is false."""
        value, pivot = (
            np.where(is_known, self.value, np.nan),
            np.where(is_known, self.pivot, np.nan),
        )
        return replace(self, value=value, pivot=pivot)

    def __getitem__(self, which: int | slice) -> "Quantity":
        return replace(
            self,
            value=self.value[which],
            pivot=self.pivot[which],
            errors=self.errors[:, which],
            degrees_of_freedom=self.degrees_of_freedom[which],
            model_error=np.broadcast_to(self.model_error, self.value.shape)[which],
            drift=np.broadcast_to(self.drift, self.value.shape)[which],
        )


@dataclass(frozen=True)
class Drift:
    """Widens the mean's interval by a factor, and others as far as their errors follow its own."""

    mean_errors: Floats  # by group
    widening: float

    def of(self, errors: Floats) -> Floats:
        """The `Quantity.drift` of statistics with these errors."""
        following = np.tensordot(self.mean_errors / np.linalg.norm(self.mean_errors), errors, 1)
        by_chance = ((errors**2).sum(axis=0) - following**2) / (len(errors) - 1)
        squares = (following**2 - _CLEAR_OF_CHANCE**2 * by_chance).clip(0)
        return np.asarray(np.copysign(np.sqrt((self.widening**2 - 1) * squares), following))


class Jackknife:
    """Turns replicates into errors, for groups that hold `sizes` reports or pairs.

    `sizes` has a row for each group, and may have a column for each lag or bin.
    `share_kept` is the share of a statistic's variance that shows between the groups. It is below
    1 if they depend on each other, or if cycles were fitted to them.
    """

    def __init__(
        self, sizes: NDArray[Any], share_kept: float = 1, drift: Drift | None = None
    ) -> None:
        self._drift = drift
        shares = ratio(sizes, sizes.sum(axis=0))
        # These weights leave the variance of a mean unbiased, however unequal the groups.
        self._weights = np.sqrt((1 - shares) / share_kept)
        # Satterthwaite's degrees of freedom for that variance: G - 1 for G equal groups, and NaN
        # for one.
        leverage = ratio(shares**2, 1 - shares)
        self.degrees_of_freedom = ratio(
            share_kept, (shares**2 - leverage**2).sum(axis=0) + leverage.sum(axis=0) ** 2
        )

    def quantity(
        self, replicated: Floats, limits: tuple[float, float] = (-np.inf, np.inf)
    ) -> Quantity:
        """The estimate and the errors that replicates give."""
        spare_axes = tuple(range(self._weights.ndim, replicated.ndim))
        errors = (replicated[1:] - replicated[0]) * np.expand_dims(self._weights, spare_axes)
        return Quantity(
            replicated[0],
            replicated[0],
            errors,
            np.broadcast_to(self.degrees_of_freedom, replicated[0].shape),
            limits,
            drift=self._drift.of(errors) if self._drift else 0,
        )
