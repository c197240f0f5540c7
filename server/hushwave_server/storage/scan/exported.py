"""Reports as the columns of an export."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Coding
from hushwave_server.storage.catalog import devices, streams
from hushwave_server.storage.catalog.streams import StoredStream
from hushwave_server.storage.scan.tile_reader import Connect, scan
from hushwave_shared.arrays import Integers
from hushwave_shared.queries import Selection

# An export makes a Python object or two for each report, so its chunks are smaller.
_ROWS_PER_EXPORT = 256


@dataclass(frozen=True)
class ReportColumns:
    """Exported reports, one element of each array for each, in the units of the JSON form."""

    device: NDArray[np.object_]
    index: Integers
    z1: NDArray[Any]
    z2: NDArray[Any]


def export(
    connect: Connect, stream: StoredStream, selection: Selection
) -> Generator[ReportColumns, None, None]:
    """The selected reports with their devices' names.

    No transaction stays open between chunks, so a slow download costs the database nothing.
    """
    mechanism = stream.parameters.mechanism
    coding, per_unit = Coding(mechanism), mechanism.z1.steps_per_unit
    for chunk in scan(connect, stream, selection):
        with connect() as connection:
            name_of = devices.find_names(connection, stream.key, np.unique(chunk.devices).tolist())
        # A device that was erased a moment ago has no name any more.
        chunk = chunk[np.isin(chunk.devices, list(name_of))]
        for start in range(0, len(chunk), _ROWS_PER_EXPORT):
            part = chunk[start : start + _ROWS_PER_EXPORT]
            rows, columns = part.codes.nonzero()
            names = np.array([name_of[number] for number in part.devices.tolist()], dtype=object)
            steps = coding.unpack(part.codes[rows, columns])
            z1, z2 = (z if per_unit == 1 else z / per_unit for z in steps)
            yield ReportColumns(names[rows], part.first_indices[rows] + columns, z1, z2)
    with connect() as connection:
        # Raises if the stream was deleted meanwhile, so that a partial export cannot look complete.
        streams.read_progress(connection, stream)
