"""Finite tables of integer probabilities: the only source of noise in Hushwave."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

RandomBytes = Callable[[int], bytes]

TOTAL_WEIGHT = 2**64
_UNDECIDED = -1


class NoiseTable:
    """Outcome i has probability exactly `weights[i] / 2**64`."""

    def __init__(self, weights: Sequence[int]) -> None:
        if sum(weights) != TOTAL_WEIGHT or min(weights) <= 0:
            raise ValueError("weights must be positive and add up to 2**64")
        self.weights = tuple(weights)
        self._edges = np.array(list(accumulate(weights[:-1])), dtype=np.uint64)
        # The top 16 bits of a uniform number nearly always decide its outcome, so tabulate them.
        lowest = np.arange(2**16, dtype=np.uint64) << np.uint64(48)
        first, last = self._outcome(lowest), self._outcome(lowest + np.uint64(2**48 - 1))
        self._by_top_bits = np.where(first == last, first, _UNDECIDED).astype(np.int32)

    def _outcome(self, uniform: NDArray[np.uint64]) -> NDArray[np.intp]:
        return np.searchsorted(self._edges, uniform, side="right")

    def draw(self, count: int, random_bytes: RandomBytes) -> NDArray[np.int32]:
        """Look up uniform 64-bit numbers, drawing their low 48 bits only where they matter."""
        top_bits = np.frombuffer(random_bytes(2 * count), dtype="<u2")
        outcomes = self._by_top_bits.take(top_bits)
        (undecided,) = (outcomes == _UNDECIDED).nonzero()
        if undecided.size:
            low_bits = np.frombuffer(random_bytes(8 * undecided.size), dtype="<u8") >> np.uint64(16)
            uniform = top_bits[undecided].astype(np.uint64) << np.uint64(48) | low_bits
            outcomes[undecided] = self._outcome(uniform)
        return outcomes


class RandomizedResponse:
    """k-ary randomized response (Warner 1965; Kairouz, Oh and Viswanath 2014).

    The answer is the truth plus a random shift, modulo k. No shift is e^α times as likely as any
    other, so no answer is more than e^α times as likely under one truth as under another.
    """

    def __init__(self, choices: int, alpha: float) -> None:
        # The margin is far above any rounding in exp, so the table errs on the private side.
        odds = Fraction(math.exp(alpha * (1 - 1e-9)))
        lie_weight = math.ceil(TOTAL_WEIGHT / (odds + choices - 1))
        self.choices = choices
        self.shifts = NoiseTable(
            [TOTAL_WEIGHT - (choices - 1) * lie_weight] + [lie_weight] * (choices - 1)
        )
        self.truth_probability = self.shifts.weights[0] / TOTAL_WEIGHT
        self.lie_probability = lie_weight / TOTAL_WEIGHT
        self._modulo_choices = (np.arange(2 * choices) % choices).astype(np.uint8)

    def answer(self, truth: NDArray[np.uint8], random_bytes: RandomBytes) -> NDArray[np.uint8]:
        return self._modulo_choices.take(truth + self.shifts.draw(truth.size, random_bytes))

    def largest_ratio(self) -> Fraction:
        return Fraction(max(self.shifts.weights), min(self.shifts.weights))
