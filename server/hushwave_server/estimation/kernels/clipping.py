"""How much of a `range` stream's readings lies beyond its ends, and whether that matters.

A report at the top level with dither u says, before the noise, that the reading is within u levels
of `high`. So the reports with the smallest dithers tell the share at that end, and likewise those
with the largest tell the share at `low`. The shares are of these readings, so their
intervals hold the privacy noise alone.
"""

import math
from typing import NamedTuple

import numpy as np

from hushwave_server.estimation.uncertainty.jackknife import USUAL_LEVEL, critical_value
from hushwave_shared.arrays import Integers
from hushwave_shared.kernels.range import RangeMechanism
from hushwave_shared.results import Clipped, Finding, Interval

# On three sets of real meters, clipping moved the daily peak once 6% to 15% lay above the range.
_MATERIAL_SHARE = 0.04
# Many quantities rest at exactly 0, as 5% to 6% of real homes' readings do. So it takes more there.
_MATERIAL_SHARE_AT_ZERO = 0.15
# With under this share of the readings clear of the ends, what varies is mostly the clipping.
_LEAST_INSIDE = 0.1
_SURE_LEVEL = 0.999
# Pool dithers until this many reports, over the squared gain, speak of an end. That gives the share
# near it a standard error of at most 0.005.
_WANTED_ANSWERS = 10_000
# Pool no further than this part of the way from an end to the mean. Further out the readings' law
# is too curved to be extended to the end in a straight line.
_FURTHEST_POOLING = 0.25
# With few reports, noise matters more than that curve. So the line reaches further, until it rests
# on this many, which gives a standard error of 0.05. Its furthest reach was tuned on single weeks
# of real homes: the whole way to the mean gave up to 20% false alarms, and this up to 5%.
_LEAST_ANSWERS, _FURTHEST_THIN_POOLING = 400, 0.7
# A proposed range should leave this share beyond it, but grows by at most so many of its widths.
_PROPOSED_SHARE, _MOST_PROPOSED_WIDTHS = 0.01, 3


class _Share(NamedTuple):
    value: float
    error: float

    def bound(self, level: float, side: int) -> float:
        return self.value + side * float(critical_value(math.inf, level)) * self.error


