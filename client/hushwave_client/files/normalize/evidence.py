"""Weigh what a file shows about itself: its header, the lines above it, its values and its times.

Each question is decided here, once. An option settles it, clear evidence settles it, and doubtful
or conflicting evidence is refused with the option to give.
"""

import re
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushwave_client.files.detect import words
from hushwave_client.files.detect.header import Column, paste_where
from hushwave_client.files.detect.layout import Layout
from hushwave_client.files.detect.time_columns import side_named
from hushwave_client.files.detect.units import Unit, units_in
from hushwave_client.files.detect.zone_names import Zone, offsets_in, zones_in
from hushwave_client.files.errors import FileError, Mask, Note, at_lines, refuse
from hushwave_client.files.normalize.intervals import DAY, devices_a_step_late
from hushwave_client.files.normalize.parse import ParsedFile, Remark
from hushwave_client.files.normalize.register_signs import falls_like_use, register_rows
from hushwave_client.files.normalize.rows import IF_DEVICES_DIFFER, FileRows
from hushwave_client.files.normalize.times import short_of_round
from hushwave_client.files.options import FileOptions
from hushwave_client.files.read.cells import CLOCK
from hushwave_shared.clock import Instants

_OWN_HEADER = ["device", "time", "value"]  # as `preview` writes it, with starts

_TIMES_EXAMINED = 100_000
# What loggers write for "no reading": nines, or a whole number with all its bits set.
_FILLER = r"-?9{3,}(\.9+)?|32767|-32768|65535|2147483647|-2147483648|4294967295"
_FILLER_IN_READINGS = 10
_LONGEST_LENGTH = 10**6  # in any unit; more would overflow
# A day's total may miss the sum of its rows, as by a gap, if it is several readings' worth.
_LEAST_SHARE_OF_TOTAL, _LEAST_READINGS_IN_TOTAL = 0.75, 6


def weigh_stamps(
    parsed: ParsedFile, layout: Layout, closes_day: Mask, zone: Zone | None
) -> Literal["start", "end"]:
    """Which end of their intervals the times are. `closes_day` marks 00:00 written after 23:30."""
    rows, forms = parsed.rows, parsed.forms
    named = {side: each for each in layout.time if (side := side_named(each.name))}
    if layout.is_wide:
        named = {}  # the date's name says nothing of the times across the header
    first, last = rows.when.min(), rows.when.max()
    second = rows.when.min(initial=last, where=rows.when > first)
    days = [
        (first + early, last + late) for early, late in forms.offsets_at_ends(zone, first, last)
    ]
    step = second - first
    opens_at_midnight = step < DAY and _is_midnight(days[0][0])

    for_end: list[str] = []
    for_start: list[str] = []
    hints: list[str] = []
    if "end" in named:
        # An end date may be the last day or the day after it.
        is_timed = step < DAY or not _is_midnight(days[0][0])
        (for_end if is_timed else hints).append(f"{named['end']} is named for an end")
    if forms.has_hour_24:
        for_end.append("a day has 24:00")
    if "start" in named:
        for_start.append(f"{named['start']} is named for a start")
    if forms.has_hour_24 and forms.has_hour_0:
        for_start.append("a day has 00:00")
    if opens_at_midnight and _is_midnight(days[0][1] + step) and last > second:
        for_start.append("the days run from 00:00")

    if closes_day.any():
        hints.append(f"the midnight on line {rows.line[closes_day].min()} closes a day")
    is_own = [column.name for column in layout.header.columns] == _OWN_HEADER
    if second < last and not (opens_at_midnight or (is_own and forms.is_all_utc)):
        for opens, closes in days:
            is_whole = _is_midnight(closes) or closes - opens >= DAY
            if step < DAY and _is_midnight(opens - step) and is_whole:
                hints.append("the first day starts one interval after midnight")
    if are_last_moments(rows):
        hints.append("each is just short of a round time")
    if any(map(_speaks_of_ends, [*layout.header.preamble, *(each.name for each in layout.values)])):
        hints.append("the text above the table speaks of ends")
    below = [label for each in layout.time for label in each.labels[1:]]
    if any(side_named(label) == "end" and not re.search(r"\d", label) for label in below):
        hints.append("the header speaks of ends")
    for column, texts, _ in parsed.remarks:
        if column in layout.sides and any(_speaks_of_ends(f"interval {text}") for text in texts):
            hints.append(f"{column} speaks of ends")

    if for_end and not for_start:
        return "end"
    if not for_end and (not hints or "start" in named):
        return "start"
    against = f", but {for_start[0]}" if for_start else ""
    raise FileError(
        f"the times may be the ends of their intervals, as {(for_end + hints)[0]}{against}; "
        "give --stamp end if so, and otherwise --stamp start"
        + IF_DEVICES_DIFFER
        * (len(rows.names) > 1)
    )


