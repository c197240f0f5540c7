"""A stream's reports, read from their CSV export."""

import io
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hushwave_shared.spreadsheet import unescape_formula
from hushwave_shared.stream import Stream

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Export:
    """What `Analyst.export` returns: arrays with one element for each report.

    z1 and z2 are the values that the JSON form of a report carries (docs/protocol.md).
    """

    stream: Stream
    device: NDArray[np.object_]
    index: NDArray[np.int64]
    z1: NDArray[Any]
    z2: NDArray[Any]

    @classmethod
    def read(cls, stream: Stream, file: io.BytesIO) -> Self:
        """Parse the server's CSV, whose header is device,index,z1,z2."""
        z_type = np.int64 if stream.mechanism.z1.steps_per_unit == 1 else np.float64
        row_type = np.dtype(
            [("device", object), ("index", np.int64), ("z1", z_type), ("z2", z_type)]
        )
        rows = np.empty(0, row_type)
        header = file.readline()
        if len(header) < len(file.getbuffer()):  # numpy warns if there are no rows to read
            rows = np.loadtxt(
                file,
                row_type,
                comments=None,
                delimiter=",",
                quotechar='"',
                encoding="utf-8",
                ndmin=1,
                # Cached, so that all the rows of a device share one string in memory.
                converters={0: cache(unescape_formula)},
            )
        return cls(stream, *(rows[name].copy() for name in ("device", "index", "z1", "z2")))

    def __len__(self) -> int:
        return self.index.size

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table. A timed stream adds `time`: when each slot or epoch starts, locally."""
        import pandas as pd

        frame = pd.DataFrame(
            {"device": self.device, "index": self.index, "z1": self.z1, "z2": self.z2}
        )
        if self.stream.interval_seconds is not None:
            times = pd.DatetimeIndex(
                self.stream.time_at(self.stream.first_slot_of(self.index)), tz="UTC"
            )
            frame.insert(2, "time", times.tz_convert(self.stream.timezone or "UTC"))
        return frame
