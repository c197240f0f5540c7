"""The kernels, which turn readings into reports. Each has a module and a place in `Kernel`.

`base` says what a kernel provides, and `noise` is their only source of noise. Of the rest of the
package they import only `errors` and `limits`.
"""

from typing import Annotated

from pydantic import Field

from hushwave_shared.kernels.base import Axis, Mechanism
from hushwave_shared.kernels.laplace import LaplaceKernel
from hushwave_shared.kernels.quantile import QuantileKernel
from hushwave_shared.kernels.range import RangeKernel
from hushwave_shared.kernels.sketch import SketchKernel

Kernel = Annotated[
    LaplaceKernel | QuantileKernel | RangeKernel | SketchKernel, Field(discriminator="name")
]

__all__ = [
    "Axis",
    "Kernel",
    "LaplaceKernel",
    "Mechanism",
    "QuantileKernel",
    "RangeKernel",
    "SketchKernel",
]
