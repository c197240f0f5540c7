"""Sums over pairs of slots a given lag apart."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import DEVICE_GROUPS, device_groups, stretches_within
from hushwave_server.reports.rows import ReportRows, used_columns, with_history
from hushwave_shared.arrays import Floats, Integers, distinct, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

Score = Callable[[Codes], Floats]

# The `starts` of a single piece that has all time.
ONE_PIECE = np.zeros(1, dtype=np.int64)

# The slots in one strip, over all its rows. With this many its scores stay near the processor, and
# the FFT's rounding error stays small enough for sums of 11-bit scores to be exact.
_STRIP_SLOTS = 2**18
# The rest choose between methods with the same result, so they affect speed alone.
# A matrix product takes this many columns at a time. For pieces wider than that, the FFT is quicker
# if there are fewer rows or more lags than these.
_PRODUCT_COLUMNS = 64
_FEWEST_PRODUCT_ROWS, _MOST_PRODUCT_LAGS = 32, 768
# Rows that start at the same slot get a strip of their own if there are at least this many.
_FEWEST_ALIGNED_ROWS = 24


class Strip(NamedTuple):
    """Rows cut to the slots in use, each beside its own recent past.

    Row i of `later` and of `earlier` belongs to `devices[i]`. Both end at the same slot, and
    `earlier` starts up to the longest lag sooner. The columns of `later` may span several pieces
    of time: piece `group + j` has those from `edges[j]` up to `edges[j + 1]`.
    """

    group: int
    devices: Integers
    later: Codes
    earlier: Codes
    edges: list[int]


def strips(
    later: ReportRows,
    earlier: ReportRows,
    max_lag: int,
    starts: Integers = ONE_PIECE,
    by_device: bool = False,
) -> Iterator[Strip]:
    """Every row of `later` beside the slots of `earlier` that lie up to `max_lag` before it.

    Piece i of time runs from `starts[i]` up to the next start. With `by_device`, a strip's devices
    are all of one device group.
    """
    if not len(later) or not len(earlier):
        return
    reach = stretches_within(max_lag)
    sources, found = earlier.find(later.keys[:, None] + np.arange(-reach, 1))
    devices, first_indices = later.devices, later.first_indices
    # Rows may share a strip if they lie within the same piece, or in the same stretch.
    pieces = np.searchsorted(
        starts[1:], first_indices + np.array([[0], [STRETCH_SLOTS - 1]]), "right"
    )
    kinds = pieces.sum(axis=0) * DEVICE_GROUPS + (device_groups(devices) if by_device else 0)
    order, run_starts = _sort_by_kind_and_start(later, kinds)
    height = max(_STRIP_SLOTS // (STRETCH_SLOTS + max_lag), 1)
    for first_row, end_row in pairwise(run_starts):
        for start in range(first_row, end_row, height):
            rows = order[start : min(start + height, end_row)]
            codes = later.codes[rows]
            used = used_columns(codes)
            if used.start == used.stop:
                continue
            is_found = found[rows]
            skipped = int(is_found.any(axis=0).argmax())
            history = earlier.codes.take(sources[rows, skipped:], axis=0)
            history[~is_found[:, skipped:]] = 0
            offset = (reach - skipped) * STRETCH_SLOTS
            history = history.reshape(rows.size, -1)
            history = history[:, max(offset + used.start - max_lag, 0) : offset + used.stop]
            index, width = first_indices[rows[0]] + used.start, used.stop - used.start
            if not history[:, 0].any():
                # Empty slots at its start would count as gaps, which take longer.
                history = history[:, used_columns(history[:, : 1 - width or None]).start :]
            first, last = np.searchsorted(starts[1:], [index, index + width - 1], "right").tolist()
            yield Strip(
                first,
                devices[rows],
                codes[:, used],
                history,
                [0, *(starts[first + 1 : last + 1] - index).tolist(), width],
            )


def strips_by_time(scan: Iterable[ReportRows], max_lag: int, starts: Integers) -> Iterator[Strip]:
    """A scan as strips of one piece each. Piece i runs from `starts[i]` up to the next start."""
    for rows, history in with_history(scan, max_lag):
        for strip in strips(rows, history, max_lag, starts):
            for piece, (first, stop) in enumerate(pairwise(strip.edges), strip.group):
                earlier = strip.earlier[:, _columns_before(strip[2:4], first, stop, max_lag)]
                later = strip.later[:, first:stop]
                yield Strip(piece, strip.devices, later, earlier, [0, stop - first])


def strips_by_device(scan: Iterable[ReportRows], max_lag: int) -> Iterator[Strip]:
    """A scan as strips, each with its device group as its `group`."""
    for rows, history in with_history(scan, max_lag):
        for strip in strips(rows, history, max_lag, by_device=True):
            yield strip._replace(group=int(device_groups(strip.devices[0])))


def _sort_by_kind_and_start(
    rows: ReportRows, kinds: Integers
) -> tuple[NDArray[np.intp], list[int]]:
    """An order of the rows, and where to cut it: between kinds, and around aligned rows.

    Rows that start at the same slot mostly have the same gaps, and `pair_sums` is faster on those.
    """
    starts = rows.first_indices + (rows.codes != 0).argmax(axis=1)
    order = np.lexsort((starts, kinds))
    edges = run_edges(starts[order], kinds[order])
    is_aligned = np.diff(edges) >= _FEWEST_ALIGNED_ROWS
    cuts = [run_edges(kinds[order]), edges[:-1][is_aligned], edges[1:][is_aligned]]
    return order, distinct(np.concatenate(cuts)).tolist()


def _columns_before(
    both: tuple[Floats, Floats] | tuple[Codes, Codes], first: int, stop: int, max_lag: int
) -> slice:
    """Given (later, earlier), the columns of `earlier` that pair with `later[:, first:stop]`."""
    later, earlier = both
    lead = earlier.shape[1] - later.shape[1]
    return slice(max(lead + first - max_lag, 0), lead + stop)


def lagged_products(later: Floats, earlier: Floats, max_lag: int) -> Floats:
    """For each lag h from 0, the sum over rows and slots t of later[t] * earlier[t - h].

    The last columns of both arrays are the same slot. For `later` [[3, 4]], `earlier` [[2, 3, 4]]
    and `max_lag` 1, the result is [3·3 + 4·4, 3·2 + 4·3].
    """
    products: Floats = _products_by_piece(later, earlier, max_lag, [0, later.shape[1]])[0]
    return products


def _products_by_piece(later: Floats, earlier: Floats, max_lag: int, edges: list[int]) -> Floats:
    """`lagged_products` for each piece of the columns of `later`, from one edge to the next."""
    rows, width = later.shape
    sums = np.zeros((len(edges) - 1, max_lag + 1))

    def columns(first: int, stop: int) -> tuple[Floats, Floats, int]:
        paired = earlier[:, _columns_before((later, earlier), first, stop, max_lag)]
        return later[:, first:stop], paired, min(max_lag + 1, paired.shape[1])

    if max_lag == 0:
        sums[:, 0] = np.add.reduceat(
            np.einsum("ij,ij->j", *columns(0, width)[:2], dtype=np.float64), edges[:-1]
        )
    elif width > _PRODUCT_COLUMNS * len(sums) and (
        rows < _FEWEST_PRODUCT_ROWS or max_lag > _MOST_PRODUCT_LAGS
    ):
        for piece, ends in enumerate(pairwise(edges)):
            products = _products_by_fft(*columns(*ends))
            sums[piece, : products.size] = products
    else:
        piece_of_column = np.repeat(np.arange(len(sums)), np.diff(edges))
        for first in range(0, width, _PRODUCT_COLUMNS):
            pieces = piece_of_column[first : first + _PRODUCT_COLUMNS]
            by_column = _products_by_column(*columns(first, first + pieces.size))
            membership = np.arange(pieces[0], pieces[-1] + 1)[:, None] == pieces
            by_piece = membership.astype(np.float64) @ by_column
            sums[pieces[0] : pieces[-1] + 1, : by_piece.shape[1]] += by_piece[:, ::-1]
    return sums


def _products_by_column(later: Floats, earlier: Floats, lags: int) -> Floats:
    """The sums over rows, for each column of `later` and each lag, the longest lag first."""
    width = later.shape[1]
    product = np.empty((width, width + lags - 1), dtype=later.dtype)
    product[:, : -earlier.shape[1]] = 0
    np.matmul(later.T, earlier, out=product[:, -earlier.shape[1] :])
    # Each lag is a diagonal. Rows that start one element further on turn diagonals into columns.
    row_bytes, item_bytes = product.strides
    return np.ndarray(
        (width, lags), product.dtype, buffer=product, strides=(row_bytes + item_bytes, item_bytes)
    )


def _products_by_fft(later: Floats, earlier: Floats, lags: int) -> Floats:
    width, span = later.shape[1], earlier.shape[1]
    size = scipy.fft.next_fast_len(max(span, width + lags - 1), real=True)
    spectra = scipy.fft.rfft(np.asarray(later, np.float64), size)
    np.conjugate(spectra, out=spectra)
    spectra *= scipy.fft.rfft(np.asarray(earlier, np.float64), size)
    products: Floats = scipy.fft.irfft(spectra.sum(axis=0), size)[span - width - np.arange(lags)]
    return products


def pair_sums(strip: Strip, score: Score, max_lag: int) -> Integers:
    """A row for each piece, over the pairs (a, b) of scores present.

    It has their count by lag, then Σab by lag, then Σ(a + b) by lag.
    """
    products = partial(_products_by_piece, max_lag=max_lag, edges=strip.edges)
    later, earlier = score(strip.later), score(strip.earlier)
    score_products = products(later, earlier)
    is_full = (strip.later.min(axis=1) > 0) & (strip.earlier.min(axis=1) > 0)
    pairs, ends = np.zeros((2, *score_products.shape))
    if is_full.any():
        totals = is_full @ later, is_full @ earlier
        pairs, ends = _sums_without_gaps(*totals, max_lag, strip.edges)
        pairs *= is_full.sum()
    if not is_full.all():
        has_gaps = ~is_full if is_full.any() else slice(None)
        later, earlier = later[has_gaps], earlier[has_gaps]
        has_later, has_earlier = strip.later[has_gaps] != 0, strip.earlier[has_gaps] != 0
        rows = 1
        if (has_later == has_later[0]).all() and (has_earlier == has_earlier[0]).all():
            # Rows with the same gaps can be added up first.
            rows = len(later)
            later, earlier = later.sum(axis=0, keepdims=True), earlier.sum(axis=0, keepdims=True)
            has_later, has_earlier = has_later[:1], has_earlier[:1]
        later, earlier, in_later, in_earlier = map(
            _single, (later, earlier, has_later, has_earlier)
        )
        pairs += rows * products(in_later, in_earlier)
        ends += products(later, in_earlier) + products(in_later, earlier)
    sums: Integers = np.rint(np.hstack([pairs, score_products, ends])).astype(np.int64)
    return sums


def _single(values: NDArray[Any]) -> NDArray[Any]:
    """Single precision is twice as quick, and exact for a strip's sums of scores in one column."""
    return values.astype(np.float32)


def _sums_without_gaps(
    later: Floats, earlier: Floats, max_lag: int, edges: list[int]
) -> tuple[Floats, Floats]:
    """By piece and lag, the count of pairs and Σ(a + b), for one row with a score in every slot."""
    # The column of `earlier` that pairs with the first of `later`, which may lie before its start.
    shifts = earlier.size - later.size - np.arange(max_lag + 1)
    # At each lag, the columns of `later` before the first that has a partner count for nothing.
    bounds = np.maximum(np.array(edges)[:, None], -shifts)
    running_later, running_earlier = (np.append(0, np.cumsum(row)) for row in (later, earlier))
    running = running_later.take(bounds, mode="clip") + running_earlier.take(bounds + shifts)
    return (bounds[1:] - bounds[:-1]).astype(np.float64), running[1:] - running[:-1]
