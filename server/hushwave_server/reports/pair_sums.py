"""Sums over pairs of slots a given lag apart."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import GROUPS, ORDINAL_BITS, stretches_within
from hushwave_server.reports.rows import ReportRows, with_history
from hushwave_shared.arrays import Floats, Integers, distinct, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

Score = Callable[[Codes], Floats]

# The slots in one strip, over all its rows. With this many its scores stay in the processor's
# cache, and the FFT's rounding error stays small enough for sums of 11-bit scores to be exact.
_STRIP_SLOTS = 2**17
# The next three choose between methods with the same result, so they affect speed alone.
# For a single row, direct convolution is used below this many multiplications.
_LARGEST_CONVOLUTION = 2**19
# For rows up to this many slots wide, a matrix product is used in place of the FFT.
_WIDEST_PRODUCT = 64
# Rows that start at the same slot get a strip of their own if there are at least this many.
_FEWEST_ALIGNED_ROWS = 24


class Strip(NamedTuple):
    """Rows of one jackknife group, cut to the slots in use, each beside its own recent past.

    Row i of `later` and of `earlier` belongs to `devices[i]`. Both end at the same slot, and
    `earlier` starts up to the longest lag sooner.
    """

    group: int
    devices: Integers
    later: Codes
    earlier: Codes


def strips(later: ReportRows, earlier: ReportRows, max_lag: int) -> Iterator[Strip]:
    """Every row of `later` beside the slots of `earlier` that lie up to `max_lag` before it."""
    if not len(later) or not len(earlier):
        return
    reach = stretches_within(max_lag)
    sources, found = earlier.find(later.keys[:, None] + np.arange(-reach, 1))
    groups, devices = later.groups, later.devices
    order, edges = _sort_by_group_and_start(later, groups)
    height = max(_STRIP_SLOTS // (STRETCH_SLOTS + max_lag), 1)
    for first_row, end_row in pairwise(edges):
        for start in range(first_row, end_row, height):
            rows = order[start : min(start + height, end_row)]
            codes = later.codes[rows]
            (columns,) = codes.max(axis=0).nonzero()
            if not columns.size:
                continue
            first, stop = int(columns[0]), int(columns[-1]) + 1
            is_found = found[rows]
            skipped = int(is_found.any(axis=0).argmax())
            history = earlier.codes[sources[rows, skipped:]]
            history[~is_found[:, skipped:]] = 0
            offset = (reach - skipped) * STRETCH_SLOTS
            window = slice(max(offset + first - max_lag, 0), offset + stop)
            yield Strip(
                int(groups[rows[0]]),
                devices[rows],
                codes[:, first:stop],
                history.reshape(rows.size, -1)[:, window],
            )


def strips_by_time(scan: Iterable[ReportRows], max_lag: int, starts: Integers) -> Iterator[Strip]:
    """A scan as strips. Group i has the later reports from `starts[i]` up to the next start."""
    edges = [*starts.tolist(), 2**62]
    for rows, history in with_history(scan, max_lag):
        for group, (start, stop) in enumerate(pairwise(edges)):
            first = rows.first_indices
            part = rows[(first < stop) & (first + STRETCH_SLOTS > start)].between(start, stop)
            yield from (strip._replace(group=group) for strip in strips(part, history, max_lag))


def strips_by_device(scan: Iterable[ReportRows], max_lag: int) -> Iterator[Strip]:
    """A scan as strips, whose groups are their devices' hash groups."""
    for rows, history in with_history(scan, max_lag):
        groups = rows.devices >> ORDINAL_BITS
        for group in distinct(groups).tolist():
            part = rows[groups == group]
            yield from (strip._replace(group=group) for strip in strips(part, history, max_lag))


def _sort_by_group_and_start(
    rows: ReportRows, groups: Integers
) -> tuple[NDArray[np.intp], list[int]]:
    """An order of the rows, and where to cut it: between groups, and around aligned rows.

    Rows that start at the same slot mostly have the same gaps, and `pair_sums` is faster on those.
    """
    starts = rows.first_indices + (rows.codes != 0).argmax(axis=1)
    order = np.lexsort((starts, groups))
    edges = run_edges(starts[order] * GROUPS + groups[order])
    is_aligned = np.diff(edges) >= _FEWEST_ALIGNED_ROWS
    cuts = [run_edges(groups[order]), edges[:-1][is_aligned], edges[1:][is_aligned]]
    return order, distinct(np.concatenate(cuts)).tolist()


def lagged_products(later: Floats, earlier: Floats, max_lag: int) -> Floats:
    """For each lag h from 0, the sum over rows and slots t of later[t] * earlier[t - h].

    The last columns of both arrays are the same slot. For `later` [[3, 4]], `earlier` [[2, 3, 4]]
    and `max_lag` 1, the result is [3·3 + 4·4, 3·2 + 4·3].
    """
    width, span = later.shape[1], earlier.shape[1]
    lags = min(max_lag, span - 1) + 1
    sums = np.zeros(max_lag + 1)
    if later.shape[0] == 1 and width * span < _LARGEST_CONVOLUTION:
        sums[:lags] = np.convolve(later[0], earlier[0, ::-1])[width - 1 : width - 1 + lags]
    elif width <= _WIDEST_PRODUCT:
        # Each lag is one diagonal of the product. Reading the padded matrix with rows one element
        # shorter shifts each row by one more than the last, which turns diagonals into columns.
        skewed = np.zeros((width, span + width))
        skewed[:, :span] = (later.T @ earlier)[:, ::-1]
        diagonals = skewed.reshape(-1)[:-width].reshape(width, -1).sum(axis=0)
        sums[:lags] = diagonals[width - 1 : width - 1 + lags]
    else:
        size = scipy.fft.next_fast_len(max(span, width + lags - 1), real=True)
        spectra = scipy.fft.rfft(later, size)
        np.conjugate(spectra, out=spectra)
        spectra *= scipy.fft.rfft(earlier, size)
        circular = scipy.fft.irfft(spectra.sum(axis=0), size)
        sums[:lags] = circular[span - width - np.arange(lags)]
    return sums


def pair_sums(strip: Strip, score: Score, max_lag: int) -> Floats:
    """By lag, over the pairs (a, b) of scores present: their count, Σab and Σ(a + b)."""
    later, earlier = score(strip.later), score(strip.earlier)
    products = lagged_products(later, earlier, max_lag)
    has_later, has_earlier = strip.later != 0, strip.earlier != 0
    rows = 1
    if (has_later == has_later[0]).all() and (has_earlier == has_earlier[0]).all():
        # Rows with the same gaps can be added up first.
        rows = len(later)
        later, earlier = later.sum(axis=0, keepdims=True), earlier.sum(axis=0, keepdims=True)
        has_later, has_earlier = has_later[:1], has_earlier[:1]
    in_later, in_earlier = has_later.astype(np.float64), has_earlier.astype(np.float64)
    pairs = rows * lagged_products(in_later, in_earlier, max_lag)
    ends = lagged_products(later, in_earlier, max_lag) + lagged_products(in_later, earlier, max_lag)
    return np.array([pairs, products, ends])
