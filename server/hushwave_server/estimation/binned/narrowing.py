"""The reports of some days of the week and hours of the day, by the stream's wall clock."""

from collections.abc import Iterator

import numpy as np

from hushwave_server.estimation.binned.wall_clock import FIRST_MONDAY, WallClock
from hushwave_server.estimation.kernels.bins import Mask
from hushwave_server.reports.rows import ReportRows
from hushwave_server.reports.scanned import ScannedReports
from hushwave_server.reports.small_groups import check_many_devices
from hushwave_server.reports.source import Reports
from hushwave_server.reports.summing import sum_rows
from hushwave_server.reports.sums import DeviceTotals, SlotTotals, Sums
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.arrays import Integers
from hushwave_shared.durations import DAY, MINUTE, duration_in_prose
from hushwave_shared.part_of_week import MINUTES_IN_A_DAY, WHOLE_WEEK, PartOfWeek

# A band of hours may cut through a slot of up to this length, which then goes by its start.
_LONGEST_CUT_SLOT = 10 * MINUTE


def narrowed(reports: Reports, part: PartOfWeek, prefix: str = "") -> Reports:
    """Those in `part`. `prefix` starts the name of the option that an error blames."""
    if part == WHOLE_WEEK:
        return reports
    field = prefix + ("hours" if part.days == WHOLE_WEEK.days else "days")
    within = _NarrowedReports(reports, _checked_clock(reports.stream, part, prefix, field), part)
    check_many_devices(within, field)
    return within


def selected_counts(reports: Reports) -> tuple[int, int]:
    """How many reports are selected, and how many devices they came from."""
    if isinstance(reports, _NarrowedReports) and reports.stream.slots_per_report > 1:
        return reports.count_epochs()
    levels = reports.device_levels()
    return levels.reports, levels.devices


def minutes_of_week(part: PartOfWeek) -> Mask:
    """Whether each minute, from Monday's first, is in `part`."""
    is_selected = np.zeros((7, MINUTES_IN_A_DAY), dtype=np.bool_)
    is_selected[np.ix_(list(part.days), list(part.minutes))] = True
    return is_selected.ravel()


def _checked_clock(stream: Stream, part: PartOfWeek, prefix: str, field: str) -> WallClock:
    clock = WallClock(stream, field)
    slots = f"the stream's slots ({duration_in_prose(clock.interval)})"
    edges = part.minutes ^ {(minute + 1) % MINUTES_IN_A_DAY for minute in part.minutes}
    if clock.interval > _LONGEST_CUT_SLOT and any(MINUTE * at % clock.interval for at in edges):
        raise InvalidInput(f"{prefix}hours", f"would cut through {slots}; use multiples of those")
    if clock.interval > DAY:
        raise InvalidInput(f"{prefix}days", f"cannot be told apart in {slots}")
    return clock


class _NarrowedReports(ScannedReports):
    """Totals by slot come from the stored ones. Counts of devices and categories take a scan."""

    def __init__(self, reports: Reports, clock: WallClock, part: PartOfWeek) -> None:
        super().__init__(reports.stream)
        self.conflicts, self.stream_reports = reports.conflicts, reports.stream_reports
        self.least_devices = reports.least_devices
        self._reports, self._clock, self._is_selected = reports, clock, minutes_of_week(part)
        self._marginals = np.zeros((1, self._summary.marginal_columns().size), dtype=np.int64)

    def _holds(self, slots: Integers) -> Mask:
        return self._is_selected[self._minutes(slots) % self._is_selected.size]

    def _minutes(self, slots: Integers) -> Integers:
        """By the wall clock, since a Monday began."""
        return (self._clock.local(self._clock.instants(slots)) - FIRST_MONDAY) // MINUTE

    def count_epochs(self) -> tuple[int, int]:
        """The epochs that reach into the part, whatever they answer, and their devices."""
        (selected,), week = self._is_selected.nonzero(), self._is_selected.size
        waits = np.append(selected, selected[0] + week)[selected.searchsorted(np.arange(week))]
        waits -= np.arange(week)  # from each minute of the week until a selected one
        count, devices = 0, [np.zeros(0, dtype=np.int64)]
        for rows in self._reports.scan():
            row, column = rows.codes.nonzero()
            first = self.stream.first_slot_of(rows.first_indices[row] + column)
            start, end = map(self._minutes, (first, first + self.stream.slots_per_report - 1))
            row = row[waits[start % week] <= np.abs(end - start)]
            count += row.size
            devices.append(np.unique(rows.devices[row]))
        return count, np.unique(np.concatenate(devices)).size

    def _scan(self, start: int, stop: int) -> Iterator[ReportRows]:
        for rows in self._reports.scan():
            within = rows.between(start, stop)
            if len(within) and len(kept := self._summary.keep_slots(within, self._holds)):
                yield kept

    def marginal_sums(self) -> Sums:
        self.device_totals()
        return Sums(self._marginals, 0)

    def _total_devices(self, totals: DeviceTotals) -> None:
        """Sums the marginals too, which saves a second scan."""
        for rows in self.scan():
            totals.add(rows.devices, sum_rows(self._summary, rows.codes))
            self._marginals += self._summary.sum_marginals(rows.codes)

    def totals_by_slot(self) -> Iterator[SlotTotals]:
        for slots, counts, terms in self._reports.totals_by_slot():
            if (kept := self._holds(slots)).any():
                yield SlotTotals(slots[kept], counts[kept], terms[:, kept])

    def device_slots(self, start: int, stop: int) -> Iterator[tuple[Integers, Integers]]:
        for devices, slots in self._reports.device_slots(start, stop):
            kept = self._holds(slots)
            yield devices[kept], slots[kept]
