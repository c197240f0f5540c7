"""For each kernel, a model that turns sums of scores into statements about the readings.

To add one, subclass `base.KernelModel` (or `gaussian.GaussianModel`, if it assumes normal readings)
and list it in `MODELS`. The scores themselves are defined in `reports.scores`. Of `estimation`,
this package may import only `uncertainty`.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

from hushwave_server.estimation.kernels.base import KernelModel
from hushwave_server.estimation.kernels.laplace import LaplaceModel
from hushwave_server.estimation.kernels.quantile import QuantileModel
from hushwave_server.estimation.kernels.range import RangeModel
from hushwave_server.estimation.kernels.sketch import SketchModel
from hushwave_shared import Stream
from hushwave_shared.kernels import Kernel

MODELS: dict[str, type[KernelModel]] = {
    "laplace": LaplaceModel,
    "quantile": QuantileModel,
    "range": RangeModel,
    "sketch": SketchModel,
}


def model_for(stream: Stream) -> KernelModel:
    return _model(stream.kernel, stream.alpha)


@lru_cache(maxsize=128)
def _model(kernel: Kernel, alpha: float) -> KernelModel:
    return cast(Callable[[Any, float], KernelModel], MODELS[kernel.name])(kernel, alpha)