def refuse_mixed_stamps(
    parsed: ParsedFile, layout: Layout, closes_day: Mask, zone: Zone | None
) -> None:
    """Refuse starts and ends in one file, for which neither --stamp is right."""
    rows, remedy = parsed.rows, "send each kind by itself, with --where and its own --stamp"
    for column, texts, _ in parsed.remarks:
        is_mixed = column in layout.sides and {"start", "end"} <= set(map(side_named, texts))
        if is_mixed and not layout.keeps_all(column):
            raise FileError(
                f"{column} marks some times as starts and some as ends; {remedy}, "
                f"or if it means something else, give {paste_where(column, '=', '*')}"
            )
    if layout.device and len(rows.names) > 1 and not layout.keeps_all(layout.device):
        latest = rows.when.max()
        offsets = parsed.forms.offsets_at_ends(zone, latest, latest)
        at_midnight = any(_is_midnight(latest + offset) for _, offset in offsets)
        refuse(
            rows.line,
            devices_a_step_late(rows, closes_day, at_midnight)[rows.device],
            "this device's times run one interval later than others', as ends do beside starts; "
            f"{remedy}, or if all are alike, give {paste_where(layout.device, '=', '*')}",
        )


def are_last_moments(rows: FileRows) -> bool:
    """Whether the times are like 00:29 and 00:59, or 00:59:59."""
    return rows.when.size > 2 and bool(short_of_round(rows.when[:_TIMES_EXAMINED]).all())


def _speaks_of_ends(text: str) -> bool:
    """As "Times mark the end of each interval" does, and "Period ending 31 July" does not."""
    return (
        words.END.found_in(text)
        and words.INTERVAL.found_in(text)
        and side_named(text) == "end"
        and not re.search(r"\d(?!\d?[- ]?(min|h))", text.lower())
    )


def _is_midnight(time: Instants) -> bool:
    return bool(time == time.astype("M8[D]"))


def weigh_lengths(
    rows: FileRows, layout: Layout, remarks: list[Remark]
) -> NDArray[np.timedelta64] | None:
    """How long each reading lasts, if a column says that this differs. NaT where it is silent."""
    for column, texts, codes in remarks:
        if column is layout.length:
            cells = pd.Series(texts).str.replace(",", ".")
            lengths = pd.to_timedelta(cells, errors="coerce").dt.total_seconds()
            lengths = pd.to_numeric(cells, errors="coerce").fillna(lengths)
            lengths = lengths.where((lengths > 0) & (lengths < _LONGEST_LENGTH))
            apart = np.abs(np.diff(rows.when[:_TIMES_EXAMINED])) / np.timedelta64(1, "s")
            if lengths.nunique() > 1 and apart.any():
                # Plain numbers are seconds, minutes or hours: whichever fits the closest times.
                fits = apart[apart > 0].min() / lengths.min()
                unit = min((1, 60, 3600), key=lambda each: abs(np.log(fits / each)))
                return np.array(pd.to_timedelta(lengths * unit, "s"), "m8[us]")[codes]
    return None


def weigh_zone(
    parsed: ParsedFile, layout: Layout, given: str | None, of_stream: str | None, note: Note
) -> Zone | None:
    """The zone of local times: the one `given`, else the one the file states, else the stream's."""
    if not layout.time or parsed.has_zone.all():
        return given or of_stream
    rows = parsed.rows
    stated = _stated_zones(layout, parsed.remarks, given or of_stream)
    if given:
        if stated and not any(_agree([given, zone], rows.when) for zone in stated):
            note(f"The file states another zone than {given}. Leave out --timezone to use that.")
        return given
    if stated is None or (stated[1:] and not _agree(stated, rows.when)):
        raise FileError(
            "the file names its time zone in a way that could mean several, or more than one "
            "zone; give it, as in --timezone Europe/Paris, or in --timezone Etc/GMT-1 for "
            "one hour ahead of UTC all year"
        )
    return stated[0] if stated else of_stream


