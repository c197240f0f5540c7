"""What the server can learn about one real home: python -m benchmarks.exposure [--runs N]

It needs the meter data in HUSHWAVE_TEST_DATA. One attacker faces every kernel. It knows the kernel,
and learns what each kind of report suggests from the raw readings of the fleet. To undo a pseudonym
it holds the home's own readings, and uses the exact likelihood. A better attacker may exist, so
these figures are a floor on what is exposed. The ceiling is α.
"""

import argparse
from typing import NamedTuple

import numpy as np

from hushwave_shared import Stream
from hushwave_shared.durations import DAY, WEEK
from hushwave_shared.kernels.epochs import dependence_vectors
from hushwave_shared.kernels.laplace import STEPS_PER_UNIT
from hushwave_shared.kernels.range import DITHERS
from hushwave_shared.kernels.sketch import Asked, Question
from tests.support.study.simulate import real_fleets

MOST_WEEKS = 52
MOST_MISSING = 0.05
# A home that is away draws its readings from the lowest fifth of its own.
AWAY_SHARE = 0.2
FOLDS = 10
# The homes whose pseudonyms the attacker tries to undo in each run, among all of the fleet's.
TARGETS = 100
KINDS_FOR_A_QUESTION = 128
LEAST_LEVEL = 0.01  # in kWh, since an empty home has no relative error


class Seen(NamedTuple):
    """What the server holds, as homes by reports."""

    z1: np.ndarray
    z2: np.ndarray
    kind: np.ndarray  # reports that say about the same are of one kind
    slot: np.ndarray  # of the reading that it is about; -1 if it is about a whole epoch
    question: np.ndarray


