"""What the server knows of every kernel: how to score its reports, and how to read the scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from hushwave_server.estimation.codes import Codes, Coding
from hushwave_server.estimation.jackknife import Quantity
from hushwave_server.estimation.lagged import Floats
from hushwave_server.estimation.link import Link
from hushwave_server.estimation.moments import Marginals
from hushwave_server.estimation.sheets import Integers
from hushwave_shared.kernels import Kernel, Mechanism
from hushwave_shared.queries import PlanOptions
from hushwave_shared.results import Histogram, Interval

LARGEST_SCORE = 1024


@dataclass(frozen=True)
class Fit:
    """The law of one reading. None stands for what the reports cannot tell."""

    # The variance of a score over the link's slope, as best guessed: near white noise, ρ̂(h) has
    # this standard error times 1/√pairs. Infinite where more reports would not help.
    noise_ratio: float
    # Where the variance or the link is unknown, about how many times these reports would tell it.
    shortfall: float = 0
    advice: str | None = None  # which parameter is off, if one is, and which way to move it
    mean: Interval | None = None
    variance: Interval | None = None
    variances: Floats | None = None  # replicates
    link: Link | None = None
    histogram: Histogram | None = None

    @property
    def is_hopeless(self) -> bool:
        return self.noise_ratio == np.inf


class Model(ABC):
    """A kernel at one α. Its scores and cells are part of the stored format."""

    law: ClassVar[Literal["gaussian", "none"]]
    cell_count: int
    noise_ratio: float  # as in `Fit`, for readings that suit the kernel's parameters
    _scores: Floats
    _cells: NDArray[np.intp]

    def score(self, codes: Codes) -> Floats:
        return self._scores.take(codes)

    def cell(self, codes: Codes) -> NDArray[np.intp]:
        return self._cells.take(codes)

    @abstractmethod
    def fit(self, marginals: Marginals, level: float) -> Fit: ...

    @abstractmethod
    def bin_means(self, marginals: Marginals, sizes: Integers, totals: Floats) -> Quantity | None:
        """The mean reading in each of several bins, from their counts and Σs by group."""

    @classmethod
    @abstractmethod
    def suggest(cls, options: PlanOptions) -> tuple[Kernel, float]:
        """Parameters for readings like those described, and the noise ratio that they give."""


def by_code(mechanism: Mechanism, table: NDArray[Any]) -> NDArray[Any]:
    """A table by z1 and z2, each of one byte, as a look-up by code that gives 0 for no report."""
    z1, z2 = np.meshgrid(*map(np.arange, table.shape), indexing="ij")
    codes = Coding(mechanism).pack(z1, z2)
    lookup = np.zeros(int(codes.max()) + 1, dtype=table.dtype)
    lookup[codes] = table
    return lookup


def portable_exp(power: float) -> float:
    """The same to the last bit on every platform, which math.exp is not."""
    return float(Context(prec=30).exp(Decimal(power)))