def _stated_zones(layout: Layout, remarks: list[Remark], hint: str | None) -> list[Zone] | None:
    """The zones named in the nearest place that names any, or None if a name is unclear."""
    above = [
        # "Exported at 09:41 UTC" says nothing of the table.
        re.sub(rf"{CLOCK}[:\d.]*\s*([AP]M)?\s*\(?[A-Z]{{3,4}}\S*", "", line)
        for line in [*layout.header.preamble, *(column.name for column in layout.values)]
    ]
    places = [
        [label for column in layout.time for label in column.labels],
        [text for remark in remarks if remark.column is layout.zone for text in remark.texts],
        [
            line
            for line in above
            if words.ZONE.found_in(line)
            or words.FIXED_CLOCK.found_in(line)
            or words.TIME.found_in(line.replace("s ", " "))
            or re.search(r"UTC|GMT|[a-z]/[A-Z]", line)
        ],
    ]
    for texts in places:
        meanings = [zones_in(text, hint) for text in texts if text]
        zones = list(dict.fromkeys(zone for each in meanings for zone in each or []))
        is_unclear = None in meanings or (
            not zones and texts is not places[0] and _names_unknown_zone(texts, layout)
        )
        if is_unclear or zones:
            return None if is_unclear else zones
    return []


def _names_unknown_zone(texts: list[str], layout: Layout) -> bool:
    if any(re.search(r"(?i)lo[ck]al", text) for text in texts):
        return False
    return any(texts) if layout.zone else words.ZONE.found_in(*texts)