def whole_weeks(fleet):
    """Homes by weeks by slots, clipped. Gaps are filled, so that presence gives nothing away."""
    week = WEEK // fleet.interval_seconds
    weeks = fleet.readings[:, : fleet.readings.shape[1] // week * week]
    weeks = weeks.reshape(len(weeks), -1, week)[:, -MOST_WEEKS:].clip(0, fleet.high)
    weeks = weeks[np.isnan(weeks).mean(axis=(1, 2)) <= MOST_MISSING]
    return np.where(np.isnan(weeks), np.nanmedian(weeks, axis=1, keepdims=True), weeks)


def streams_for(fleet, weeks):
    ends = {"low": 0, "high": fleet.high}
    bell = {"center": float(np.median(weeks)), "scale": float(weeks.std())}
    return [
        Stream(name="study", alpha=alpha, kernel=kernel, interval_seconds=fleet.interval_seconds)
        for alpha, kernel in [
            (2.0, {"name": "sketch", "epoch": weeks.shape[2], **ends}),
            (1.0, {"name": "range", **ends}),
            (1.0, {"name": "quantile", **bell}),
            (1.0, {"name": "laplace", "c0": 1, **bell}),
        ]
    ]


def observe(stream, weeks, typical_dependence, rng):
    z1, z2 = stream.privatize_steps(weeks, random_bytes=rng.bytes)
    z1, z2 = (z.reshape(len(weeks), -1).astype(np.int64) for z in (z1, z2))
    numbers = np.broadcast_to(np.arange(z1.shape[1]), z1.shape)
    if stream.kernel.name != "sketch":
        # Beyond the values that the truth can take, further Laplace noise says nothing more.
        kind = {
            "range": lambda: z1 // 16 * 8 + z2,
            "quantile": lambda: z1 * 16 + z2,
            "laplace": lambda: z1.clip(0, 16) // 4 * 9 + (z2.clip(-16, 16) + 16) // 4,
        }[stream.kernel.name]()
        return Seen(z1, z2, kind, numbers, np.zeros_like(z1))
    asked = Asked.of(z1)
    along = stream.mechanism.offered(asked.detail.ravel()) @ typical_dependence
    # How many of the directions lie less along the fleet's usual dependence than the answered one.
    answered = along[np.arange(z2.size), z2.ravel().clip(max=along.shape[1] - 1)]
    rank = (along < answered[:, None]).sum(axis=1).reshape(z2.shape)
    kind = np.where(asked.question == Question.DEPENDENCE, rank, asked.dither // 64 * 8 + z2)
    is_reading = asked.question == Question.READING
    slot = np.where(is_reading, stream.first_slot_of(numbers) + asked.position, -1)
    return Seen(z1, z2, kind + KINDS_FOR_A_QUESTION * asked.question, slot, asked.question)


def mean_by(groups, values, size):
    sums = np.bincount(groups.ravel(), np.broadcast_to(values, groups.shape).ravel(), size)
    return sums / np.bincount(groups.ravel(), minlength=size).clip(1)


def scores(seen, rehearsals, weeks):
    """For each report, how far above the fleet's mean its kind suggests that the readings lie."""
    flat = weeks.reshape(len(weeks), -1)
    kinds, truths = [], []
    for each in rehearsals:
        level = np.broadcast_to(flat.mean(axis=1, keepdims=True), each.slot.shape)
        truths.append(np.where(each.slot < 0, level, np.take_along_axis(flat, each.slot, axis=1)))
        kinds.append(each.kind)
    table = mean_by(np.array(kinds), np.array(truths) - flat.mean(), 3 * KINDS_FOR_A_QUESTION)
    return table[seen.kind]


def predicted(features, targets):
    """Each home's targets by least squares, fitted to other homes."""
    design = np.column_stack([np.ones(len(targets)), features])
    guesses = np.empty_like(targets)
    for fold in range(FOLDS):
        is_held_out = np.arange(len(targets)) % FOLDS == fold
        fit = np.linalg.lstsq(design[~is_held_out], targets[~is_held_out], rcond=None)[0]
        guesses[is_held_out] = design[is_held_out] @ fit
    return guesses


def level_error(seen, score, weeks):
    """The median relative error of a home's mean use."""
    levels = weeks.mean(axis=(1, 2))
    means = [(score * (seen.question == each)).mean(axis=1) for each in np.unique(seen.question)]
    # A sign or a bin is not linear in the level.
    bends = [means[0] ** 2, means[0] ** 3] * (len(means) == 1)
    features, levels = np.column_stack(means + bends), levels.clip(LEAST_LEVEL)
    guesses = np.array([predicted(features, levels), np.exp(predicted(features, np.log(levels)))])
    # The attacker is given the better of the two fits.
    return np.median(np.abs(guesses / levels - 1), axis=1).min()


def habit_correlation(seen, score, weeks):
    """The median correlation of a home's mean day, by hours, with the attacker's picture of it."""
    homes, hour = len(weeks), weeks.shape[2] * DAY // WEEK // 24
    days = weeks.reshape(homes, -1, 24, hour).mean(axis=(1, 3))
    cells = np.arange(homes)[:, None] * 24 + seen.slot // hour % 24
    sums = np.bincount(cells.ravel(), (score * (seen.slot >= 0)).ravel(), homes * 24)
    # Each harmonic is fitted alone, so that the noisier ones lean more on the fleet's own day.
    evidence, truth = np.fft.rfft(sums.reshape(homes, 24)), np.fft.rfft(days)
    guesses = np.fft.irfft(
        np.column_stack([predicted(*pair) for pair in zip(evidence.T, truth.T, strict=True)])
    )
    varies = days.std(axis=1) > 1e-9
    return np.median([np.corrcoef(pair)[0, 1] for pair in np.stack([guesses, days], 1)[varies]])


def with_fortnight_away(weeks, rng):
    """The readings, and the first of each home's two weeks away."""
    homes, count, week = weeks.shape
    first, ordered = rng.integers(count - 1, size=homes), np.sort(weeks.reshape(homes, -1))
    low = rng.integers(int(AWAY_SHARE * count * week), size=(homes, 2 * week))
    changed = weeks.copy()
    idle = np.take_along_axis(ordered, low, axis=1).reshape(homes, 2, week)
    changed[np.arange(homes)[:, None], first[:, None] + [0, 1]] = idle
    return changed, first


def fortnights_found(look, weeks, rehearsals, rng):
    """The share of homes for which an attacker, told that there is one, names the very weeks."""
    kinds = 3 * KINDS_FOR_A_QUESTION
    counts = np.ones((2, kinds))
    for _ in range(rehearsals):
        changed, first = with_fortnight_away(weeks, rng)
        kind = look(changed).kind.reshape(*weeks.shape[:2], -1)
        is_away = np.isin(np.arange(weeks.shape[1]) - first[:, None], [0, 1])
        counts += [np.bincount(kind[each].ravel(), minlength=kinds) for each in (is_away, ~is_away)]
    away, home = np.log(counts / counts.sum(axis=1, keepdims=True))
    changed, first = with_fortnight_away(weeks, rng)
    by_week = (away - home)[look(changed).kind].reshape(*weeks.shape[:2], -1).sum(axis=2)
    return np.mean(best_of(by_week[:, 1:] + by_week[:, :-1], rng) == first)


def best_of(values, rng):
    """Along the last axis, with ties broken at random."""
    return (values + 1e-6 * rng.random(values.shape)).argmax(axis=-1)


def true_level(mechanism, readings, dither):
    low, high = mechanism.kernel.low, mechanism.kernel.high
    share = (readings - low) / (high - low)
    return np.floor(share * (mechanism.levels - 1) + (dither + 0.5) / DITHERS)


def likelihoods(stream, seen):
    """A function from a home's weeks to each report's log-likelihood, up to a constant."""
    kernel, mechanism, z1, z2 = stream.kernel, stream.mechanism, seen.z1, seen.z2

    def of_range(weeks):
        return stream.alpha * (true_level(mechanism, weeks.ravel(), z1) == z2)

    def of_bell(weeks):
        standard = (weeks.ravel() - kernel.center) / kernel.scale
        if kernel.name == "laplace":
            far, sign = np.abs(standard) > kernel.c0, np.sign(standard).astype(int)
            noise = np.abs(z1 / STEPS_PER_UNIT - far) + np.abs(z2 / STEPS_PER_UNIT - sign)
            return -noise / mechanism.noise_scale
        bins = np.searchsorted(mechanism.standard_edges, standard)
        return stream.alpha * (np.where(z1 == 1, np.abs(standard) > 1, bins) == z2)

    if kernel.name != "sketch":
        return of_range if kernel.name == "range" else of_bell
    asked = Asked.of(z1)
    offered = mechanism.offered(asked.detail.ravel()).reshape(*z1.shape, -1, stream.max_lag + 2)

    def of_sketch(weeks):
        spreads = weeks.std(axis=1) / (kernel.high - kernel.low)
        truths = [
            true_level(mechanism.reading, weeks.ravel()[seen.slot], asked.dither),
            true_level(mechanism.spread, spreads, asked.dither),
            np.einsum("hwkl,wl->hwk", offered, dependence_vectors(weeks, stream.max_lag)).argmax(2),
        ]
        return stream.alpha * (np.choose(asked.question, truths) == z2)

    return of_sketch


def as_a_stranger(stream, of, weeks, rng):
    """Each report's log-likelihood if its pseudonym is not the target's.

    Without this to compare with, every small user would be matched to the smallest.
    """
    if stream.kernel.name == "sketch":
        others = weeks[rng.integers(len(weeks), size=32)]
        return np.log(np.mean([np.exp(of(each)) for each in others], axis=0))
    # Each pseudonym's readings follow a law of their own on a few values, fitted by EM.
    values = np.linspace(0, 1, 6) ** 2 * weeks.max()
    chances = np.stack([np.exp(of(np.full(weeks.shape[1:], x)), dtype="f4") for x in values], 2)
    law = np.full((len(weeks), values.size, 1), 1 / values.size, dtype="f4")
    for _ in range(60):
        law *= chances.transpose(0, 2, 1) @ (1 / (chances @ law)) / chances.shape[1]
    return np.log(chances @ law)[..., 0]


def pseudonyms_undone(stream, seen, weeks, rng):
    """The share of homes that their raw readings match to the right reports."""
    of, homes = likelihoods(stream, seen), rng.permutation(len(weeks))[:TARGETS]
    stranger = as_a_stranger(stream, of, weeks, rng).sum(axis=1, dtype=np.float64)
    odds = np.array([of(weeks[home]).sum(axis=1) - stranger for home in homes])
    return np.mean(best_of(odds, rng) == homes)


def exposure(stream, weeks, rng):
    """One run: level, habit, fortnight, and the pseudonym from one week and from all."""
    dependence, rehearsals = None, 1
    if stream.kernel.name == "sketch":
        vectors = dependence_vectors(weeks.reshape(-1, weeks.shape[2]), stream.max_lag)
        dependence = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)).mean(0)
        dependence[0] = 0  # Every epoch has it, so it tells none apart.
        rehearsals = 8  # Its reports are few, and the attacker may simulate more.

    def look(readings):
        return observe(stream, readings, dependence, rng)

    seen, one_week = look(weeks), weeks[:, [rng.integers(weeks.shape[1])]]
    score = scores(seen, [look(weeks) for _ in range(rehearsals)], weeks)
    return [
        level_error(seen, score, weeks),
        habit_correlation(seen, score, weeks),
        fortnights_found(look, weeks, rehearsals, rng),
        pseudonyms_undone(stream, look(one_week), one_week, rng),
        pseudonyms_undone(stream, seen, weeks, rng),
    ]


