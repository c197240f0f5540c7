"""The series: the mean and the total of the readings, step by step over real dates."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from hushwave_server.estimation.answers import LEAST_REPORTS
from hushwave_server.estimation.binned.curves import (
    as_interval,
    bin_means,
    curve_fields,
    null_reasons,
    overall_mean,
)
from hushwave_server.estimation.binned.extremes import extreme
from hushwave_server.estimation.binned.few_devices import FewDevices
from hushwave_server.estimation.binned.merging import merged
from hushwave_server.estimation.binned.narrowing import narrowed
from hushwave_server.estimation.binned.steps import Steps, steps_of
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.bins import BinTotals, Mask
from hushwave_server.estimation.uncertainty.moments import weighted_median
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import SlotTotals
from hushwave_shared.arrays import Integers
from hushwave_shared.durations import DAY, HOUR, MINUTE
from hushwave_shared.errors import LimitExceeded
from hushwave_shared.limits import MAX_SERIES_STEPS
from hushwave_shared.queries import SeriesOptions
from hushwave_shared.results import Band, Series

_DEFAULTS = SeriesOptions()
# A step cannot be the peak if its reports span less than this share of the usual step's slots, or
# one evening at the start of a stream would beat every whole day.
_LEAST_SHARE_FOR_PEAK = 0.5
# A table has a column for each step. Its rows are the step's key, its count of reports, its two
# sums of terms, and its first and last slot. These combine two columns of one step.
_COMBINE = (np.minimum, np.add, np.add, np.add, np.minimum, np.maximum)
_TWO_DIGITS = np.array([b"%02d" % number for number in range(100)])


def series(reports: Reports, options: SeriesOptions = _DEFAULTS) -> Series:
    """The mean and the sum of the reported readings in each step of time, and the peak step.

    Both are in the readings' unit, with pointwise intervals at `options.level` that hold the
    privacy noise alone. They are not cut at the ends of a range, so that they add up without bias.
    Steps follow the wall clock of the stream's timezone (UTC if it has none), and a week starts on
    Monday. Only steps with reports are listed. More than `MAX_SERIES_STEPS` of them, or a step
    shorter than a slot, raise `InvalidInput`.

        answer = series(reports, SeriesOptions(step="day"))
        answer.start[0], answer.total.value[0]  # "2024-01-01T00:00:00Z" and that day's sum
    """
    stream, level = reports.stream, options.level
    steps, reports = steps_of(stream, options.step), narrowed(reports, options.part_of_week)
    few_devices = FewDevices(reports, partial(_keys_of_any, steps))
    table, undated = _table_of_steps(few_devices.totals_by_slot(), steps)
    withheld, few_reasons = few_devices.withheld(table[0], table[1], "steps")
    if withheld.size:
        table = table[:, ~np.isin(table[0], withheld)]
    keys, counts, scores, spreads, first, last = table
    totals = BinTotals(counts, scores.astype(np.float64), spreads.astype(np.float64))
    indices, instants = steps.starts(keys)
    means = bin_means(reports, totals)
    reasons = [f"Reports dated after the year 9999 are left out: {undated:,}."] if undated else []
    mean = total = None
    if means.is_known.any():
        band = means.band(level)
        mean = Band(**band)
        if no_totals := model_for(stream).no_totals:
            reasons.append(no_totals)
        else:
            total = Band(**{name: values * totals.counts for name, values in band.items()})
    fields = curve_fields(
        reports, means, level, null_reasons(means, "steps") + reasons + few_reasons
    )
    return Series(
        **fields | {"reports": totals.counts, "selected_reports": fields["reports"]},
        step=options.step,
        timezone=None if instants is None else stream.timezone or "UTC",
        start=None if instants is None else _iso_8601(instants),
        index=indices,
        mean=mean,
        overall=as_interval(overall_mean(reports, totals, means), level),
        total=total,
        peak=extreme(means, 1, level, _may_be_peak(counts, last - first + 1)) if mean else None,
    )


def _keys_of_any(steps: Steps, slots: Integers) -> Integers:
    """Slots that cannot be given a date get a key that no step has."""
    keys = steps.keys(slots.clip(max=steps.last_index))
    return np.where(slots > steps.last_index, np.iinfo(np.int64).max, keys)


def _table_of_steps(chunks: Iterable[SlotTotals], steps: Steps) -> tuple[Integers, int]:
    """The table of the steps that have reports, and the count of undated reports."""
    tables, columns, undated = [np.zeros((len(_COMBINE), 0), dtype=np.int64)], 0, 0
    for indices, counts, terms in chunks:
        dated = np.searchsorted(indices, steps.last_index, "right")
        undated += int(counts[dated:].sum())
        if not dated:
            continue
        edges = steps.edges(indices[:dated])
        first, last = indices[edges[:-1]], indices[edges[1:] - 1]
        sums = (np.add.reduceat(row[:dated], edges[:-1]) for row in (counts, *terms))
        tables.append(np.stack([steps.keys(first), *sums, first, last]))
        columns += first.size
        # Merge now and then, so that memory stays flat and too many steps are refused early.
        if columns > MAX_SERIES_STEPS:
            tables, columns = [_merged_within_limit(tables)], 0
    return _merged_within_limit(tables), undated


def _merged_within_limit(tables: list[Integers]) -> Integers:
    table = merged(tables, _COMBINE)
    if table.shape[1] > MAX_SERIES_STEPS:
        raise LimitExceeded(
            "step",
            f"a series has at most {MAX_SERIES_STEPS:,} steps; "
            "choose a longer step, or a shorter time with from and to",
        )
    return table


def _may_be_peak(counts: Integers, spans: Integers) -> Mask:
    """Not a step that is cut short, nor one of a few strays, whose noise would hide the rest.

    A whole step of a fleet that was then smaller may be the peak.
    """

    def is_usual(sizes: Integers) -> Mask:
        # The usual step is that of the median report, so that many stray ones do not change it.
        return np.asarray(sizes >= _LEAST_SHARE_FOR_PEAK * weighted_median(sizes, counts))

    return is_usual(counts) | (is_usual(spans) & (counts >= LEAST_REPORTS))


def _iso_8601(instants: Integers) -> list[str]:
    """The same as `np.datetime_as_string` in UTC, which takes over twice as long."""
    times = instants.astype("M8[s]")
    months = times.astype("M8[M]")
    year, month = np.divmod(months.astype(np.int64) + 12 * 1970, 12)
    seconds = (times - months).astype(np.int64)
    text = np.full(times.size, b"YYYY-MM-DDThh:mm:ssZ ")
    characters = text.view(np.uint8).reshape(times.size, text.itemsize)
    date = year // 100, year % 100, month + 1, seconds // DAY + 1
    time = seconds // HOUR % 24, seconds // MINUTE % 60, seconds % 60
    for at, numbers in zip((0, 2, 5, 8, 11, 14, 17), (*date, *time), strict=True):
        characters[:, at : at + 2].view("S2")[:, 0] = _TWO_DIGITS.take(numbers)
    return text.tobytes().decode().split()
