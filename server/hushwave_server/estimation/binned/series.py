"""The series: the mean and the total of the readings, step by step over real dates."""

from collections.abc import Iterable

import numpy as np

from hushwave_server.estimation.binned.curves import (
    as_interval,
    bin_means,
    curve_fields,
    null_reasons,
    overall_mean,
)
from hushwave_server.estimation.binned.extremes import extreme
from hushwave_server.estimation.binned.few_devices import FewDevices
from hushwave_server.estimation.binned.narrowing import narrowed
from hushwave_server.estimation.binned.steps import Steps, steps_of
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.kernels.bins import BinTotals, Mask
from hushwave_server.reports.source import Reports
from hushwave_server.reports.sums import SlotTotals
from hushwave_shared.arrays import Integers, run_edges
from hushwave_shared.errors import LimitExceeded
from hushwave_shared.limits import MAX_SERIES_STEPS
from hushwave_shared.queries import SeriesOptions
from hushwave_shared.results import Band, Series

_DEFAULTS = SeriesOptions()
# A step with less than this share of the usual step's reports cannot be the peak. Otherwise one
# evening at the start of a stream would beat every whole day, and a stray report hide them all.
_LEAST_SHARE_FOR_PEAK = 0.5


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
    few_devices = FewDevices(reports, lambda slots: steps.keys(slots.clip(max=steps.last_index)))
    keys, totals, undated = totals_in_steps(few_devices.totals_by_slot(), steps)
    withheld, few_reasons = few_devices.withheld("steps")
    is_shown = ~np.isin(keys, withheld)
    keys, totals = keys[is_shown], BinTotals._make(column[is_shown] for column in totals)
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
    return Series(
        **curve_fields(reports, means, level, null_reasons(means, "steps") + reasons + few_reasons)
        | {"reports": totals.counts},
        step=options.step,
        timezone=None if instants is None else stream.timezone or "UTC",
        start=None if instants is None else _iso_8601(instants),
        index=indices,
        mean=mean,
        overall=as_interval(overall_mean(reports, totals, means), level),
        total=total,
        peak=extreme(means, 1, level, _is_full(totals.counts)) if mean else None,
    )


def totals_in_steps(chunks: Iterable[SlotTotals], steps: Steps) -> tuple[Integers, BinTotals, int]:
    """The keys of the steps that have reports, their totals, and the count of undated reports."""
    # A table has a column for each step: its key, its count of reports and its sums of terms.
    tables, columns, undated = [np.zeros((4, 0), dtype=np.int64)], 0, 0
    for indices, counts, terms in chunks:
        dated = np.searchsorted(indices, steps.last_index, "right")
        undated += int(counts[dated:].sum())
        keys = steps.keys(indices[:dated])
        firsts = run_edges(keys)[:-1]
        sums = (np.add.reduceat(each[:dated], firsts) for each in (counts, *terms))
        tables.append(np.stack([keys[firsts], *sums]))
        columns += firsts.size
        # Merge now and then, so that memory stays flat and too many steps are refused early.
        if columns > MAX_SERIES_STEPS:
            tables, columns = [_merged(tables)], 0
    keys, counts, scores, spreads = _merged(tables)
    return keys, BinTotals(counts, scores.astype(np.float64), spreads.astype(np.float64)), undated


def _merged(tables: list[Integers]) -> Integers:
    table = np.hstack(tables)
    table = table[:, np.argsort(table[0], kind="stable")]
    firsts = run_edges(table[0])[:-1]
    if firsts.size > MAX_SERIES_STEPS:
        raise LimitExceeded(
            "step",
            f"a series has at most {MAX_SERIES_STEPS:,} steps; "
            "choose a longer step, or a shorter time with from and to",
        )
    return np.vstack([table[0, firsts], np.add.reduceat(table[1:], firsts, axis=1)])


def _is_full(counts: Integers) -> Mask:
    """The usual step is that of the median report, so that many stray ones do not change it."""
    ordered = np.sort(counts)
    usual = ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]
    return np.asarray(counts >= _LEAST_SHARE_FOR_PEAK * usual)


def _iso_8601(instants: Integers) -> list[str]:
    times: list[str] = np.datetime_as_string(instants.astype("M8[s]"), timezone="UTC").tolist()
    return times
