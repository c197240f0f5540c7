"""Leaving out the lags that would describe a few devices, which only the export grant may see.

A selection may have many devices, and yet only one with a run of slots long enough for a lag.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft

from hushwave_server.estimation.dependence.statistics import Statistics
from hushwave_server.estimation.uncertainty.jackknife import Quantity
from hushwave_server.reports.keys import stretches_within
from hushwave_server.reports.rows import DEVICE_DISORDER, ReportRows, with_history
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import add_up
from hushwave_shared.arrays import Integers
from hushwave_shared.limits import STRETCH_SLOTS


def without_lags_of_few_devices(reports: Reports, statistics: Statistics) -> Statistics:
    """A lag needs `reports.least_devices` devices, and none of them may have most of its pairs.

    Any other lag becomes one with no pairs.
    """
    least, pairs = reports.least_devices, statistics.pairs
    if least <= 1 or (is_shown := _shown_lags(reports, pairs)).all():
        return statistics
    reason = (
        f"{np.count_nonzero(~is_shown):,} of the lags are left out, since their pairs are of fewer "
        f"than {least} devices, or mostly of one. They need a read token with the export grant."
    )
    return replace(
        statistics,
        pairs=pairs * is_shown,
        correlation=_only_at(statistics.correlation, is_shown),
        covariance=_only_at(statistics.covariance, is_shown),
        reasons=[*statistics.reasons, reason],
    )


def _only_at(by_lag: Quantity | None, is_shown: NDArray[np.bool_]) -> Quantity | None:
    if by_lag is None or not np.isfinite(by_lag.value[is_shown][1:]).any():
        return None
    return replace(by_lag.where(is_shown), errors=np.where(is_shown, by_lag.errors, np.nan))


def _shown_lags(reports: Reports, pairs: Integers) -> NDArray[np.bool_]:
    """Bounds on one device's pairs settle most selections, and the rest are scanned."""
    least = reports.least_devices
    is_safe = pairs == 0
    is_safe[0] = True  # Lag 0 is the selection itself, which has been checked.
    fewest = pairs[~is_safe].min(initial=2**62)
    # A device has no more pairs at a lag than reports.
    slots = reports.sums_by_time().most_of_one_device
    if fewest >= least * slots or fewest > (least - 1) * reports.device_totals()[1][:, 0].max():
        return np.ones(pairs.size, dtype=np.bool_)
    # Nor has it more than the selection's length less the lag, which settles a fleet's week.
    ends = [part.indices[[0, -1]] for part in reports.totals_by_slot() if part.indices.size]
    length = np.max(ends) - np.min(ends) + 1
    if (is_safe | (pairs >= least * (length - np.arange(pairs.size)))).all():
        return np.ones(pairs.size, dtype=np.bool_)
    devices, most = np.zeros((2, pairs.size), dtype=np.int64)
    for table in _pairs_by_device(reports, pairs.size - 1):
        devices += np.count_nonzero(table, axis=0)
        most = np.maximum(most, table.max(axis=0, initial=0))
    return np.asarray(is_safe | (devices >= least) & (2 * most <= pairs))


def _pairs_by_device(reports: Reports, max_lag: int) -> Iterator[Integers]:
    """Tables of pairs, with a column for each lag from 0. Each device has one row in one table."""
    devices, table = np.zeros(0, dtype=np.int64), np.zeros((0, max_lag + 1), dtype=np.int64)
    for rows, history in with_history(reports.scan(), max_lag):
        by_row = _pairs_by_row(rows, history, max_lag)
        devices, table = add_up(np.append(devices, rows.devices), np.vstack([table, by_row]))
        # The scan will not come back to these devices.
        done = np.searchsorted(devices, devices[-1] - DEVICE_DISORDER)
        yield table[:done]
        devices, table = devices[done:], table[done:]
    yield table


def _pairs_by_row(rows: ReportRows, history: ReportRows, max_lag: int) -> Integers:
    """By lag, the pairs whose later report is in each row."""
    found = (history.find(rows.keys - back) for back in range(stretches_within(max_lag), -1, -1))
    is_present = np.hstack([(history.codes[at] != 0) & exists[:, None] for at, exists in found])
    earlier = is_present[:, -(STRETCH_SLOTS + max_lag) :].astype(np.float32)
    size = next_fast_len(earlier.shape[1], real=True)
    correlation = irfft(rfft(earlier, size) * rfft(earlier[:, max_lag:], size).conj(), size)
    return np.asarray(np.rint(correlation[:, max_lag::-1]), dtype=np.int64)
