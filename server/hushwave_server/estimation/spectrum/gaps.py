"""Slots that are missing in a pattern, and the cycles that it could have made or hidden.

Each lag is divided by its own pairs, so gaps do no harm to a cycle that is out of step with them.
One in step is seen at only some of its phases: a daily sine, seen by day alone, looks like a cycle
of 12 hours. The pattern shows in the number of pairs, which dips and recovers at its period.
"""

from typing import NamedTuple

import numpy as np

from hushwave_server.estimation.spectrum.peaks import period_label
from hushwave_shared.arrays import Integers
from hushwave_shared.durations import DAY
from hushwave_shared.results import Finding, Peak

# A pattern's depth is the share of pairs that its worst lag loses. A shallower one is ignored.
_LEAST_DEPTH = 0.01
# From this depth on, no cycle in step with the pattern can be trusted.
_BLINDING_DEPTH = 1 / 3
# Gaps at random make the count of pairs vary by less than this many standard deviations.
_CHANCE_DEVIATIONS = 6
# A pattern repeats, so the pairs recover to over this share of their most. Two lone runs of slots
# give half.
_LEAST_RECOVERY = 0.55
# The period is the first recovery with this share of the largest; later ones are its multiples.
_FIRST_RECOVERY_SHARE = 0.6
# A peak is in step if its frequency is within this many times π / max_lag of a harmonic.
_HARMONIC_TOLERANCE = 1


class _Pattern(NamedTuple):
    period: int  # in slots
    depth: float


def withhold_gap_cycles(
    peaks: list[Peak], pairs: Integers, interval_seconds: int | None
) -> tuple[list[Peak], list[Finding]]:
    """The peaks that regular gaps leave standing, and the finding if the gaps matter.

    `pairs` counts the pairs of reports by lag from 0.
    """
    pattern = _find_pattern(pairs)
    if pattern is None:
        return peaks, []
    tolerance = _HARMONIC_TOLERANCE * np.pi / pairs.size
    doubted = [peak for peak in peaks if _is_harmonic(peak, pattern.period, tolerance)]
    if interval_seconds and pattern.period * interval_seconds >= 2 * DAY:
        # Whole days that are missing, such as weekends, leave every hour of the day in view.
        day = DAY / interval_seconds
        doubted = [peak for peak in doubted if not _is_harmonic(peak, day, tolerance)]
    if pattern.depth < _BLINDING_DEPTH:
        # Shallower gaps move only a share of a cycle to its harmonics, in proportion to the depth.
        share = pattern.depth / _BLINDING_DEPTH
        strongest = max((peak.value for peak in doubted), default=0)
        doubted = [peak for peak in doubted if peak.value < share * strongest]
        # The faintest of those run together, and their tops can lie anywhere.
        doubted += [peak for peak in peaks if peak.value < pattern.depth**2 * strongest]
        if not doubted:
            return peaks, []
    period = period_label(pattern.period, pattern.period, pattern.period, interval_seconds)
    message = (
        f"Slots are missing in a pattern that repeats every {period}. It can make or hide cycles "
        f"of {period} and of its whole fractions, so those in doubt are not named, and the numbers "
        "describe only the slots that were reported. If a silent device means a reading of 0, "
        "report the 0."
    )
    kept = [peak for peak in peaks if peak not in doubted]
    return kept, [Finding(code="regular-gaps", message=message)]


def _find_pattern(pairs: Integers) -> _Pattern | None:
    by_lag = pairs[1:]
    recoveries = by_lag - np.minimum.accumulate(by_lag)
    chance_variances = by_lag * (1 - by_lag / max(pairs.max(), 1))  # binomial
    is_recovery = (
        (recoveries > _LEAST_DEPTH * by_lag)
        & (recoveries > _CHANCE_DEVIATIONS * np.sqrt(chance_variances))
        & (by_lag > _LEAST_RECOVERY * by_lag.max(initial=0))
    )
    if not is_recovery.any():
        return None
    is_recovery &= recoveries >= _FIRST_RECOVERY_SHARE * recoveries[is_recovery].max()
    start = int(is_recovery.argmax())
    stop = start + int(np.logical_and.accumulate(is_recovery[start:]).sum())
    top = start + int(by_lag[start:stop].argmax())
    return _Pattern(top + 1, recoveries[top] / by_lag[top])


def _is_harmonic(peak: Peak, period: float, tolerance: float) -> bool:
    """Whether the peak is within `tolerance` radians a slot of a harmonic of `period` slots."""
    fundamental = 2 * np.pi / period
    nearest = max(round(peak.frequency / fundamental), 1) * fundamental
    return abs(peak.frequency - nearest) <= tolerance
