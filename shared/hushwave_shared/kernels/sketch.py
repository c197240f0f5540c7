"""One randomized answer, to one random question, about a whole epoch of readings.

z1 names the question. It is drawn without looking at any reading's value, so it costs nothing. z2
answers it by randomized response with the whole of α, so α covers all the readings of the epoch,
however the true answer is computed from them.

The question about dependence is simplex coding (Isik, Chen, Özgür, Weissman and No 2023): which of
a few public random directions lies nearest to the epoch's autocorrelation?
"""

from enum import IntEnum
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from hushwave_shared.errors import InvalidInput
from hushwave_shared.kernels.base import Axis, Mechanism, Steps
from hushwave_shared.kernels.directions import directions
from hushwave_shared.kernels.epochs import dependence_vectors
from hushwave_shared.kernels.noise import RandomBytes, RandomizedResponse
from hushwave_shared.kernels.range import RangeKernel, ReadingRange
from hushwave_shared.limits import MAX_EPOCH_SLOTS, MIN_EPOCH_SLOTS


class Question(IntEnum):
    READING = 0  # one of the epoch's readings, at random
    SPREAD = 1  # the standard deviation of its readings, clipped to [low, high]
    DEPENDENCE = 2


# How many of 256 epochs get each question.
QUESTION_WEIGHTS = (102, 26, 128)
_QUESTION_BY_BYTE = np.repeat(np.arange(3, dtype=np.uint32), QUESTION_WEIGHTS)

# Each report falls in one of these groups at random. Their differences give the error bars.
GROUPS = 16
_SEED_BITS = 26

# (least α, directions): about the number that gives a lag its least variance, by calculation. More
# than 64 would gain little for their cost.
_DIRECTIONS_BY_ALPHA = (
    (5.7, 64),
    (4.5, 32),
    (3.8, 16),
    (3.3, 12),
    (2.8, 8),
    (2.2, 6),
    (1.6, 4),
    (0.85, 3),
    (0.0, 2),
)

# Readings or entries of directions at a time, so that the temporary arrays stay in cache.
_NUMBERS_PER_DRAW = 2**17


class Asked(NamedTuple):
    """The parts of z1, which is `4 * detail + question`.

    For DEPENDENCE, the detail is the directions' seed. Otherwise it is `position << 12 | dither <<
    4 | group`, and SPREAD has position 0. So a seed's low four bits are its group too.
    """

    question: NDArray[Any]
    detail: NDArray[Any]
    group: NDArray[Any]
    dither: NDArray[Any]
    position: NDArray[Any]  # of the reading's slot in its epoch

    @classmethod
    def of(cls, z1: Steps) -> "Asked":
        detail = z1 >> 2
        return cls(z1 & 3, detail, detail & 15, detail >> 4 & 255, detail >> 12)


class SketchKernel(ReadingRange):
    """One report for each epoch of `epoch` slots, so that α covers a habit and not one reading."""

    name: Literal["sketch"] = Field(default="sketch", description="Which kernel this is.")
    epoch: int = Field(strict=True, ge=MIN_EPOCH_SLOTS, le=MAX_EPOCH_SLOTS, description="In slots.")

    @property
    def slots_per_report(self) -> int:
        return self.epoch

    def mechanism(self, alpha: float, max_lag: int = 1) -> "SketchMechanism":
        return SketchMechanism(self, alpha, max_lag)


