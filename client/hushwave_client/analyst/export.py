"""A stream's reports, read from their CSV export."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hushwave_client.errors import Interrupted
from hushwave_shared.spreadsheet import unescape_formula
from hushwave_shared.stream import Stream

if TYPE_CHECKING:
    import pandas as pd

# Neighbouring rows whose first cell, which the server always quotes, is the same. Reading a name
# once for them all halves the time of parsing.
_ROWS_OF_ONE_DEVICE = re.compile(r'^((?>"[^"]*+")++),.*(?>\n\1,.*)*+', re.MULTILINE)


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
    def read(cls, stream: Stream, chunks: Iterable[bytes]) -> Self:
        """Parse the `whole_rows` of the server's CSV, each chunk while it writes the next."""
        z_type = np.int64 if stream.mechanism.z1.steps_per_unit == 1 else np.float64
        row_type = np.dtype([("index", np.int64), ("z1", z_type), ("z2", z_type)])
        # Cached, so that all the rows of a device share one string in memory.
        name_in = cache(_name_in)
        names, row_counts, parts = [], [], [np.empty(0, row_type)]
        for lines in map(bytes.decode, chunks):
            for run in _ROWS_OF_ONE_DEVICE.finditer(lines):
                names.append(name_in(run[1]))
                row_counts.append(run[0].count("\n") + 1)
            parts.append(
                np.loadtxt(
                    lines.split("\n"),
                    row_type,
                    comments=None,
                    delimiter=",",
                    quotechar='"',
                    usecols=(1, 2, 3),
                    ndmin=1,
                )
            )
        numbers = (np.concatenate([part[name] for part in parts]) for name in ("index", "z1", "z2"))
        return cls(stream, np.array(names, object).repeat(np.array(row_counts, int)), *numbers)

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


def whole_rows(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes, cut only at the ends of rows. No name holds a line feed."""
    rest = b""
    for chunk in chunks:
        rows, line_feed, rest = (rest + chunk).rpartition(b"\n")
        if rows:
            yield rows + line_feed
    # A proxy that ends its answers by closing the connection hides that the server's was cut.
    if rest:
        raise Interrupted("the export ends in the middle of a row; ask for it again")


def _name_in(quoted_cell: str) -> str:
    return unescape_formula(quoted_cell[1:-1].replace('""', '"'))