def without_reports(weeks):
    nothing = np.zeros((len(weeks), 1), dtype=np.int64)
    seen = Seen(*[nothing] * 5)
    chance = [1 / (weeks.shape[1] - 1), 1 / len(weeks), 1 / len(weeks)]
    return [level_error(seen, nothing, weeks), habit_correlation(seen, nothing, weeks), *chance]


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def figures(level, habit, *shares):
    return f"{level:.0%}", f"{habit:.2f}", *(f"{s:.1%}" if s < 0.01 else f"{s:.0%}" for s in shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    fleets = [fleet for fleet in real_fleets() if len(fleet.readings) > 1]
    if not fleets:
        parser.error("set HUSHWAVE_TEST_DATA to the folder of meter data")
    for fleet in fleets:
        weeks = whole_weeks(fleet)
        print(f"\n{fleet.name}: {len(weeks)} with few gaps, over {weeks.shape[1]} weeks\n")
        heading = "error of its level", "its daily habit", "a fortnight away"
        row("kernel", "α in all", *heading, "pseudonym, from a week", "from all weeks")
        row(*["---"] * 7)
        row("no reports", "0", *figures(*without_reports(weeks)))
        for stream in streams_for(fleet, weeks):
            spent = stream.alpha * weeks[0].size / stream.slots_per_report
            mean = np.mean([exposure(stream, weeks, rng) for _ in range(runs)], axis=0)
            row(f"`{stream.kernel.name}`, α = {stream.alpha:g}", f"{spent:,.0f}", *figures(*mean))


if __name__ == "__main__":
    main()
