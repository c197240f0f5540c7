"""What the `sketch` kernel achieves, through `Reporter` and a server on SQLite.

    python -m benchmarks.sketch [--runs 20] [study ...]

The studies are homes, rivals, optimum, slope, coverage and million. The first two and coverage need
HUSHWAVE_TEST_DATA. A reporter's noise cannot be seeded, so figures vary a little between runs.
"""

import argparse
import logging
import math
import re
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import norm

from hushwave_client import MEMORY, Analyst, Reporter
from hushwave_server.estimation.kernels import model_for
from hushwave_server.reports.scores.range import RangeScoring
from hushwave_shared import RangeKernel
from hushwave_shared.arrays import Floats
from hushwave_shared.durations import WEEK
from hushwave_shared.kernels.sketch import QUESTION_WEIGHTS, Asked, Question
from hushwave_shared.results import Estimate
from tests.support.server import RunningServer
from tests.support.study.epochs import (
    autoregressive,
    coverage,
    covered,
    defined_autocorrelation,
    households,
    own_autocorrelations,
    sketch_stream,
)
from tests.support.study.simulate import MeterData, real_fleets

ALPHA, MAX_LAG, HOMES = 2.0, 96, 20_000
RNG = np.random.default_rng(0)


def report_and_estimate(
    server: RunningServer,
    readings: Floats,
    epoch: int,
    alpha=ALPHA,
    state=MEMORY,
    high=2.0,
    **fields,
) -> Estimate:
    """`readings` are devices by slots."""
    kernel = {"name": "sketch", "low": 0, "high": high, "epoch": epoch}
    name = server.create_stream(alpha=alpha, kernel=kernel, max_lag=MAX_LAG, **fields).name
    devices = [f"home-{number}" for number in range(len(readings))]
    token = server.admin_token
    with Reporter(server.url, name, token=token, max_alpha=alpha, state=state) as reporter:
        reporter.record_many(readings, device=devices, index=np.arange(readings.shape[1]))
    with Analyst(server.url, token) as analyst:
        while (answer := analyst.estimate(name)).pending:
            time.sleep(0.1)
    return answer


