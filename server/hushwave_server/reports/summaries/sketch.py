"""The summary of the `sketch` kernel: for each question, its answers summed by random group."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwave_server.reports.codes import Codes, Coding
from hushwave_server.reports.pair_sums import Strip
from hushwave_server.reports.rows import ReportRows, reports_in, used_columns
from hushwave_server.reports.scores import Scoring
from hushwave_server.reports.summaries.base import Summary
from hushwave_server.reports.sums import SlotTotals, add_up
from hushwave_shared.arrays import Floats, Integers
from hushwave_shared.kernels.sketch import GROUPS, Asked, Question, SketchMechanism


class SketchSums(NamedTuple):
    """Each has a row for each of the reports' random groups. s is a score of `range`."""

    reading_counts: Integers  # by category
    reading_scores: Integers  # Σs and Σs²
    spreads: Integers  # the count and Σs
    dependences: Integers  # the count alone
    # By entry, Σ(k times the direction answered, less all the k offered).
    directions: Integers


class SampledReadings(Summary):
    """The reports that answer with a reading, as `LagSummary` would sum them at lag 0.

    Column 0 alone counts the other reports too. Nothing is stored by slot or scored by device,
    since an epoch's reports fall in different slots and answer different questions.
    """

    slot_term_count = 0

    def __init__(self, mechanism: SketchMechanism, scoring: Scoring) -> None:
        self._mechanism, self._scoring = mechanism, scoring
        self._coding, self._range_coding = Coding(mechanism), Coding(mechanism.reading)
        self.width = 3 + scoring.category_count

    def sum_strip(self, strip: Strip) -> Integers:
        pieces = np.split(strip.later, strip.edges[1:-1], axis=1)
        return np.array([self.sum_reports(reports_in(codes)) for codes in pieces])

    def sum_marginals(self, codes: Codes) -> Integers:
        return self.sum_reports(reports_in(codes))

    def sum_reports(self, codes: Codes) -> Integers:
        """What a flat array of reports adds to a row of sums."""
        _, range_codes = self._answers(codes, Question.READING)
        scores = self._scoring.score(range_codes)
        counts = np.bincount(self._scoring.category(range_codes), minlength=self.width - 3)
        return np.append([codes.size, int(scores @ scores), 2 * int(scores.sum())], counts)

    def sum_columns(self, codes: Codes) -> Integers:
        return np.zeros((0, codes.shape[1]), dtype=np.int64)

    def score(self, codes: Codes) -> Floats:
        return np.zeros(codes.shape)

    def sampled_slots(self, rows: ReportRows) -> Iterator[SlotTotals]:
        """The terms are s and s², so that errors can allow for which readings were sampled."""
        _, slots, range_codes = self._readings_in(rows)
        if slots.size:
            scores = self._scoring.score(range_codes).astype(np.int64)
            slots, totals = add_up(slots, np.column_stack([scores**0, scores, scores**2]))
            yield SlotTotals(slots, totals[:, 0], totals.T[1:])

    def device_slots(self, rows: ReportRows) -> tuple[Integers, Integers]:
        row, slots, _ = self._readings_in(rows)
        return rows.devices[row], slots

    def keep_slots(
        self, rows: ReportRows, holds: Callable[[Integers], NDArray[np.bool_]]
    ) -> ReportRows:
        row, slots, _ = self._readings_in(rows)
        is_kept = holds(slots)
        row = row[is_kept]
        column = slots[is_kept] // self._mechanism.slots_per_report - rows.first_indices[row]
        codes = np.zeros_like(rows.codes)
        codes[row, column] = rows.codes[row, column]
        return ReportRows(rows.keys, codes).occupied()

    def _readings_in(self, rows: ReportRows) -> tuple[Integers, Integers, Codes]:
        """For each report that answers with a reading: its row, its slot and its `range` code."""
        used = used_columns(rows.codes)
        row, column = rows.codes[:, used].nonzero()
        codes = rows.codes[:, used][row, column]
        epochs = rows.first_indices[row] + used.start + column
        is_reading = Asked.of(self._coding.unpack(codes)[0]).question == Question.READING
        asked, range_codes = self._answers(codes, Question.READING)
        slots = epochs[is_reading] * self._mechanism.slots_per_report + asked.position
        return row[is_reading], slots, range_codes

    def _answers(self, codes: Codes, question: Question) -> tuple[Asked, Codes]:
        """The reports that answer READING or SPREAD, and the codes that `range` would give them."""
        z1, z2 = self._coding.unpack(codes)
        is_asked = Asked.of(z1).question == question
        asked = Asked.of(z1[is_asked])
        return asked, self._range_coding.pack(asked.dither, z2[is_asked])


class SketchSummary(SampledReadings):
    """A row is that of `SampledReadings`, and then each group's share of `SketchSums`."""

    def __init__(self, mechanism: SketchMechanism, scoring: Scoring) -> None:
        super().__init__(mechanism, scoring)
        self._readings = SampledReadings(mechanism, scoring)
        self._edges = np.cumsum([scoring.category_count, 2, 2, 1, mechanism.max_lag + 2])
        self.width = self._readings.width + GROUPS * int(self._edges[-1])

    def parts(self, row: Integers) -> SketchSums:
        """Views of a row of sums."""
        by_group = row[self._readings.width :].reshape(GROUPS, -1)
        return SketchSums(*np.split(by_group, self._edges[:-1], axis=1))

    def sum_reports(self, codes: Codes) -> Integers:
        row = np.zeros(self.width, dtype=np.int64)
        row[: self._readings.width] = self._readings.sum_reports(codes)
        sums, scoring = self.parts(row), self._scoring

        asked, range_codes = self._answers(codes, Question.READING)
        scores = scoring.score(range_codes)
        np.add.at(sums.reading_counts, (asked.group, scoring.category(range_codes)), 1)
        sums.reading_scores[:] = _by_group(asked, np.column_stack([scores, scores**2]))

        asked, range_codes = self._answers(codes, Question.SPREAD)
        scores = scoring.score(range_codes)
        sums.spreads[:] = _by_group(asked, np.column_stack([scores**0, scores]))

        z1, z2 = self._coding.unpack(codes)
        (dependences,) = (Asked.of(z1).question == Question.DEPENDENCE).nonzero()
        for start in range(0, dependences.size, step := self._mechanism.reports_per_draw):
            some = dependences[start : start + step]
            asked = Asked.of(z1[some])
            offered = self._mechanism.offered(asked.detail)
            answered = offered[np.arange(some.size), z2[some]].astype(np.int32)
            centred = offered.shape[1] * answered - offered.sum(axis=1, dtype=np.int32)
            sums.dependences[:, 0] += np.bincount(asked.group, minlength=GROUPS)
            sums.directions[:] += _by_group(asked, centred)
        return row

    def marginal_columns(self) -> Integers:
        return self._readings.marginal_columns()

    def sum_marginals(self, codes: Codes) -> Integers:
        return self._readings.sum_marginals(codes)


def _by_group(asked: Asked, rows: Floats | Integers) -> Integers:
    """Each group's sum of rows of whole numbers. They are far too small for floats to round."""
    membership = (asked.group == np.arange(GROUPS)[:, None]).astype(np.float64)
    return np.asarray(membership @ rows, dtype=np.int64)
