"""What estimation needs from every kernel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.uncertainty.jackknife import Quantity
from hushwave_server.estimation.uncertainty.moments import Marginals
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.kernels import Kernel
from hushwave_shared.queries import PlanOptions
from hushwave_shared.results import Histogram, Interval

# `Fit.shortfall` aims to put a statistic this many standard errors from its limit. It is above
# CLEAR_OF_ZERO, so that the reports asked for are likely to be enough.
WELL_CLEAR = 5


@dataclass(frozen=True)
class Fit:
    """The distribution of one reading, in its own unit. None marks what cannot be estimated."""

    # The best guess at a score's variance over the link's slope. Near white noise, the standard
    # error of ρ̂(h) is this over √pairs. Infinite where more reports would not help.
    noise_ratio: float
    # Where the variance or the link is None, the factor by which the reports must grow to give it.
    shortfall: float = 0
    advice: str | None = None  # which parameter is off, if one is, and which way to move it
    mean: Interval | None = None
    variance: Interval | None = None
    variances: Floats | None = None  # replicates of the variance
    link: Link | None = None
    histogram: Histogram | None = None

    @property
    def is_hopeless(self) -> bool:
        return self.noise_ratio == np.inf


class KernelModel(ABC):
    """Reads the sums of a kernel's scores as statements about the readings.

    A subclass is constructed from the kernel and α, and is shared by all streams that have them.
    """

    assumed_distribution: ClassVar[Literal["gaussian", "none"]]
    noise_ratio: float  # as in `Fit`, for readings that suit the kernel's parameters

    @abstractmethod
    def fit(self, marginals: Marginals, level: float) -> Fit:
        """Estimate the distribution of one reading, with intervals at `level`."""

    @abstractmethod
    def bin_means(self, marginals: Marginals, sizes: Integers, totals: Floats) -> Quantity | None:
        """The mean reading in each of several bins of time, or None if none can be estimated.

        `sizes` and `totals` are the counts of reports and the sums of scores, by group and bin.
        """

    @classmethod
    @abstractmethod
    def suggest(cls, options: PlanOptions) -> tuple[Kernel, float]:
        """Parameters for readings like those described, and the noise ratio that they give."""
