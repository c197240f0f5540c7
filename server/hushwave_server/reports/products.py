"""Sums of the products of values a given lag apart, by matrix products or by Fourier transforms.

`later` and `earlier` are matrices with the same rows, whose last columns are the same slot.

For whole numbers up to about 2^10, in up to 2^10 rows and 2^18 slots, rounding gives exact sums.
A sum's terms come to about 2^38 at most, so matrix products never round. A transformed sum has
twice those terms, and is rounded under 2^11 times by 2^-53 of them: an error of 1/8 at most.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hushwave_shared.arrays import Floats

# These choose between methods with the same result, so they affect speed alone.
# A matrix product takes this many columns at a time.
_PRODUCT_COLUMNS = 64
# Transforms are quicker from this many columns, if no block is shorter than this.
_FEWEST_TRANSFORMED_COLUMNS, _SHORTEST_BLOCK = 128, 32
# But not for fewer lags than this, in this many rows or more.
_FEWEST_TRANSFORMED_LAGS, _MANY_ROWS = 96, 16
# A transform costs each slot much the same at any length, and a product of two blocks far less.
_BLOCKS_IN_MAX_LAG = 4


def columns_before(
    later: NDArray[Any], earlier: NDArray[Any], first: int, stop: int, max_lag: int
) -> slice:
    """The columns of `earlier` that pair with `later[:, first:stop]`."""
    lead = earlier.shape[1] - later.shape[1]
    return slice(max(lead + first - max_lag, 0), lead + stop)


def products_by_piece(later: Floats, earlier: Floats, max_lag: int, edges: list[int]) -> Floats:
    """For each piece and each lag h from 0, the sum of later[i, t] * earlier[i, t - h].

    A piece has the columns of `later` from one of the `edges` up to the next.
    """
    width = later.shape[1]
    if max_lag == 0:
        by_column = np.einsum("ij,ij->j", later, earlier[:, -width:], dtype=np.float64)
        return np.add.reduceat(by_column, edges[:-1])[:, None]
    has_few_products = max_lag < _FEWEST_TRANSFORMED_LAGS and len(later) >= _MANY_ROWS
    if width >= _FEWEST_TRANSFORMED_COLUMNS and not has_few_products:
        longest = max(2 ** ((max_lag - 1) // _BLOCKS_IN_MAX_LAG).bit_length(), _SHORTEST_BLOCK)
        block = math.gcd(longest, *(edge - edges[1] for edge in edges[2:-1]))
        if block >= _SHORTEST_BLOCK:
            return _by_transforms(later, earlier, max_lag, edges, block)
    return _by_matrices(later, earlier, max_lag, edges)


def _by_matrices(later: Floats, earlier: Floats, max_lag: int, edges: list[int]) -> Floats:
    sums = np.zeros((len(edges) - 1, max_lag + 1))
    piece_of_column = np.repeat(np.arange(len(sums)), np.diff(edges))
    for first in range(0, later.shape[1], _PRODUCT_COLUMNS):
        pieces = piece_of_column[first : first + _PRODUCT_COLUMNS]
        stop = first + pieces.size
        paired = earlier[:, columns_before(later, earlier, first, stop, max_lag)]
        by_column = _by_column(later[:, first:stop], paired, min(max_lag + 1, paired.shape[1]))
        membership = np.arange(pieces[0], pieces[-1] + 1)[:, None] == pieces
        by_piece = membership.astype(np.float64) @ by_column
        sums[pieces[0] : pieces[-1] + 1, : by_piece.shape[1]] += by_piece[:, ::-1]
    return sums


def _by_column(later: Floats, earlier: Floats, lags: int) -> Floats:
    """The sums over rows, for each column of `later` and each lag, the longest lag first."""
    width = later.shape[1]
    product = np.empty((width, width + lags - 1), dtype=np.result_type(later, earlier))
    product[:, : -earlier.shape[1]] = 0
    np.matmul(later.T, earlier, out=product[:, -earlier.shape[1] :])
    # Each lag is a diagonal. Rows that start one element further on turn diagonals into columns.
    row_bytes, item_bytes = product.strides
    return np.ndarray(
        (width, lags), product.dtype, buffer=product, strides=(row_bytes + item_bytes, item_bytes)
    )


def _by_transforms(
    later: Floats, earlier: Floats, max_lag: int, edges: list[int], block: int
) -> Floats:
    """Cut the columns into blocks that cross no edge, and correlate each with those before it.

    Each block is transformed once. Sums over rows and pieces are taken between the transforms and
    their inverses, so there are few inverses.
    """
    (rows, width), lead = later.shape, earlier.shape[1] - later.shape[1]
    offset = -edges[1] % block  # of the first column of `later`, within its block
    count = -(-(offset + width) // block)
    reach = min(-(-max_lag // block), -(-(lead + width) // block))
    # By frequency, block and row. `past` starts `reach` blocks before `present`.
    past = np.empty((block + 1, reach + count, rows), dtype=np.complex128)
    present = np.empty((block + 1, count, rows), dtype=np.complex128)
    _transform(earlier[:, max(lead - reach * block - offset, 0) :], offset + width, past)
    # Mostly `later` is the end of `earlier`, and then only a block that it starts inside differs.
    own = int(lead > 0 and offset > 0) if np.array_equal(later, earlier[:, lead:]) else count
    if own:
        columns = min(own * block - offset, width)
        _transform(later[:, :columns], offset + columns, present[:, :own])
        np.conjugate(present[:, :own], out=present[:, :own])
    np.conjugate(past[:, reach + own :], out=present[:, own:])

    neighbours = sliding_window_view(past, reach + 1, axis=1).swapaxes(2, 3)
    crossed = (neighbours @ present[..., None])[..., ::-1, 0]
    by_piece = np.add.reduceat(crossed, (np.array(edges[:-1]) + offset) // block, axis=1)
    # Blocks d apart give the lags d * block + k, for k from 0 up and then for k below 0.
    apart = np.fft.irfft(by_piece.conj().transpose(1, 2, 0))
    apart[:, :-1, :block] += apart[:, 1:, block:]
    lags = min(max_lag + 1, (reach + 1) * block)
    sums = np.zeros((len(apart), max_lag + 1))
    sums[:, :lags] = apart[..., :block].reshape(len(apart), -1)[:, :lags]
    return sums


def _transform(values: Floats, stop: int, spectra: NDArray[np.complex128]) -> None:
    """Fill `spectra` with the transforms of blocks of columns, each padded to twice its length.

    The values end in the last block, at `stop` modulo its length. All around them is zero.
    """
    block, (rows, width) = len(spectra) - 1, values.shape
    start = (stop - width) % block
    count = -(-(start + width) // block)
    padded = np.zeros((count, rows, 2 * block))
    head = min(-start % block, width)
    whole, tail = divmod(width - head, block)
    padded[0, :, start : start + head] = values[:, :head]
    middle = values[:, head : width - tail].reshape(rows, whole, block)
    padded[bool(head) : bool(head) + whole, :, :block] = middle.swapaxes(0, 1)
    padded[-1, :, :tail] = values[:, width - tail :]
    spectra[:, :-count] = 0
    np.fft.rfft(padded, out=spectra[:, -count:].transpose(1, 2, 0))
