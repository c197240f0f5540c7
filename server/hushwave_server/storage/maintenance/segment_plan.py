"""Which segments get stored sums, and for which blocks. This affects speed and size alone."""

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.blocks import NO_BLOCKS, PIECES, Blocks, outermost
from hushwave_server.reports.summaries import Summary
from hushwave_server.storage.catalog import labels
from hushwave_shared.arrays import run_edges
from hushwave_shared.labels import Condition

# A smaller stream is scanned in a few milliseconds.
FEWEST_STREAM_REPORTS = 2**21
# The largest segments are stored, up to this many, and up to this many times the fleet between
# them. The second bounds the work: each report is summed again for each segment that it is in.
_MOST_SEGMENTS, _MOST_FLEETS = 1024, 4
# A segment's block is stored if each of its numbers is expected to stand for this many reports.
_REPORTS_FOR_A_NUMBER = 8
# A question scans the newest block, so leaves are joined up to this length, or twice `max_lag`.
_LONGEST_BLOCK = 1024
# A segment's reports lie in time only roughly as the stream's do, and its pieces must be made of
# whole blocks. So a block has at most this share of the most that the stream's piece may have.
_SHARE_OF_A_PIECE = 0.75
# A block is taken to be complete once later ones have this share of its count, which a few stray
# clocks do not give.
_SHARE_OF_LATER_REPORTS = 1 / 16


def largest_segments(connection: Connection, stream: int, fleet: int) -> list[Condition]:
    """Those to store, largest first. `fleet` is the number of devices that have reported."""
    sizes: dict[Condition, int] = {}
    for label in labels.names(connection, stream):
        by_value = labels.values(connection, stream, label, _MOST_SEGMENTS).commonest
        # Devices that never report have labels too, but a label's segments share one fleet.
        labelled = max(sum(by_value.values()), fleet)
        for value, size in by_value.items():
            sizes[Condition(label, value)] = size * fleet // labelled
    largest = sorted(sizes, key=lambda segment: (-sizes[segment], segment))[:_MOST_SEGMENTS]
    fleets = np.cumsum([sizes[segment] for segment in largest]) / max(fleet, 1)
    return largest[: np.searchsorted(fleets, _MOST_FLEETS, "right")]


def complete_blocks(leaves: Blocks, max_lag: int, stored: Blocks = NO_BLOCKS) -> Blocks:
    """The longest blocks that suit, outside the `stored` ones, with the stream's counts.

    Each is made of whole leaves. The newest is left out, since its reports are still coming.
    """
    is_stored = stored.holding(leaves) >= 0
    total = int(leaves.counts.sum())
    parts, length = [leaves[~is_stored]], max(_LONGEST_BLOCK, 2 ** (2 * max_lag - 1).bit_length())
    while length > leaves.lengths.min(initial=length):
        starts = leaves.starts // length * length
        firsts = run_edges(starts)[:-1]
        counts = np.add.reduceat(leaves.counts, firsts)
        fits = counts <= _SHARE_OF_A_PIECE * total / PIECES
        fits &= ~np.logical_or.reduceat(is_stored, firsts)
        parts.append(Blocks(starts[firsts], starts[firsts] + length, counts)[fits])
        length //= 2
    blocks = outermost(parts)
    later = total - leaves.count_overlapping(0 * blocks.stops, blocks.stops)
    return blocks[later >= _SHARE_OF_LATER_REPORTS * blocks.counts]


def worth_storing(blocks: Blocks, summary: Summary, share_of_fleet: float) -> Blocks:
    slot_numbers = 1 + summary.slot_term_count if summary.slot_term_count else 0
    numbers = summary.width + slot_numbers * blocks.lengths
    return blocks[share_of_fleet * blocks.counts >= _REPORTS_FOR_A_NUMBER * numbers]


def sources_of(blocks: Blocks, leaves: Blocks, max_lag: int) -> Blocks:
    """For each block, the range of whole leaves that its pairs lie in. These ranges overlap."""
    reach = np.maximum(blocks.starts - max_lag, 0)
    starts = np.minimum(leaves.starts[np.searchsorted(leaves.stops, reach, "right")], reach)
    return Blocks(starts, blocks.stops, leaves.count_overlapping(starts, blocks.stops))
