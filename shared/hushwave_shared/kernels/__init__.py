"""The kernels: all the code that turns a reading into a report."""

from typing import Annotated

from pydantic import Field

from hushwave_shared.kernels.base import Axis, Mechanism
from hushwave_shared.kernels.laplace import LaplaceKernel
from hushwave_shared.kernels.quantile import QuantileKernel
from hushwave_shared.kernels.range import RangeKernel

Kernel = Annotated[LaplaceKernel | QuantileKernel | RangeKernel, Field(discriminator="name")]

__all__ = ["Axis", "Kernel", "LaplaceKernel", "Mechanism", "QuantileKernel", "RangeKernel"]