class SketchMechanism(Mechanism):
    """Its readings are rows: epochs by slots, with NaN where a slot is missing."""

    step_type = np.dtype("<u4")

    def __init__(self, kernel: SketchKernel, alpha: float, max_lag: int) -> None:
        self.kernel, self.max_lag, self.slots_per_report = kernel, max_lag, kernel.epoch
        self.reading = RangeKernel(low=kernel.low, high=kernel.high).mechanism(alpha)
        # No readings within a range have a standard deviation above half its width.
        self.spread = RangeKernel(low=0.0, high=0.5).mechanism(alpha)
        choices = next(count for least, count in _DIRECTIONS_BY_ALPHA if alpha >= least)
        self.nearest = RandomizedResponse(choices, alpha)
        self.z1 = Axis(0, 4 * max(2**_SEED_BITS, kernel.epoch << 12) - 1)
        self.z2 = Axis(0, max(choices, self.reading.levels) - 1)
        widest = max(kernel.epoch, choices * (max_lag + 2))
        self.reports_per_draw = max(_NUMBERS_PER_DRAW // widest, 1)

    def is_reportable(self, epochs: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each epoch has at least half of its slots. Nothing else may decide it."""
        return np.asarray(2 * np.isnan(epochs).sum(axis=-1) <= self.kernel.epoch)

    def report_shape(self, readings: NDArray[np.float64]) -> tuple[int, ...]:
        epoch = self.kernel.epoch
        if readings.shape[-1:] != (epoch,):
            raise InvalidInput(
                "readings",
                f"the last axis must be one epoch of {epoch} slots, with NaN where one is missing; "
                f"reshape(-1, {epoch}) cuts a series that starts with an epoch",
            )
        if not self.is_reportable(readings).all():
            raise InvalidInput("readings", "an epoch lacks over half of its slots; leave it out")
        return readings.shape[:-1]

    def draw(self, readings: NDArray[np.float64], random_bytes: RandomBytes) -> tuple[Steps, Steps]:
        count = len(readings)
        questions = _QUESTION_BY_BYTE.take(np.frombuffer(random_bytes(count), np.uint8))
        seeds = np.frombuffer(random_bytes(4 * count), "<u4") % 2**_SEED_BITS
        details, answers = np.empty((2, count), dtype=self.step_type)
        for question, answer in enumerate((self._reading, self._spread, self._dependence)):
            if (asked := questions == question).any():
                details[asked], answers[asked] = answer(readings[asked], seeds[asked], random_bytes)
        return 4 * details + questions, answers

    def _reading(
        self, epochs: NDArray[np.float64], seeds: Steps, random_bytes: RandomBytes
    ) -> tuple[Steps, Steps]:
        present_so_far = np.cumsum(~np.isnan(epochs), axis=1)
        uniform = np.frombuffer(random_bytes(4 * len(epochs)), "<u4").astype(np.int64)
        rank = uniform * present_so_far[:, -1] >> 32
        positions = (present_so_far > rank[:, None]).argmax(axis=1)
        dither, level = self.reading.draw(epochs[np.arange(len(epochs)), positions], random_bytes)
        return positions << 12 | dither.astype(np.int64) << 4 | seeds % GROUPS, level

    def _spread(
        self, epochs: NDArray[np.float64], seeds: Steps, random_bytes: RandomBytes
    ) -> tuple[Steps, Steps]:
        low, high = self.kernel.low, self.kernel.high
        shares = (epochs.clip(low, high) - low) / (high - low)
        dither, level = self.spread.draw(np.nanstd(shares, axis=1), random_bytes)
        return dither.astype(np.int64) << 4 | seeds % GROUPS, level

    def _dependence(
        self, epochs: NDArray[np.float64], seeds: Steps, random_bytes: RandomBytes
    ) -> tuple[Steps, Steps]:
        # A constant epoch ties all directions. The first then stands, and says nothing on average.
        vectors = dependence_vectors(epochs, self.max_lag)
        nearest = (self.offered(seeds) @ vectors[..., None])[..., 0].argmax(axis=1)
        return seeds, self.nearest.answer(nearest.astype(np.uint8), random_bytes)

    def offered(self, seeds: Steps) -> NDArray[np.int16]:
        """For each seed, the directions to choose from: seeds by directions by entries."""
        return directions(seeds[:, None], np.arange(self.nearest.choices), self.max_lag + 2)

    def check_reports(self, z1: Steps, z2: Steps) -> None:
        asked = Asked.of(z1)
        # By question, one more than the largest detail and the largest answer.
        details = np.array([self.kernel.epoch << 12, 1 << 12, 2**_SEED_BITS, 0])
        answers = np.array([self.reading.levels, self.spread.levels, self.nearest.choices, 0])
        advice = "privatize whole epochs with the stream's own parameters"
        if (asked.detail >= details[asked.question]).any():
            raise InvalidInput("z1", f"names no question of this stream's kernel; {advice}")
        if (z2 >= answers[asked.question]).any():
            raise InvalidInput("z2", f"is no answer to the question that z1 names; {advice}")

    def largest_ratio(self) -> Fraction:
        return max(
            self.reading.largest_ratio(), self.spread.largest_ratio(), self.nearest.largest_ratio()
        )

    def count_clipped(self, readings: NDArray[np.float64]) -> int:
        return self.reading.count_clipped(readings)
