"""Sums over pairs of slots a given lag apart."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import DEVICE_GROUPS, device_groups, split_keys, stretches_within
from hushwave_server.reports.products import columns_before, products_by_piece
from hushwave_server.reports.rows import ReportRows, used_columns, with_history
from hushwave_shared.arrays import Floats, Integers, distinct, run_edges
from hushwave_shared.limits import STRETCH_SLOTS

Score = Callable[[Codes], Floats]

# The `starts` of a single piece that has all time.
ONE_PIECE = np.zeros(1, dtype=np.int64)

# The most slots and rows in one strip. With this many its scores stay near the processor, and
# `products_by_piece` is exact for them.
_STRIP_SLOTS, _STRIP_ROWS = 2**18, 2**10
# The rest affect speed alone. A row of a strip has consecutive stretches, which then share
# their past: one for every so many lags, up to a limit.
_LAGS_FOR_A_STRETCH, _MOST_STRETCHES_IN_A_ROW = 64, 8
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
    present = later.codes[:, used_columns(later.codes)] != 0
    if not present.size or not len(earlier):
        return
    reach = stretches_within(max_lag)
    longest = min(max(max_lag // _LAGS_FOR_A_STRETCH, 1), _MOST_STRETCHES_IN_A_ROW)
    firsts, lengths = _runs_of_stretches(later.keys, longest)
    devices, first_indices = later.devices[firsts], later.first_indices[firsts]
    # Equally long runs may share a strip if they lie within one piece, or in the same stretches.
    # That is so just when their first piece's position plus their last piece's is the same.
    ends = first_indices, first_indices + lengths * STRETCH_SLOTS - 1
    kinds = np.searchsorted(starts[1:], ends, "right").sum(axis=0) * longest + lengths
    kinds = kinds * DEVICE_GROUPS + (device_groups(devices) if by_device else 0)
    order, cuts = _sort_by_kind_and_start(kinds, first_indices + present.argmax(axis=1)[firsts])
    for first_row, end_row in pairwise(cuts):
        length = int(lengths[order[first_row]])
        widest = (length - 1) * STRETCH_SLOTS + present.shape[1] + max_lag
        height = min(_STRIP_SLOTS // widest, _STRIP_ROWS)
        for start in range(first_row, end_row, height):
            rows = order[start : min(start + height, end_row)]
            codes = later.codes.take(firsts[rows, None] + np.arange(length), axis=0)
            codes = codes.reshape(rows.size, -1)
            used = used_columns(codes)
            if used.start == used.stop:
                continue
            wanted = later.keys[firsts[rows], None] + np.arange(-reach, length)
            sources, is_found = earlier.find(wanted)
            skipped = min(int(is_found.any(axis=0).argmax()), reach)
            history = earlier.codes.take(sources[:, skipped:], axis=0)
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
                paired = columns_before(strip.later, strip.earlier, first, stop, max_lag)
                later, earlier = strip.later[:, first:stop], strip.earlier[:, paired]
                yield Strip(piece, strip.devices, later, earlier, [0, stop - first])


def strips_by_device(scan: Iterable[ReportRows], max_lag: int) -> Iterator[Strip]:
    """A scan as strips, each with its device group as its `group`."""
    for rows, history in with_history(scan, max_lag):
        for strip in strips(rows, history, max_lag, by_device=True):
            yield strip._replace(group=int(device_groups(strip.devices[0])))


def _runs_of_stretches(keys: Integers, longest: int) -> tuple[Integers, Integers]:
    """The first of the keys that each row of a strip takes, and how many it takes.

    Time is cut every `longest` stretches. A device with all those between two cuts gets
    one row for them. Other stretches go singly, since runs of every length would share few strips.
    """
    stretches = split_keys(keys)[1]
    stretches -= stretches.min()
    edges = run_edges(keys, stretches // longest, step=1)
    cuts = stretches[edges[:-1]] // longest * longest
    lengths, whole = np.diff(edges), np.minimum(stretches.max() + 1 - cuts, longest)
    is_first = np.repeat(lengths < whole, lengths)
    is_first[edges[:-1]] = True
    (firsts,) = is_first.nonzero()
    return firsts, np.diff(firsts, append=keys.size)


def _sort_by_kind_and_start(
    kinds: Integers, starts: Integers
) -> tuple[NDArray[np.intp], list[int]]:
    """An order of the rows, and where to cut it: between kinds, and around aligned rows.

    Rows that start at the same slot mostly have the same gaps, and `pair_sums` is faster on those.
    """
    order = np.lexsort((starts, kinds))
    edges = run_edges(starts[order], kinds[order])
    is_aligned = np.diff(edges) >= _FEWEST_ALIGNED_ROWS
    cuts = [run_edges(kinds[order]), edges[:-1][is_aligned], edges[1:][is_aligned]]
    return order, distinct(np.concatenate(cuts)).tolist()


def lagged_products(later: Floats, earlier: Floats, max_lag: int) -> Floats:
    """For each lag h from 0, the sum over rows and slots t of later[t] * earlier[t - h].

    The last columns of both arrays are the same slot. For `later` [[3, 4]], `earlier` [[2, 3, 4]]
    and `max_lag` 1, the result is [3·3 + 4·4, 3·2 + 4·3].
    """
    products: Floats = products_by_piece(later, earlier, max_lag, [0, later.shape[1]])[0]
    return products


def pair_sums(strip: Strip, score: Score, max_lag: int) -> Integers:
    """A row for each piece, over the pairs (a, b) of scores present.

    It has their count by lag, then Σab by lag, then Σ(a + b) by lag.
    """
    is_full = (strip.later.min(axis=1) > 0) & (strip.earlier.min(axis=1) > 0)
    sums = np.zeros((len(strip.edges) - 1, 3 * (max_lag + 1)))
    for chosen, add_up in ((is_full, _sum_full_rows), (~is_full, _sum_rows_with_gaps)):
        if chosen.any():
            rows = slice(None) if chosen.all() else chosen
            some = strip._replace(later=strip.later[rows], earlier=strip.earlier[rows])
            sums += np.rint(np.hstack(add_up(some, score, max_lag)))
    return sums.astype(np.int64)


def _sum_full_rows(strip: Strip, score: Score, max_lag: int) -> tuple[Floats, Floats, Floats]:
    later, earlier = _look_up(strip, score)
    ones = np.ones(len(later))
    pairs, ends = _sums_without_gaps(ones @ later, ones @ earlier, max_lag, strip.edges)
    return pairs * len(later), products_by_piece(later, earlier, max_lag, strip.edges), ends


def _sum_rows_with_gaps(strip: Strip, score: Score, max_lag: int) -> tuple[Floats, Floats, Floats]:
    def products(later: NDArray[Any], earlier: NDArray[Any]) -> Floats:
        return np.rint(products_by_piece(later, earlier, max_lag, strip.edges))

    later, earlier = _look_up(strip, score)
    score_products = products(later, earlier)
    in_later, in_earlier = _look_up(strip, _presence)
    if (in_later == in_later[0]).all() and (in_earlier == in_earlier[0]).all():
        # Rows with the same gaps can be added up first.
        in_later, in_earlier, ones = in_later[:1], in_earlier[:1], np.ones((1, len(later)))
        ends = products(ones @ later, in_earlier) + products(in_later, ones @ earlier)
        return len(later) * products(in_later, in_earlier), score_products, ends
    # As (a + 1)(b + 1) = ab + (a + b) + 1, one more product gives Σ(a + b).
    pairs = products(in_later, in_earlier)
    shifted = products(later + in_later, earlier + in_earlier)
    return pairs, score_products, shifted - score_products - pairs


def _look_up(strip: Strip, values: Callable[[Codes], NDArray[Any]]) -> tuple[Floats, Floats]:
    """The values of `later` and of `earlier`. Mostly the one is the end of the other."""
    earlier, end = values(strip.earlier), np.s_[:, -strip.later.shape[1] :]
    is_end = np.array_equal(strip.later, strip.earlier[end])
    return earlier[end] if is_end else values(strip.later), earlier


def _presence(codes: Codes) -> NDArray[np.float32]:
    """Single precision is twice as quick, and exact for a count of a strip's rows."""
    return np.asarray(codes != 0, np.float32)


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
