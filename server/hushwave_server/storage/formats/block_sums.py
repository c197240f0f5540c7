"""The table `sums`: a row of a summary's sums for each of some blocks of time, and a few more.

The *leaves* are blocks that hold all the reports between them, and the *directory* lists them.
*Parents* are larger blocks over several leaves, so that a long history needs few rows. Which blocks
are stored changes no answer, since whatever they do not cover is scanned.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.blocks import ALL_TIME, NO_BLOCKS, PIECES, Blocks, outermost
from hushwave_server.reports.keys import DEVICE_GROUPS
from hushwave_server.reports.sums import DeviceLevels
from hushwave_server.storage.db import schema
from hushwave_server.storage.errors import Damaged
from hushwave_server.storage.formats.blobs import payload_of, read_blobs, read_required_blobs, seal
from hushwave_server.storage.formats.packed_numbers import (
    open_vectors,
    pack_tables,
    seal_vectors,
    unpack_tables,
)
from hushwave_shared.arrays import Integers, expand_runs, run_edges
from hushwave_shared.lazy import lazy_property

# A block's key is positive: its start plus its stop, which no other block shares.
DIRECTORY_KEY = -1
LEVELS_KEY = -2
GROUP_KEYS = list(range(-2 - DEVICE_GROUPS, -2))

# Each layer of parents is this many times as long as the one below, and a parent saves reading at
# least this many blocks. Part of the stored format.
_LAYER_RATIO = 4
_FEWEST_CHILDREN = 3
# Numbers decoded at once: 4 MB.
_NUMBERS_AT_ONCE = 2**19


def block_keys(blocks: Blocks) -> Integers:
    return blocks.starts + blocks.stops


class Directory:
    """A stream's leaves, and the parents that follow from them."""

    def __init__(self, leaves: Blocks = NO_BLOCKS) -> None:
        self.leaves = leaves
        self.reports = int(leaves.counts.sum())

    @lazy_property
    def layers(self) -> list[Blocks]:
        """All the stored blocks: the leaves, then each layer of parents, from the shortest."""
        layers, tops = [self.leaves], self.leaves
        length = _LAYER_RATIO
        while length < ALL_TIME and len(tops) > PIECES:
            starts = tops.starts // length * length
            edges = run_edges(starts)
            counts = np.add.reduceat(tops.counts, edges[:-1])
            # A larger parent would be too large for any piece.
            children = np.diff(edges) * (counts <= self.reports // PIECES)
            if children.sum() < _FEWEST_CHILDREN:
                break
            is_parent = children >= _FEWEST_CHILDREN
            if is_parent.any():
                parent_starts = starts[edges[:-1]]
                layers.append(Blocks(parent_starts, parent_starts + length, counts)[is_parent])
                tops = outermost([tops, layers[-1]])
            length *= _LAYER_RATIO
        return layers

    @lazy_property
    def keys(self) -> Integers:
        """Of all the stored blocks, ascending."""
        return np.sort(np.concatenate([block_keys(layer) for layer in self.layers]))

    @lazy_property
    def _spans(self) -> list[tuple[Integers, Integers, Integers]]:
        """By layer, each block's key, and the positions of its first and its last leaf."""
        starts = self.leaves.starts
        return [
            (
                block_keys(each),
                starts.searchsorted(each.starts),
                starts.searchsorted(each.stops) - 1,
            )
            for each in self.layers
        ]

    def cover(self, rows: Integers) -> dict[int, int]:
        """The fewest stored blocks that add up to each row: the row of each, by its key.

        `rows` has the row to which each leaf belongs, or -1.
        """
        runs = np.cumsum(np.diff(rows, prepend=-1) != 0)
        is_open = rows >= 0
        cover: dict[int, int] = {}
        for keys, firsts, lasts in reversed(self._spans):
            if (fits := is_open[firsts] & (runs[firsts] == runs[lasts])).any():
                is_open[expand_runs(firsts[fits], (lasts + 1 - firsts)[fits])] = False
                cover.update(zip(keys[fits].tolist(), rows[firsts[fits]].tolist(), strict=True))
        return cover

    def encode(self) -> bytes:
        if not len(leaves := self.leaves):
            return b""
        columns = np.stack([leaves.starts, leaves.lengths, leaves.counts])
        return seal(*pack_tables(columns, np.array([len(leaves)])))


class Outline(NamedTuple):
    """What every use of a stream's sums starts from."""

    directory: Directory
    levels: Integers  # the fields of `DeviceLevels`
    has_groups: bool  # whether the sums by device group are stored

    def encode(self) -> dict[int, bytes]:
        levels = np.append(self.levels, not self.has_groups)
        return {DIRECTORY_KEY: self.directory.encode(), **seal_vectors({LEVELS_KEY: levels})}


def empty_outline() -> Outline:
    return Outline(Directory(), np.zeros(len(DeviceLevels._fields), dtype=np.int64), True)


def read_outline(connection: Connection, stream: int, reports: int | None = None) -> Outline:
    """Raise Damaged unless it accounts for `reports`, the stream's own count, if that is given."""
    outline = empty_outline()
    blobs = read_blobs(connection, schema.sums, stream, [DIRECTORY_KEY, LEVELS_KEY])
    if DIRECTORY_KEY in blobs and LEVELS_KEY in blobs:
        (starts, lengths, counts), _ = unpack_tables([payload_of(blobs[DIRECTORY_KEY])], 3)
        (numbers,) = open_vectors([blobs[LEVELS_KEY]], outline.levels.size + 1)
        directory = Directory(Blocks(starts, starts + lengths, counts))
        outline = Outline(directory, numbers[:-1], not numbers[-1])
    if reports not in (None, outline.directory.reports):
        raise Damaged(f"row {DIRECTORY_KEY} of sums")
    return outline


def read_sums(
    connection: Connection, stream: int, keys: list[int], width: int
) -> Iterator[tuple[int, Integers]]:
    """The key and the sums of each of these blocks, which must all be stored."""
    step = max(_NUMBERS_AT_ONCE // width, 1)
    for at in range(0, len(keys), step):
        blobs = read_required_blobs(connection, schema.sums, stream, keys[at : at + step])
        yield from zip(blobs, open_vectors(blobs.values(), width), strict=True)


def read_groups(connection: Connection, stream: int, width: int, reports: int) -> Integers:
    """The sums by device group. Raise Damaged unless they have this many reports."""
    blobs = read_blobs(connection, schema.sums, stream, GROUP_KEYS)
    table = np.zeros((DEVICE_GROUPS, width), dtype=np.int64)
    table[[key - GROUP_KEYS[0] for key in blobs]] = open_vectors(blobs.values(), width)
    if table[:, 0].sum() != reports:
        raise Damaged("a row of sums by device")
    return table
