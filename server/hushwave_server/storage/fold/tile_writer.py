"""Put reports into a stream or take them out, keeping its tiles, patches and sums in step."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext

import numpy as np
from sqlalchemy import Connection

from hushwave_server.reports.blocks import CountBefore
from hushwave_server.reports.codes import Codes
from hushwave_server.reports.keys import stretch_keys, stretches_within
from hushwave_server.reports.rows import ReportRows, join_rows, used_columns
from hushwave_server.storage.catalog.devices import remove_names
from hushwave_server.storage.catalog.streams import (
    StoredStream,
    StreamRow,
    change_row,
    new_revision,
)
from hushwave_server.storage.db import schema
from hushwave_server.storage.db.database import Database
from hushwave_server.storage.fold.memory import MOST_REMEMBERED_BYTES, Neighbourhood, Remembered
from hushwave_server.storage.fold.sums_writer import SumsWriter
from hushwave_server.storage.fold.tally import Change
from hushwave_server.storage.formats.blobs import read_blobs, write_blobs
from hushwave_server.storage.formats.block_sums import read_outline
from hushwave_server.storage.formats.patches import (
    Patch,
    encode_patch,
    join_patches,
    lay_over,
    patch_of,
    patched_columns,
    patched_keys,
)
from hushwave_server.storage.formats.tiles import decode_tiles, encode_tiles, tile_keys
from hushwave_server.storage.scan.tile_reader import TileReader, is_among
from hushwave_shared.arrays import Integers, distinct, run_slices
from hushwave_shared.limits import STRETCH_SLOTS

# Tiles read at once, neighbours included: 10 MB of `range` reports, and 16 MB once unpacked.
_TILES_AT_ONCE = 512
# A larger change is committed in parts, which bounds both memory and SQLite's write lock.
_UNSAVED_BYTES = 24 * 2**20
# Patches move into their tiles once they bring each this many reports: an eighth of a full tile.
_REPORTS_WORTH_A_REWRITE = 2048
# Every fold and scan unpacks all the patches, so they have at most this many slots between them,
# and more than this many patches are joined into one.
_MOST_PATCHED_SLOTS, _MOST_PATCHES = 2**23, 16
# A fold reads the neighbourhood of all the devices only if this share of them report.
_LEAST_REPORTING_SHARE = 0.25


class TileWriter:
    """Gathers changes to a locked stream. Its reports and its sums agree after each commit.

    All the arithmetic happens before the write transaction, so ingest goes on meanwhile. A large
    change is also committed in parts as it grows. Each of those sets the stream's columns that
    `progress` gives for the number of reports added so far.
    """

    def __init__(
        self,
        database: Database,
        connection: Connection,
        stream: StoredStream,
        row: StreamRow,
        progress: Callable[[int], dict[str, int]] = lambda added: {},
        remembered: Remembered | None = None,
    ) -> None:
        self._database, self._stream, self._progress = database, stream, progress
        self._revision: int = row.revision
        self._erasures: int = row.erasures
        self._reader = TileReader(lambda: nullcontext(connection), stream)
        if remembered:
            outline, self._reader.stored_patches = remembered.outline, remembered.patches
        else:
            outline = read_outline(connection, stream.key, row.reports)
        self._sums = SumsWriter(connection, stream, outline)
        self._connection, self._row, self._remembered = connection, row, remembered
        self._neighbourhood: Neighbourhood | None = None
        self._max_lag = self._sums.summary.max_lag
        self._reach = stretches_within(self._max_lag)
        self._patches = self._reader.patches
        self._saved_patches = dict(self._reader.stored_patches)
        self._unsaved_tiles: dict[int, bytes] = {}
        self.added = 0  # less those removed
        self.unsaved_reports = 0

    def plan(self, arriving: CountBefore) -> None:
        """Make room in the sums for the reports about to be added. Nothing may be unsaved."""
        self._sums.plan(arriving, self._reader.scan)

    def expect_only(self, stretch: int, devices: Integers) -> None:
        """All the changes will add to this stretch of these ascending devices, and none has yet.

        A fleet goes on in one stretch for many folds, so its neighbourhood is worth keeping.
        """
        fleet = max(self._row.devices, devices.size)
        if self._neighbourhood_bytes(stretch, fleet) > MOST_REMEMBERED_BYTES:
            return
        if self._remembered and self._remembered.neighbourhood.stretch == stretch:
            parts = [self._remembered.neighbourhood.rows]
        elif devices.size >= _LEAST_REPORTING_SHARE * fleet:
            start, stop = max(stretch - self._reach, 0), stretch + self._reach + 1
            parts = [*self._reader.scan(start * STRETCH_SLOTS, stop * STRETCH_SLOTS)]
        else:
            return
        keys = stretch_keys(devices, np.array(stretch))
        for part in parts:
            keys = keys[~is_among(keys, part.keys)]
        if keys.size:
            parts.append(self._empty_rows(keys))
        self._neighbourhood = Neighbourhood(stretch, join_rows(parts))

    def remembered(self) -> Remembered | None:
        """After the last commit, what the stream's next writer may start from."""
        if self._neighbourhood is None:
            return None
        return Remembered(
            self._revision, self._sums.stored, self._saved_patches, self._neighbourhood
        )

    def add(self, rows: ReportRows) -> Codes:
        """Store the reports whose slots are still empty. Return the codes now in these rows."""
        codes = np.empty_like(rows.codes)
        for part in self._split(rows):
            codes[part] = self._add(rows[part])
            if sum(patch.codes.size for patch in self._patches) > _MOST_PATCHED_SLOTS:
                self._merge_patches()
            if self._is_large():
                self._save_part()
        return codes

    def remove(self, rows: ReportRows) -> None:
        """Take out these reports, which must all be stored."""
        self._merge_patches()
        for part in self._split(rows):
            self._remove(rows[part])
            if self._is_large():
                self._save_part()

    def commit(self, also: Callable[[Connection], object] | None = None, **columns: object) -> None:
        """Save the changes so far. The same transaction sets `columns` and runs `also`."""
        self._tidy_patches()
        self._save(also, columns)

    def _neighbourhood_bytes(self, stretch: int, devices: int) -> int:
        later = min(max((self._row.last_index or 0) // STRETCH_SLOTS - stretch, 0), self._reach)
        slots = devices * (min(stretch, self._reach) + 1 + later) * STRETCH_SLOTS
        return slots * self._reader.coding.dtype.itemsize

    def _empty_rows(self, keys: Integers) -> ReportRows:
        return ReportRows(keys, np.zeros((keys.size, STRETCH_SLOTS), self._reader.coding.dtype))

    def _split(self, rows: ReportRows) -> Iterator[Integers | slice]:
        """Parts of `rows` that each touch few enough tiles and leaves."""
        for by_tile in _split_by_tile(rows.keys, _TILES_AT_ONCE // (self._reach + 1)):
            for part in self._sums.tally.split(rows.first_indices[by_tile]):
                yield by_tile[part] if part.size < len(rows) else slice(None)

    def _add(self, rows: ReportRows) -> Codes:
        surroundings, positions = self._load_surroundings(rows)
        stored, used = surroundings.codes[positions], used_columns(rows.codes)
        added = rows
        if np.logical_and(stored[:, used], rows.codes[:, used]).any():
            self._check_stored_copies(rows)
            added = ReportRows(rows.keys, rows.codes * (stored == 0))
        stored[:, used] |= added.codes[:, used]
        if len(added := added.occupied()):
            # Followers are unchanged reports, so they are picked before the new ones go in.
            followers = surroundings.following(added, self._max_lag)
            surroundings.codes[positions, used] = stored[:, used]
            self._count(Change(added, surroundings, followers), 1)
            self._patches.append(patch_of(added))
        return stored

    def _check_stored_copies(self, rows: ReportRows) -> None:
        """Raise Damaged if what is stored of these rows is, though memory has them whole.

        Their repeats then wait in the inbox, and take the place of what a repair drops.
        """
        if self._remembered:
            self._tiles_of(rows.keys)
            read_blobs(self._connection, schema.patches, self._stream.key, self._saved_patches)

    def _remove(self, rows: ReportRows) -> None:
        surroundings, positions = self._load_surroundings(rows)
        remaining = ReportRows(surroundings.keys, surroundings.codes.copy())
        remaining.codes[positions] ^= rows.codes
        self._count(Change(rows, surroundings, remaining.following(rows, self._max_lag)), -1)
        self._toggle_in_tiles(rows, -1)

    def _count(self, change: Change, sign: int) -> None:
        self._sums.add(change, sign)
        count = sign * int(np.count_nonzero(change.reports.codes))
        self.added += count
        self.unsaved_reports += count

    def _load_surroundings(self, rows: ReportRows) -> tuple[ReportRows, Integers]:
        """At least the rows within the longest lag of `rows`, and where `rows` lie among them."""
        if self._neighbourhood:
            surroundings = self._neighbourhood.rows
            return surroundings, np.searchsorted(surroundings.keys, rows.keys)
        near = (rows.keys[:, None] + np.arange(-self._reach, self._reach + 1)).ravel()
        near = distinct(near[near >= 0])
        # A patch may have a row of every device, so only its part near these rows is looked at.
        ends = near[0], near[-1] + 1
        patched = patched_keys(
            patch.take(slice(*np.searchsorted(patch.keys, ends)))
            for patch in self._patches
            if _may_meet(patch.keys, near)
        )
        also_rows = np.concatenate([rows.keys, patched[is_among(patched, near)]])
        surroundings = self._reader.rows_of(
            self._tiles_of(near), also_rows, lambda keys: is_among(keys, near)
        )
        return surroundings, np.searchsorted(surroundings.keys, rows.keys)

    def _tiles_of(self, row_keys: Integers) -> dict[int, bytes]:
        keys, unsaved = distinct(tile_keys(row_keys)).tolist(), self._unsaved_tiles
        blobs = self._reader.read_tiles([key for key in keys if key not in unsaved])
        return blobs | {key: unsaved[key] for key in keys if key in unsaved}

    def _toggle_in_tiles(self, rows: ReportRows, sign: int) -> None:
        """Put reports into their empty slots, or with a sign of -1 clear them from their slots."""
        contents = decode_tiles(self._tiles_of(rows.keys), self._reader.coding, rows.keys)
        contents.codes[np.searchsorted(contents.keys, rows.keys)] ^= rows.codes
        self._unsaved_tiles.update(encode_tiles(contents, self._reader.coding))
        self._sums.devices.add_to_tiles(rows.keys, rows.codes, sign)

    def _tidy_patches(self) -> None:
        """Move the patches into their tiles if that is worth it, or else add at most one."""
        patches = self._patches
        if not patches:
            return
        keys, columns = patched_keys(patches), patched_columns(patches)
        reports = sum(np.count_nonzero(patch.codes) for patch in patches)
        if (
            reports >= _REPORTS_WORTH_A_REWRITE * distinct(tile_keys(keys)).size
            or keys.size * (columns.stop - columns.start) > _MOST_PATCHED_SLOTS
        ):
            self._merge_patches()
            return
        # The patches from `first` on become one: the new ones, and any worth joining to them.
        first = len(self._saved_patches) if len(self._saved_patches) < _MOST_PATCHES else 0
        while 0 < first < len(patches) and _is_worth_joining(patches[first - 1], patches[first:]):
            first -= 1
        if len(patches) > first + 1:
            patches[first:] = [join_patches(patches[first:])]

    def _merge_patches(self) -> None:
        """Move every patch's reports into their tiles."""
        patches, keys = self._patches, patched_keys(self._patches)
        for part in _split_by_tile(keys, _TILES_AT_ONCE // 8):
            rows = self._empty_rows(keys[part])
            lay_over(patches, rows.keys, rows.codes)
            self._toggle_in_tiles(rows, 1)
            if self._is_large():
                last_tile = tile_keys(rows.keys).max()
                left = (patch.take(tile_keys(patch.keys) > last_tile) for patch in patches)
                patches[:] = [patch for patch in left if patch.keys.size]
                self._save_part()
        patches.clear()

    def _is_large(self) -> bool:
        return (
            sum(map(len, self._unsaved_tiles.values())) + self._sums.tally.nbytes > _UNSAVED_BYTES
        )

    def _save_part(self) -> None:
        self._save(None, self._progress(self.added))

    def _save(
        self, also: Callable[[Connection], object] | None, columns: Mapping[str, object]
    ) -> None:
        sums = self._sums.encode(self._patches)
        blobs_by_table = {
            schema.patches: self._changed_patches(),
            schema.tiles: self._unsaved_tiles,
            **sums.blobs,
        }
        self._erasures += bool(sums.emptied_devices)
        counts = {
            "revision": new_revision(),
            "reports": sums.levels.reports,
            "devices": sums.levels.devices,
            "erasures": self._erasures,
        }
        with self._database.write() as writer:
            change_row(writer, self._stream, self._revision, **counts, **columns)
            # Deletions first: SQLite zeroes freed pages, which costs nothing if tiles reuse them.
            if also is not None:
                also(writer)
            for table, blobs in blobs_by_table.items():
                write_blobs(writer, table, self._stream.key, blobs)
            if sums.emptied_devices:
                remove_names(writer, self._stream.key, sums.emptied_devices)
        self._revision, self._unsaved_tiles, self.unsaved_reports = counts["revision"], {}, 0

    def _changed_patches(self) -> dict[int, bytes]:
        """A patch's key is its position, and one that is stored there already is left alone."""
        saved, self._saved_patches = self._saved_patches, dict(enumerate(self._patches))
        return dict.fromkeys(saved.keys() - self._saved_patches.keys(), b"") | {
            key: encode_patch(patch, self._reader.coding)
            for key, patch in self._saved_patches.items()
            if saved.get(key) is not patch
        }


def _split_by_tile(row_keys: Integers, most_tiles: int) -> list[Integers]:
    """Positions in `row_keys`, in parts that each have whole tiles, and at most this many."""
    tiles = tile_keys(row_keys)
    parts = np.searchsorted(distinct(tiles), tiles) // most_tiles
    order = np.argsort(parts, kind="stable")
    return [order[run] for run in run_slices(parts[order])]


def _is_worth_joining(earlier: Patch, later: list[Patch]) -> bool:
    """Patches that each have twice the slots of the next are few, and few are written again.

    But to join the end of one stretch to the start of the next would fill both with empty slots.
    """
    is_small = earlier.codes.size < 2 * sum(patch.codes.size for patch in later)
    return is_small and earlier.first_column <= later[0].first_column


def _may_meet(first: Integers, second: Integers) -> bool:
    return bool(first[0] <= second[-1] and second[0] <= first[-1])
