"""What devices, analysts and the server must agree on.

Streams and their kernels, batches and their wire forms, questions and their results, limits, and
the few helpers that both sides use. It imports neither the client nor the server, nor scipy.
"""

from hushwave_shared.errors import HushwaveError, InvalidInput, LimitExceeded
from hushwave_shared.kernels import LaplaceKernel, QuantileKernel, RangeKernel, SketchKernel
from hushwave_shared.stream import Stream, StreamInfo
from hushwave_shared.wire import BATCH_MEDIA_TYPE, encode_batch

__all__ = [
    "BATCH_MEDIA_TYPE",
    "HushwaveError",
    "InvalidInput",
    "LaplaceKernel",
    "LimitExceeded",
    "QuantileKernel",
    "RangeKernel",
    "SketchKernel",
    "Stream",
    "StreamInfo",
    "encode_batch",
]