def _agree(zones: list[Zone], times: Instants) -> bool:
    """Whether the zones have one offset throughout the file, as CET's two meanings do in winter."""
    first, last = times.min(), times.max()
    days = np.append(np.arange(first, last, max((last - first) // 1000, DAY)), last)
    return all((offsets_in(zone, days) == offsets_in(zones[0], days)).all() for zone in zones)


def weigh_unit(rows: FileRows, layout: Layout, remarks: list[Remark]) -> set[Unit]:
    """The units that the file states for its readings, in the nearest place that states any."""
    in_header = [_units_of(column) for column in layout.values]
    stated = [each for each in in_header if each]
    if stated and not set.intersection(*stated):
        raise FileError("--value: these columns are in different units, so they cannot be summed")
    if stated:
        return set.intersection(*stated)
    for column, texts, codes in remarks:
        if column in layout.units and (found := [text for text in texts if units_in(text)]):
            if others := [text for text in found if units_in(text) != units_in(found[0])]:
                line = rows.line[codes == texts.index(others[0])].min()
                raise FileError(
                    f"line {line}: {column} names another unit here; choose the rows of one, "
                    f"as in {paste_where(column, '=', found[0])}"
                )
            return units_in(found[0])
    cells = [cell for line in layout.header.preamble for cell in line.split("\t")]
    return {unit for cell in cells for unit in units_in(cell, is_prose=True)}


def _units_of(column: Column) -> set[Unit]:
    beside = (units_in(label, is_prose=True) for label in column.labels[1:])
    return units_in(column.name) or next(filter(None, beside), set())


def weigh_flags(rows: FileRows, layout: Layout, remarks: list[Remark], note: Note) -> None:
    """Make missing the readings that a column flags as invalid. Estimates are readings."""
    for column, texts, codes in remarks:
        conditions = [each for each in layout.conditions if each.column is column]
        if column not in layout.flags or any(each.keeps for each in conditions):
            continue
        is_total = np.array([words.TOTAL.is_all_of(text) for text in texts])
        if is_total.any() and not is_total.all():
            leave_out = paste_where(column, "!=", texts[is_total.argmax()])
            problem = f"{column} marks a total among the rows; leave it out with {leave_out}"
            refuse(rows.line, is_total[codes], problem)
        is_invalid = np.array([_flags_as_invalid(column, text) for text in texts])[codes]
        if (flagged := is_invalid & ~np.isnan(rows.value).all(axis=1)).any():
            note(at_lines(rows.line[flagged], f"missing, as {column} flags it as invalid"))
            rows.value[flagged] = np.nan
        # A code in no vocabulary is suspect if its rows hold nothing but a filler, and others do.
        filled = np.bincount(codes, ~np.isnan(rows.value).all(axis=1), len(texts))
        positive = np.bincount(codes, (rows.value > 0).any(axis=1), len(texts))
        for code in np.flatnonzero((filled > 0) & (positive == 0) & positive.any()):
            if texts[code] and not words.VALID.found_in(texts[code]):
                raise FileError(
                    f"line {rows.line[codes == code].min()}: {column} marks rows that may hold "
                    f"fillers; leave them out with {paste_where(column, '!=', texts[code])}, "
                    f"or keep every row with {paste_where(column, '=', '*')}"
                )


def _flags_as_invalid(column: Column, text: str) -> bool:
    if words.INVALID.found_in(column.name):
        return words.YES.is_all_of(text) or _says_invalid(text)
    if words.VALIDITY.is_all_of(column.name) and words.NO.is_all_of(text):
        return True
    return _says_invalid(text)


def _says_invalid(text: str) -> bool:
    """ "not valid" does, and "no error" does not."""
    return words.INVALID.found_in(text) and not words.NEGATION.found_in(
        words.INVALID.removed_from(text)
    )


def weigh_dates_alone(parsed: ParsedFile, layout: Layout) -> None:
    """Refuse dates without a time of day that hold their day's total, and not its midnight.

    Only the values can tell, since spreadsheets write a midnight as a date alone too.
    """
    rows, alone = parsed.rows, parsed.forms.dates_alone
    if sum(map(len, alone)) in (0, rows.line.size) or layout.keeps_all(layout.time[0]):
        return
    is_alone, values = np.isin(rows.line, np.concatenate(alone)), np.nansum(rows.value, axis=1)
    days = (rows.when - np.timedelta64(1, "us") * ~is_alone).astype("M8[D]")  # 24:00 ends its day
    by_day = pd.Series(values).mask(is_alone | (values == 0)).groupby([rows.device, days])
    at = np.flatnonzero(is_alone & (values != 0))
    sums, counts = (by_day.transform(how).to_numpy()[at] for how in ("sum", "count"))
    usual = np.abs(values[~is_alone]).mean()
    least = np.maximum(_LEAST_SHARE_OF_TOTAL * np.abs(sums), _LEAST_READINGS_IN_TOTAL * usual)
    is_total = (np.abs(values[at]) >= least) | (np.isclose(values[at], sums, 0.01) & (counts > 1))
    # A midnight may be as large by chance, but not most of the file's, nor of one device's.
    totals, dates = (np.bincount(rows.device[at], w)[rows.device[at]] for w in (is_total, None))
    is_total &= (2 * is_total.sum() >= at.size) | ((2 * totals >= dates) & (totals > 2))
    keep_all = paste_where(layout.time[0], "=", "*")
    refuse(
        rows.line[at],
        is_total,
        "this row has a date alone, and seems to hold the day's total; leave such rows out "
        f"with {keep_all.replace('*', '*:*')}, or if they are midnights, give {keep_all}",
    )


def weigh_fillers(rows: FileRows, note: Note) -> None:
    """Make missing the values such as -9999, if they are far beyond all the others."""
    for values in rows.value.T:
        extremes = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
        fillers = [each for each in extremes if re.fullmatch(_FILLER, f"{each:.15g}")]
        if fillers:
            is_filler = np.isin(values, fillers)
            largest = np.fmax.reduce(np.abs(values[~is_filler]), initial=0)
            is_filler &= (np.abs(values) > _FILLER_IN_READINGS * largest) & (largest > 0)
            if is_filler.any():
                note(at_lines(rows.line[is_filler], "missing, as it holds a filler for no reading"))
                values[is_filler] = np.nan


def weigh_register(rows: FileRows, layout: Layout, options: FileOptions) -> bool:
    """Whether the values are a register. Only the user can say so, but suspicion is a question."""
    apart = IF_DEVICES_DIFFER * bool(layout.device)
    for column, values in zip(layout.values, rows.value.T, strict=False):
        is_named = not layout.is_wide and words.REGISTER.found_in(*column.labels)
        if options.cumulative:
            problem = "from here the values fall too often for a register of use"
            is_use = falls_like_use(rows, values)[rows.device]
            refuse(rows.line, is_use, f"{problem}; leave --cumulative out{apart}")
        elif options.cumulative is None and (part := register_rows(rows, values, is_named)):
            raise FileError(
                f"line {rows.line[part].min()}: from here the readings keep rising, like a meter's "
                "register; give --cumulative to take each interval's rise, or --no-cumulative"
                + apart
            )
    return bool(options.cumulative)
