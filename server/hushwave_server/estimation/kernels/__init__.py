"""How each kernel's reports are scored and inverted."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

from hushwave_server.estimation.kernels.base import Model
from hushwave_server.estimation.kernels.laplace import LaplaceModel
from hushwave_server.estimation.kernels.quantile import QuantileModel
from hushwave_server.estimation.kernels.range import RangeModel
from hushwave_shared import Stream
from hushwave_shared.kernels import Kernel

MODELS: dict[str, type[Model]] = {
    "laplace": LaplaceModel,
    "quantile": QuantileModel,
    "range": RangeModel,
}


def scoring_for(stream: Stream) -> Model:
    return _model(stream.kernel, stream.alpha)


@lru_cache(maxsize=128)
def _model(kernel: Kernel, alpha: float) -> Model:
    return cast(Callable[[Any, float], Model], MODELS[kernel.name])(kernel, alpha)