class _End:
    """One end of the range. `asked` and `yes` count reports by distance from it, in equal steps.

    `steps_to_mean` is how far the mean reading lies from this end.
    """

    def __init__(
        self, asked: Integers, yes: Integers, steps_to_mean: float, mechanism: RangeMechanism
    ) -> None:
        self._asked, self._yes = asked, yes
        self._lie_probability = mechanism.response.lie_probability
        self._gain = mechanism.response.truth_probability - self._lie_probability
        answers = asked.cumsum() * self._gain**2
        least, wanted = (np.searchsorted(answers, [_LEAST_ANSWERS, _WANTED_ANSWERS]) + 1).tolist()
        furthest = int(_FURTHEST_POOLING * steps_to_mean)
        # Readings that all lie this close to an end may be beyond it, or the range far too wide.
        self._is_resolved = furthest >= 2
        steps = max(min(wanted, furthest, asked.size), 2)
        # `near` also counts readings just inside the end, so it can only overstate. `beyond` takes
        # those out, and is twice as noisy.
        self._near = self._fit(steps, degree=0)
        thin_steps = min(least, int(_FURTHEST_THIN_POOLING * steps_to_mean), asked.size)
        self._beyond = self._fit(max(steps, thin_steps), degree=1)
        # The least noisy figure, for when nearly all readings are at the ends.
        self.pooled = self._fit(min(wanted, asked.size // 2), degree=0)

    def _fit(self, steps: int, degree: int) -> _Share:
        """The share at distance 0, by a least-squares polynomial through the nearest steps."""
        asked, yes = self._asked[:steps], self._yes[:steps]
        if np.count_nonzero(asked) <= degree:
            return _Share(0, math.inf)
        powers = np.vander(np.arange(steps) + 0.5, degree + 1, increasing=True)
        inverse = np.linalg.inv(powers.T * asked @ powers)
        chance = (yes.sum() + 2) / (asked.sum() + 4)  # Agresti and Coull's, which is never 0 or 1
        return _Share(
            (inverse[0] @ (yes @ powers) - self._lie_probability) / self._gain,
            math.sqrt(inverse[0, 0] * chance * (1 - chance)) / self._gain,
        )

    def interval(self, level: float) -> Interval:
        value = min(self._beyond.value, self._near.value)
        low = min(self._beyond.bound(level, -1), value) if self._is_resolved else 0
        value, low, high = np.clip([value, low, self._near.bound(level, 1)], 0, 1).tolist()
        return Interval(value=value, low=low, high=high)


class Clipping:
    """From the counts of reports by category, and the mean reading as a share of the range."""

    def __init__(self, mechanism: RangeMechanism, counts: Integers, mean: float) -> None:
        self._low, self._high = mechanism.kernel.low, mechanism.kernel.high
        by_dither = counts.reshape(-1, mechanism.levels)
        asked, steps = by_dither.sum(axis=1), len(by_dither) * (mechanism.levels - 1)
        self._below = _End(asked[::-1], by_dither[::-1, 0], steps * mean, mechanism)
        self._above = _End(asked, by_dither[:, -1], steps * (1 - mean), mechanism)

    def shares(self, level: float) -> Clipped:
        return Clipped(below=self._below.interval(level), above=self._above.interval(level))

    @property
    def is_nearly_total(self) -> bool:
        below, above = self._below.pooled, self._above.pooled
        inside = _Share(1 - below.value - above.value, math.hypot(below.error, above.error))
        # Pooling also counts readings that crowd just inside a range that is far too wide.
        most = sum(end.interval(_SURE_LEVEL).high or 0 for end in (self._below, self._above))
        return inside.bound(USUAL_LEVEL, 1) < _LEAST_INSIDE and most > 1 - _LEAST_INSIDE

    def findings(self) -> list[Finding]:
        message = self._nearly_all() if self.is_nearly_total else self._a_material_share()
        return [Finding(code="clipped", message=message)] if message else []

    def as_bound(self, mean: Interval) -> Interval:
        """The mean's interval without the end on each side where readings are clipped."""
        ends = {"low": (self._below, self._low), "high": (self._above, self._high)}
        open_ends = [
            name for name, (end, at) in ends.items() if _is_material(end.interval(USUAL_LEVEL), at)
        ]
        if self.is_nearly_total and not open_ends:
            open_ends = list(ends)
        return mean.model_copy(update=dict.fromkeys(open_ends))

    def _a_material_share(self) -> str | None:
        below, above = self._below.interval(USUAL_LEVEL), self._above.interval(USUAL_LEVEL)
        low, high, width = self._low, self._high, self._high - self._low
        places, bounds = [], []
        if _is_material(above, high):
            places.append(f"{above.value:.0%} of the readings lie at or above high ({high:g})")
            bounds.append("only a lower bound")
            high += width * _widths_to_add(above.value, high)
        if _is_material(below, low):
            places.append(f"{below.value:.0%} of the readings lie at or below low ({low:g})")
            bounds.append("only an upper bound")
            low -= width * _widths_to_add(below.value, low)
        if not places:
            return None
        bound = bounds[0] if len(bounds) == 1 else "a bound in neither direction"
        return (
            f"{', and '.join(places)}. The numbers are of the clipped readings, so a mean is "
            f"{bound}. Make a stream with a wider range, such as {low:g} to {high:g}."
        )

    def _nearly_all(self) -> str:
        at_top = self._above.pooled.value
        if at_top > 0.75:
            where, remedy = "at or above high", "reaches higher"
        elif at_top < 0.25:
            where = "at or below low"
            remedy = "reaches lower (or, if they lie just above low, is far narrower)"
        else:
            where, remedy = "at both its ends", "is wider (even if they only switch between them)"
        return (
            f"Nearly all readings lie outside the range, {where}: check their unit (Wh for kWh?), "
            f"or make a stream with a range that {remedy}."
        )


def _is_material(share: Interval, end: float) -> bool:
    return (share.low or 0) > (_MATERIAL_SHARE if end else _MATERIAL_SHARE_AT_ZERO)


def _widths_to_add(share: float, end: float) -> int:
    """Supposes that each further width leaves the same part beyond it. From 0, adds just one."""
    widths = math.log(_PROPOSED_SHARE) / math.log(min(share, 0.99)) - 1
    return min(math.ceil(widths), _MOST_PROPOSED_WIDTHS) if end else 1
