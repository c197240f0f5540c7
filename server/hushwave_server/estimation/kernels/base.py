"""What estimation needs from every kernel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from hushwave_server.estimation.kernels.bins import BinMeans, BinTotals
from hushwave_server.estimation.kernels.link import Link
from hushwave_server.estimation.uncertainty.moments import Marginals
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.kernels import Kernel
from hushwave_shared.queries import PlanOptions
from hushwave_shared.results import Clipped, Finding, Histogram, Interval, Quantiles

# `Fit.shortfall` aims to put a statistic this many standard errors from its limit. It is above
# CLEAR_OF_ZERO, so that the reports asked for are likely to be enough.
WELL_CLEAR = 5
QUANTILE_PROBABILITIES = np.array([0.5, 0.9, 0.95, 0.99])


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
    clipped: Clipped | None = None
    quantiles: Quantiles | None = None
    findings: list[Finding] = field(default_factory=list)


class Suggestion(NamedTuple):
    """Parameters for readings like those that a plan describes, and the noise that they give."""

    kernel: Kernel
    noise_ratio: float  # as in `Fit`
    reading_noise: float  # the standard error of a mean, times the square root of its reports
    is_like_load: bool = False  # the readings have a floor and a long tail


class KernelModel(ABC):
    """Reads the sums of a kernel's scores as statements about the readings.

    A subclass is constructed from the kernel and α, and is shared by all streams that have them.
    """

    assumed_distribution: ClassVar[Literal["gaussian", "none"]]
    noise_ratio: float  # as in `Fit`, for readings that suit the kernel's parameters
    most_useful_error = np.inf  # a mean with a larger standard error is not worth showing
    no_totals: ClassVar[str | None] = None  # why the readings' sum cannot be told, if it cannot

    @abstractmethod
    def fit(self, marginals: Marginals, level: float) -> Fit:
        """Estimate the distribution of one reading, with intervals at `level`."""

    @abstractmethod
    def bin_means(self, totals: BinTotals, category_counts: Integers) -> BinMeans:
        """The mean of the readings in each of several bins of time, none of them empty.

        `category_counts` are of the reports of all the bins together.
        """

    @classmethod
    @abstractmethod
    def suggest(cls, options: PlanOptions) -> Suggestion:
        """Parameters for readings like those described."""
