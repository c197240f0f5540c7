"""What every kernel's scoring provides."""

from decimal import Context, Decimal
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes, Coding
from hushwave_shared.arrays import Floats
from hushwave_shared.kernels import Mechanism

# Scores are scaled to this size and rounded: fine enough to lose next to nothing, and small enough
# for sums of their products to be exact. Part of the stored format.
LARGEST_SCORE = 1024

_Number = TypeVar("_Number", bound=np.generic)


class Scoring:
    """Gives each report a score, to be summed, and a category, to be counted.

    The stored sums are made of these, so to change either is to change the stored format.
    """

    category_count: int
    slot_term_count = 2
    _scores: Floats
    _spreads: Floats
    _categories: NDArray[np.intp]

    def score(self, codes: Codes) -> Floats:
        """Whole numbers within ±LARGEST_SCORE, in the shape of `codes`; 0 for no report."""
        return look_up(self._scores, codes)

    def spread(self, codes: Codes) -> Floats:
        """Like `score`, but never negative, and larger for readings far from the middle."""
        return look_up(self._spreads, codes)

    def slot_terms(self, codes: Codes) -> tuple[Floats, Floats]:
        """What is summed by slot, for profiles and series: the score and the spread."""
        return self.score(codes), self.spread(codes)

    def category(self, codes: Codes) -> NDArray[np.intp]:
        """From 0 up to `category_count`, in the shape of `codes`; 0 for no report too."""
        return look_up(self._categories, codes)


def look_up(table: NDArray[_Number], positions: NDArray[np.integer]) -> NDArray[_Number]:
    # Every position is in the table. Wrapping is just the quickest of numpy's ways to make sure.
    return table.take(positions, mode="wrap")


def by_code(mechanism: Mechanism, table: NDArray[Any]) -> NDArray[Any]:
    """Turn a table indexed by one-byte z1 and z2 into one indexed by code, with 0 for no report."""
    z1, z2 = np.meshgrid(*map(np.arange, table.shape), indexing="ij")
    codes = Coding(mechanism).pack(z1, z2)
    lookup = np.zeros(int(codes.max()) + 1, dtype=table.dtype)
    lookup[codes] = table
    return lookup


def portable_exp(power: float) -> float:
    """e ** power, the same to the last bit on every platform, which math.exp is not."""
    return float(Context(prec=30).exp(Decimal(power)))
