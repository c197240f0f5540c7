"""How accurate the estimates are, beside the paper's, Kroll's and those made without privacy.

    python -m benchmarks.accuracy [--quick] [laws] [risk] [gain] [meters] [smoothing] [cycles]

Seeded, so the same libraries give the same figures. `meters` needs HUSHWAVE_TEST_DATA.
docs/accuracy.md explains each table.
"""

import argparse
from collections.abc import Iterable
from functools import partial

import numpy as np

from tests.support.study import cycles, gaussian, laws, meters, smoothing
from tests.support.study.processes import FRESH, HELD_OUT, NAMED, sea_waves
from tests.support.study.simulate import real_fleets

RIVALS = ("paper", "paper, best cutoff", "Kroll")
GAIN_ALPHAS = (0.5, 1.0, 2.0, 4.0)
SMOOTHING_ALPHAS = (1.0, 2.0, 4.0, 8.0)


def show_laws(quick: bool) -> None:
    reports, runs = (10**6, 2) if quick else (10**7, 8)
    runs_by_size = {10**5: 8, 10**6: 2} if quick else {10**5: 60, 10**6: 20, 10**7: 6}
    correlation_slope, variance_slope = laws.privacy_slopes(reports, runs)
    rows = [
        ["ρ̂(h) against α", "-4", f"{correlation_slope:.2f}"],
        ["γ̂(0) against α", "-2", f"{variance_slope:.2f}"],
    ]
    for s in (1, 2):
        slope = laws.size_slope(s, runs_by_size)
        rows.append([f"f̂ against N, s = {s}", f"{-2 * s / (2 * s + 1):.2f}", f"{slope:.2f}"])
    print_table("The paper's laws", ["squared error of", "law", "fitted slope"], rows)


def show_risk(quick: bool) -> None:
    sets = (("Named", NAMED, 25), ("Held-out", HELD_OUT, 25), ("Fresh", FRESH, 25))
    for title, processes, runs in sets:
        comparisons = {
            p.name: gaussian.compare(p, 1.0, 10**6, 2 if quick else runs) for p in processes
        }
        names = [*RIVALS, *gaussian.KERNELS, "not private"]
        risks = {name: [each.risks[by] for by in names] for name, each in comparisons.items()}
        risks["geometric mean"] = np.exp(np.log(list(risks.values())).mean(axis=0))
        print_table(
            f"{title} processes: 1000 × L² risk of f̂ at α = 1, N = 10^6",
            ["process", *names],
            ([name, *(_two_digits(1000 * risk) for risk in row)] for name, row in risks.items()),
        )
        mean = dict(zip(names, risks["geometric mean"], strict=True))
        print_table(
            f"{title} processes: their risk over ours, geometric mean",
            ["ours", *RIVALS],
            (
                [k, *(_two_digits(mean[rival] / mean[k]) for rival in RIVALS)]
                for k in gaussian.KERNELS
            ),
        )
        print_table(
            f"{title} processes: the 95% band (coverage, over the top 5%, half-width over error)",
            ["process", *gaussian.KERNELS],
            ([name, *map(_band_text, each.bands.values())] for name, each in comparisons.items()),
        )


def show_gain(quick: bool) -> None:
    runs_by_size = {10**4: 10, 10**5: 4} if quick else {10**4: 60, 10**5: 20, 10**6: 6, 10**7: 2}

    def cell(alpha: float, size: int, runs: int) -> str:
        gains = {process.name: gaussian.gain(process, alpha, size, runs) for process in NAMED}
        nulls = f"{np.mean([gain.nulls for gain in gains.values()]):.0%} null"
        answered = [(gain.ratio, name) for name, gain in gains.items() if gain.nulls < 1]
        return (
            f"{_two_digits(min(answered)[0])}, {min(answered)[1]}; {nulls}" if answered else nulls
        )

    print_table(
        "The least gain over the paper on the same reports, among the named processes",
        ["N", *(f"α = {alpha:g}" for alpha in GAIN_ALPHAS)],
        (
            [f"{size:,}", *(cell(alpha, size, runs) for alpha in GAIN_ALPHAS)]
            for size, runs in runs_by_size.items()
        ),
    )


