"""What a register's values look like, beside those of use. `evidence` draws the conclusion."""

from collections.abc import Iterator
from math import log2

import numpy as np
from numpy.typing import NDArray

from hushwave_client.files.errors import Mask
from hushwave_client.files.normalize.intervals import DAY
from hushwave_client.files.normalize.rows import MOST_DEVICES_EXAMINED, FileRows
from hushwave_client.meters.spacing import is_about
from hushwave_shared.arrays import Floats, Integers

# Looser thresholds would ask about more ordinary signals, and stricter ones would let more
# registers pass for use.
_SAMPLES_EXAMINED = 100_000
_RISES_BEYOND_CHANCE = 7  # eight readings in random order rise throughout once in 40,000 files
_RISES_PER_SLIP = 100
_RISES_PER_RESTART = 5
# For a number of rises: how many of its usual rises high a register stands, at the least.
_LEVEL_IN_RISES = {1: 1000, 2: 100, 4: 20}
_START_OF_COUNT_IN_RISES = 10


def register_rows(rows: FileRows, values: Floats, is_named: bool) -> slice | None:
    """Rows that look like a register: the file's first, all together, or else one device's."""
    for part in _suspects(rows, values):
        # Some meters count what is used as negative.
        if _looks_like_register(np.abs(values[part]), rows.when[part], rows.device[part], is_named):
            return part
    return None


def falls_like_use(rows: FileRows, values: Floats) -> Mask:
    """For each device, whether its values fall nearly as often as they rise, or more often."""
    rises, falls = _count_moves(rows, values)
    return (falls > _RISES_BEYOND_CHANCE) & (3 * falls > 2 * rises)


def _suspects(rows: FileRows, values: Floats) -> Iterator[slice]:
    yield slice(0, _SAMPLES_EXAMINED)
    if len(rows.names) > 1:
        rises, falls = _count_moves(rows, values)
        # The more devices there are, the longer the run of rises that chance gives to one.
        odds = rises / (falls + 1) * (rises >= 2 * log2(len(rows.names)))
        edges = rows.device_edges()
        for device in np.argsort(-odds)[:MOST_DEVICES_EXAMINED]:
            if odds[device] >= 2:
                yield slice(edges[device], edges[device + 1])


def _count_moves(rows: FileRows, values: Floats) -> tuple[Integers, Integers]:
    """Each device's rises and falls from row to row, but for those to or from zero."""
    counts = rows.same_device_as_next() & (values[1:] != 0) & (values[:-1] != 0)
    rises, falls = values[1:] > values[:-1], values[1:] < values[:-1]
    return rows.count_by_device(counts & rises), rows.count_by_device(counts & falls)


def _looks_like_register(
    values: NDArray[np.float64],
    when: NDArray[np.generic],
    device: NDArray[np.int32],
    is_named: bool,
) -> bool:
    """Whether the values rise, and fall only as a register does: by half or more, and seldom."""
    # Zeros say nothing: a register shows them when it is not read, and use when it is idle.
    (kept,) = (values > 0).nonzero()
    is_pair = device[kept[1:]] == device[kept[:-1]]
    before, after = kept[:-1][is_pair], kept[1:][is_pair]
    changes = values[after] - values[before]
    rises, falls = changes[changes > 0], changes < 0
    restarts = after[falls & (2 * values[after] <= values[before])]
    slips = np.count_nonzero(falls) - restarts.size
    if not rises.size:
        return False
    usual_rise = np.quantile(rises, 0.5, method="lower")
    level = np.median(values[kept]) / usual_rise
    if slips * _RISES_PER_SLIP > rises.size:
        # A stale value, or a home's exports, can take a register back a little.
        return bool(level > _LEVEL_IN_RISES[1] and (is_named or 3 * slips <= rises.size))
    is_seldom = 2 * restarts.size <= rises.size
    is_daily = (
        when.dtype.kind == "M"
        and restarts.size > 1
        and is_about(np.diff(when[restarts]), DAY).all()
    )
    if is_seldom and (is_named or is_daily):
        return True

    spacings = when[after].view(np.int64) - when[before].view(np.int64)
    if (
        np.allclose(rises, usual_rise)
        and np.unique(spacings).size <= 2
        and values[kept].min() <= _START_OF_COUNT_IN_RISES * usual_rise
    ):
        return False  # 1, 2, 3 at even times is a count that someone made up to try things out
    is_high = any(rises.size >= count and level > least for count, least in _LEVEL_IN_RISES.items())
    is_long = rises.size >= max(_RISES_BEYOND_CHANCE, _RISES_PER_RESTART * restarts.size)
    return bool((is_seldom and is_high) or is_long)
