"""What the server knows of every kernel: how to score its reports, and how to read the scores."""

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


class KernelModel(ABC):
    """Reads the sums of a kernel's scores, at one α, as statements about the readings."""

    law: ClassVar[Literal["gaussian", "none"]]
    noise_ratio: float  # as in `Fit`, for readings that suit the kernel's parameters

    @abstractmethod
    def fit(self, marginals: Marginals, level: float) -> Fit: ...

    @abstractmethod
    def bin_means(self, marginals: Marginals, sizes: Integers, totals: Floats) -> Quantity | None:
        """The mean reading in each of several bins, from their counts and Σs by group."""

    @classmethod
    @abstractmethod
    def suggest(cls, options: PlanOptions) -> tuple[Kernel, float]:
        """Parameters for readings like those described, and the noise ratio that they give."""