def show_meters(quick: bool) -> None:
    fleets = real_fleets()
    if not fleets:
        print("\nReal meters: skipped, since HUSHWAVE_TEST_DATA is not set.")
        return

    def row(fleet, alpha: float) -> list[str]:
        errors, smoothed_error, band, peaks = meters.compare(fleet, alpha, 1 if quick else 10)
        cells = [f"{each.correlation:.3f}, {each.spectrum:.1%}" for each in errors.values()]
        daily = f"{sum('24 h' in labels for labels in peaks)} of {len(peaks)}"
        return [fleet.name, f"{alpha:g}", f"{smoothed_error:.3f}", *cells, _band_text(band), daily]

    print_table(
        "Real meters: the error of ρ̂(1..96), and the relative error of f̂",
        ["data", "α", "smoothed ρ̂", "range", "paper", "Kroll", "our band", "24 h named"],
        (row(fleet, alpha) for fleet in fleets for alpha in (1.0, 2.0)),
    )


def show_smoothing(quick: bool) -> None:
    waves = [sea_waves(25), sea_waves(6)]
    kinds = {
        "real meters": [smoothing.of_meters(fleet) for fleet in real_fleets()],
        "sea waves": [
            smoothing.of_process(process, size, kernel)
            for process in waves
            for size, kernel in ((10_000, "range"), (10_000, "quantile"), (100_000, "laplace"))
        ],
        "named and held-out processes": [smoothing.of_process(p) for p in NAMED + HELD_OUT],
        "tones, grid, solar and weather": smoothing.SIMULATED_READINGS,
    }

    def cell(cases: Iterable[smoothing.Case], alpha: float) -> str:
        ratios = [smoothing.error_ratios(case, alpha, 1 if quick else 4) for case in cases]
        answered = np.concatenate(ratios)
        return f"{answered.min():.2f} to {answered.max():.2f}" if answered.size else "null"

    print_table(
        "The rms error of the smoothed ρ̂ over that of the measured one",
        ["readings", *(f"α = {alpha:g}" for alpha in SMOOTHING_ALPHAS)],
        (
            [kind, *(cell(cases, alpha) for alpha in SMOOTHING_ALPHAS)]
            for kind, cases in kinds.items()
            if cases
        ),
    )


def show_cycles(quick: bool) -> None:
    weather, grid = cycles.shared_weather, cycles.grid_demand
    cases = (  # a name, the readings, the label to count (None for any), and the runs
        ("200 devices, 30 days of shared weather", weather, None, 200),
        ("shared weather, with a half-life of 17 h", partial(weather, memory=0.98), None, 50),
        ("shared weather, for 4 days", partial(weather, days=4), None, 100),
        ("shared weather, for 2 days", partial(weather, days=2), None, 100),
        ("grid demand", grid, "7 d", 100),
        ("grid demand without weekends", partial(grid, weekend_drop=0), "7 d", 100),
        ("a daily sine, seen in 26 of 48 slots", cycles.solar, None, 20),
    )

    def row(name, simulate, label, runs) -> list[str]:
        named = cycles.named_by_run(simulate, 3 if quick else runs, seed=1)
        count = sum(label in labels if label else bool(labels) for labels in named)
        return [name, label or "any", f"{count} of {len(named)}"]

    print_table("Cycles named at α = 2", ["readings", "cycle", "runs"], (row(*c) for c in cases))


def print_table(title: str, columns: list[str], rows: Iterable[list[str]]) -> None:
    """Print a Markdown table, each row as soon as it is computed."""
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"


def _band_text(score: gaussian.BandScore) -> str:
    return f"{score.coverage:.0%}, {score.top_coverage:.0%}, {score.width:.1f}"


STUDIES = {
    "laws": show_laws,
    "risk": show_risk,
    "gain": show_gain,
    "meters": show_meters,
    "smoothing": show_smoothing,
    "cycles": show_cycles,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}; by default, all")
    parser.add_argument("--quick", action="store_true", help="few runs, so rough figures")
    arguments = parser.parse_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"no such study: {', '.join(sorted(unknown))}")
    for name in arguments.studies or STUDIES:
        STUDIES[name](arguments.quick)


if __name__ == "__main__":
    main()