def whole_weeks(fleet: MeterData) -> tuple[Floats, Floats]:
    """The readings cut to whole weeks, and a row for each week that is full enough to report."""
    epoch = WEEK // fleet.interval_seconds
    readings = fleet.readings[:, : fleet.readings.shape[1] // epoch * epoch]
    weeks = readings.reshape(-1, epoch)
    return readings, weeks[2 * np.isnan(weeks).sum(axis=1) <= epoch]


def squared_error(by_lag: Floats, truth: Floats) -> float:
    return float(np.mean((by_lag - truth)[..., 1:] ** 2))


def measure_homes(
    server: RunningServer, fleet: MeterData, runs: int, once: bool
) -> dict[str, float]:
    """With `once`, each of HOMES devices reports one week, drawn from the fleet's."""
    readings, weeks = whole_weeks(fleet)
    plain = own_autocorrelations(weeks, MAX_LAG).mean(axis=0)
    defined, rows = defined_autocorrelation(weeks, MAX_LAG), []
    for _ in range(runs):
        answer = report_and_estimate(
            server,
            RNG.choice(weeks, HOMES) if once else readings,
            weeks.shape[1],
            high=fleet.high,
            interval_seconds=fleet.interval_seconds,
        )
        band, peaks = answer.autocorrelation, answer.spectrum.peaks if answer.spectrum else []
        errors = [squared_error(each, plain) for each in (band.value, band.smoothed, defined)]
        rows.append([*errors, covered(band, defined).mean(), "24 h" in [p.label for p in peaks]])
    means = np.mean(rows, axis=0)
    names = ("rms error", "smoothed", "of the definition alone", "covered", "24 h named")
    return dict(zip(names, [*np.sqrt(means[:3]), *means[3:]], strict=True))


def homes(server: RunningServer, runs: int) -> Iterator[str]:
    australian, swiss, _ = real_fleets()
    for name, fleet, once in (
        (f"{australian.name}, every week", australian, False),
        (f"{HOMES:,} Australian weeks, once each", australian, True),
        (f"{HOMES:,} Swiss weeks, once each", swiss, True),
    ):
        figures = measure_homes(server, fleet, runs, once).items()
        yield f"{name}: {', '.join(f'{what} {value:.3f}' for what, value in figures)}"
    for fleet in (australian, swiss):
        lengths = np.linalg.norm(own_autocorrelations(whole_weeks(fleet)[1], MAX_LAG), axis=1)
        yield f"{fleet.name}: the harmonic mean of ‖r‖ is {1 / np.mean(1 / lengths):.2f}"


def guessed_by_range(values: Floats, low: float, high: float, alpha: float) -> Floats:
    """The unbiased guess at each value from its report under `range`."""
    mechanism = RangeKernel(low=low, high=high).mechanism(alpha)
    scoring, response = RangeScoring(mechanism, alpha), mechanism.response
    gain = response.truth_probability - response.lie_probability
    scores = scoring.table[mechanism.privatize(values, RNG.bytes)]
    return low + (high - low) * (
        0.5 + scores / (2 * scoring.half_level * (mechanism.levels - 1) * gain)
    )


def guessed_by_one_bit(values: Floats, alpha: float) -> Floats:
    """The same for values from -1 to 1, by one bit (Duchi, Jordan and Wainwright 2018)."""
    gain = math.tanh(alpha / 2)
    return np.where(RNG.random(values.shape) < (1 + gain * values.clip(-1, 1)) / 2, 1, -1) / gain


def pair_variances(weeks: Floats, high: float, alpha: float) -> dict[str, float]:
    """The variance of one device's guess at a lag, from two readings at α/2 each.

    Each scheme is told the readings' true mean, variance and median, and is forgiven its bias.
    """
    count, slots = 400_000, weeks.shape[1]
    first, lags = RNG.integers(slots - MAX_LAG, size=count), RNG.integers(1, MAX_LAG + 1, count)
    pairs = weeks[RNG.integers(len(weeks), size=count), [first, first + lags]].clip(0, high)
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    centred = [guessed_by_range(each, 0, high, alpha / 2) - pairs.mean() for each in pairs]
    signs = guessed_by_one_bit(np.sign(pairs - np.median(pairs)), alpha / 2)
    return {
        "two readings by range": float(np.var(np.prod(centred, axis=0) / pairs.var())),
        # By the arcsine law, which holds for normal readings alone.
        "two readings' signs": float(np.var(np.pi / 2 * signs.prod(axis=0))),
    }


def rivals(server: RunningServer, runs: int) -> Iterator[str]:
    """The server shows nothing as noisy as these schemes, so their errors are taken in memory."""
    fleet = real_fleets()[0]
    ours, weeks = measure_homes(server, fleet, runs, True)["rms error"] ** 2, whole_weeks(fleet)[1]
    for name, variance in pair_variances(weeks, fleet.high, ALPHA).items():
        yield f"{name}: {variance * MAX_LAG / HOMES / ours:,.0f} times our squared error"
    values = own_autocorrelations(weeks, MAX_LAG)[:, 1:]
    answers = HOMES * QUESTION_WEIGHTS[Question.DEPENDENCE] / sum(QUESTION_WEIGHTS)
    for name, guesses in (
        ("one bit", guessed_by_one_bit(values, ALPHA)),
        ("range", guessed_by_range(values.ravel(), -1, 1, ALPHA).reshape(values.shape)),
    ):
        error = guesses.var(axis=0).mean() * MAX_LAG / answers
        yield f"one random lag by {name}: {error / ours:.1f} times our squared error"


def best_variance(alpha: float) -> float:
    """Of one entry of a long unit vector, under PrivUnit (Asi, Feldman and Talwar 2022)."""
    thresholds, odds = np.linspace(0, 5, 5001), math.expm1(alpha)
    return float((odds * norm.pdf(thresholds) / (1 + odds * norm.sf(thresholds))).max() ** -2)


def optimum(server: RunningServer, runs: int) -> Iterator[str]:
    epoch = autoregressive(RNG, 1, 32, 0.5)
    unit = own_autocorrelations(epoch, 16)[0]
    unit /= np.linalg.norm(unit)
    for alpha in (0.5, 1.0, 2.0, 4.0):
        stream = sketch_stream(alpha, epoch=32)
        z1, z2 = stream.privatize(np.broadcast_to(epoch, (1_000_000, 32)), random_bytes=RNG.bytes)
        asked = Asked.of(z1).question == Question.DEPENDENCE
        offered = stream.mechanism.offered(Asked.of(z1[asked]).detail)
        answered = offered[np.arange(len(offered)), z2[asked]] - offered.mean(axis=1)
        variance = answered[:, 1:].var(axis=0).mean() / (answered[:, :-1] @ unit).mean() ** 2
        yield f"α = {alpha}: {variance:.3f}; over the best, {variance / best_variance(alpha):.2f}"
    ratios = {
        alpha: model_for(sketch_stream(alpha)).direction_noise ** 2 / best_variance(alpha)
        for alpha in np.linspace(0.5, 4, 71).round(2).tolist()
    }
    worst = max(ratios, key=ratios.get)
    yield f"by calculation, from 0.5 to 4: at most {ratios[worst]:.2f}, at α = {worst}"


def slope(server: RunningServer, runs: int) -> Iterator[str]:
    """Fleets grow as α falls, so that each estimate is about as good. Errors are per report."""
    weeks, alphas, ours = households(RNG, 200, 336, 48), [0.2, 0.4, 0.8], []
    truth = defined_autocorrelation(weeks, MAX_LAG)
    for alpha in alphas:
        readings = np.tile(weeks.astype(np.float32), round(25 / alpha**2))
        answers = [report_and_estimate(server, readings, 336, alpha) for _ in range(runs)]
        ours.append(
            np.mean([a.reports * squared_error(a.autocorrelation.value, truth) for a in answers])
        )
    by_range = [pair_variances(weeks, 2, alpha)["two readings by range"] for alpha in alphas]
    for name, errors in (("sketch", ours), ("range", by_range)):
        yield f"{name}: {np.polyfit(np.log(alphas), np.log(errors), 1)[0]:.2f}"


def intervals(server: RunningServer, runs: int) -> Iterator[str]:
    """In memory, which gives the server's answers, since this takes many runs."""
    fleet = real_fleets()[0]
    for alpha in (1.0, 2.0, 4.0):
        stream = sketch_stream(alpha, low=0, high=fleet.high, interval_seconds=1800)
        shares = coverage(stream, whole_weeks(fleet)[1], 20 * runs).items()
        yield f"α = {alpha}: {', '.join(f'{name} {share:.1%}' for name, share in sorted(shares))}"


def peak_gigabytes(process: int | str) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1e9


def million(server: RunningServer, runs: int) -> Iterator[str]:
    """It comes first, since the client's peak of memory is that of the whole process."""
    weeks = households(RNG, 2000, 336, 48).astype(np.float32)
    readings = np.tile(weeks, (500, 1))
    with TemporaryDirectory() as state:
        started = time.perf_counter()
        answer = report_and_estimate(server, readings, 336, state=state, interval_seconds=1800)
        seconds = time.perf_counter() - started
    error = squared_error(answer.autocorrelation.value, defined_autocorrelation(weeks, MAX_LAG))
    yield f"{answer.devices:,} devices in {seconds:.0f} s, rms error {math.sqrt(error):.4f}"
    yield f"client {peak_gigabytes('self'):.2f} GB, of which readings {readings.nbytes / 1e9:.2f}"
    yield f"server {peak_gigabytes(server.process.pid):.2f} GB"


STUDIES = {
    "million": million,
    "homes": homes,
    "rivals": rivals,
    "optimum": optimum,
    "slope": slope,
    "coverage": intervals,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="study")
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    if unknown := set(options.studies) - STUDIES.keys():
        parser.error(f"no study is called {unknown.pop()}")
    # The real homes have some weeks too sparse to report, which the reporter warns of in each run.
    logging.disable(logging.WARNING)
    for name in options.studies or STUDIES:
        print(name)
        if name in ("homes", "rivals", "coverage") and not real_fleets():
            print("  skipped: HUSHWAVE_TEST_DATA names no folder of real meter data")
            continue
        with TemporaryDirectory() as folder, RunningServer(f"sqlite:///{folder}/db") as server:
            for line in STUDIES[name](server, options.runs):
                print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
