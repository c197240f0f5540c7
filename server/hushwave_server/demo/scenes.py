"""The demo's streams: their meters, and their estimates beside the truth.

The tour calls a scene's `send_history` once to fill its stream, `comparison` for the table to
print, and then `send_more` every second.
"""

import textwrap
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Protocol

import numpy as np

from hushwave_client import Analyst, Reporter
from hushwave_client.analyst import Estimate
from hushwave_client.analyst.render import formatting
from hushwave_server.demo.simulators import (
    Floats,
    GaussianArma,
    Households,
    autocorrelation_within_rows,
    sample_autocovariance,
)
from hushwave_shared import LaplaceKernel, RangeKernel, SketchKernel, Stream
from hushwave_shared.durations import duration_in_prose
from hushwave_shared.results import Band, Interval

_SLOTS_PER_DAY = Households.SLOTS_PER_DAY
_DECIMALS = 3  # the same in every row, so that the truth and the estimates line up


class Scene(Protocol):
    introduction: str
    stream: Stream

    def send_history(self, reporter: Reporter) -> None: ...

    def send_more(self, reporter: Reporter) -> None: ...

    def comparison(self, analyst: Analyst) -> str: ...


class WeekScene:
    """Homes that each send one report for a whole week. New ones keep joining."""

    introduction = "The sketch kernel: each home sends one report, for a whole week of its load."
    _KERNEL = SketchKernel(low=0.0, high=2.0, epoch=7 * _SLOTS_PER_DAY)

    def __init__(self, rng: np.random.Generator) -> None:
        self.stream = _household_stream("weeks", self._KERNEL, weeks_back=1)
        self._rng = rng
        self._joined = 0

    def send_history(self, reporter: Reporter) -> None:
        self._history = self._send(reporter, 20_000)

    def send_more(self, reporter: Reporter) -> None:
        # Stop in the end, so that a demo left running does not fill the memory with names.
        if self._joined < 300_000:
            self._send(reporter, 2_000)

    def _send(self, reporter: Reporter, count: int) -> Floats:
        week = Households(self._rng, count).advance(self._KERNEL.epoch)
        names = [f"home-{self._joined + number:06}" for number in range(count)]
        reporter.record_many(week, index=range(self._KERNEL.epoch), device=names)
        self._joined += count
        return week

    def comparison(self, analyst: Analyst) -> str:
        estimate = analyst.estimate(self.stream.name)
        mean = self._history.clip(self._KERNEL.low, self._KERNEL.high).mean()
        truth = autocorrelation_within_rows(self._history, self.stream.max_lag)
        rows = [("Mean (kWh)", _number(mean), *_cells(estimate.mean))]
        for lag in (1, _SLOTS_PER_DAY // 4, _SLOTS_PER_DAY):
            name = f"Autocorrelation within a week, {_lag_in_prose(lag)}"
            rows.append((name, _number(truth[lag]), *_cells_at(estimate.autocorrelation, lag)))
        return f"{_table(estimate, ('truth', 'estimate'), rows)}\n{_cycles(estimate)}"


class SensorScene:
    """The paper's setting: its kernel, on one Gaussian series."""

    introduction = "The paper's kernel, on one Gaussian AR(2) series."
    stream = Stream(name="sensor", alpha=1.0, kernel=LaplaceKernel(c0=2.0), max_lag=128)

    def __init__(self, rng: np.random.Generator) -> None:
        self._process = GaussianArma(rng, ar=[1.2, -0.8])
        self._next_index = 0

    def send_history(self, reporter: Reporter) -> None:
        self._send(reporter, 1_000_000)

    def send_more(self, reporter: Reporter) -> None:
        # Slow to a trickle in the end, so that a demo left running does not fill the disk.
        self._send(reporter, 30_000 if self._next_index < 10_000_000 else 10)

    def _send(self, reporter: Reporter, slots: int) -> None:
        indices = np.arange(self._next_index, self._next_index + slots)
        reporter.record_many(self._process.advance(slots)[0], index=indices, device="sensor-1")
        self._next_index += slots

    def comparison(self, analyst: Analyst) -> str:
        truth = self._process.autocovariance(self.stream.max_lag)
        paper = analyst.estimate(self.stream.name, method="paper")
        estimate = analyst.estimate(self.stream.name)
        rows = [
            ("Variance", _number(truth[0]), _cells(paper.variance)[0], *_cells(estimate.variance)),
            *(
                (
                    f"Autocorrelation, lag {lag}",
                    _number(truth[lag]),
                    _cells_at(paper.autocorrelation, lag)[0],
                    *_cells_at(estimate.autocorrelation, lag),
                )
                for lag in (1, 2, 3, 4, 7)
            ),
        ]
        if paper.spectrum and estimate.spectrum:
            # The true spectrum, per radian: (γ(0) + 2 Σ γ(h) cos(hω)) / 2π, over lags h from 1.
            waves = np.cos(np.outer(estimate.spectrum.frequency, np.arange(truth.size)))
            density = (2 * waves @ truth - truth[0]) / (2 * np.pi)
            top = int(density.argmax())
            heights = _cells_at(paper.spectrum, top)[0], *_cells_at(estimate.spectrum, top)
            rows.append(("Spectrum at its peak", _number(density[top]), *heights))
        return _table(estimate, ("truth", "paper", "efficient"), rows)


class FleetScene:
    """Homes whose clock starts two years back, and runs fast until it reaches the present."""

    introduction = "The range kernel: a report for each half hour, so a few homes are enough."
    _KERNEL = RangeKernel(low=0.0, high=2.0)

    def __init__(self, rng: np.random.Generator) -> None:
        self.stream = _household_stream("homes", self._KERNEL, weeks_back=104)
        self._homes = Households(rng, 250)
        self._history = self._homes.advance(28 * _SLOTS_PER_DAY)

    def send_history(self, reporter: Reporter) -> None:
        self._send(reporter, self._history)

    def send_more(self, reporter: Reporter) -> None:
        slots_due = int(self.stream.index_at(datetime.now(UTC))) - self._homes.next_index
        if slots_due > 0:
            self._send(reporter, self._homes.advance(min(slots_due, 2 * _SLOTS_PER_DAY)))

    def _send(self, reporter: Reporter, latest: Floats) -> None:
        indices = np.arange(-latest.shape[1], 0) + self._homes.next_index
        reporter.record_many(latest, index=indices, device=self._homes.names)

    def comparison(self, analyst: Analyst) -> str:
        estimate = analyst.estimate(self.stream.name)
        table = _table(estimate, ("truth", "estimate"), self._rows(analyst, estimate))
        return f"{table}\n{_cycles(estimate)}"

    def _rows(self, analyst: Analyst, estimate: Estimate) -> Iterator[tuple[str, ...]]:
        readings = self._history.clip(self._KERNEL.low, self._KERNEL.high)
        truth = sample_autocovariance(readings, 7 * _SLOTS_PER_DAY)
        yield "Mean (kWh)", _number(readings.mean()), *_cells(estimate.mean)
        yield "Variance (kWh²)", _number(truth[0]), *_cells(estimate.variance)
        for lag in (1, _SLOTS_PER_DAY // 4, _SLOTS_PER_DAY, 7 * _SLOTS_PER_DAY):
            name = f"Autocorrelation, {_lag_in_prose(lag)}"
            yield name, _number(truth[lag] / truth[0]), *_cells_at(estimate.autocorrelation, lag)
        profile = analyst.profile(self.stream.name)
        if (curve := profile.mean) and profile.peak:
            day = readings.reshape(-1, _SLOTS_PER_DAY).mean(axis=0)
            top = int(day.argmax())
            busiest = formatting.times_of(profile.peak, curve.label)
            yield "Busiest time of day", curve.label[top], busiest
            yield f"Mean at {curve.label[top]} (kWh)", _number(day[top]), *_cells_at(curve, top)


def _household_stream(name: str, kernel: RangeKernel | SketchKernel, weeks_back: int) -> Stream:
    """Its slots start at midnight on a Monday, as those of `Households` do."""
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    return Stream(
        name=name,
        alpha=2.0,
        kernel=kernel,
        unit="kWh",
        timezone="UTC",
        interval_seconds=Households.INTERVAL_SECONDS,
        origin=midnight - timedelta(weeks=weeks_back, days=midnight.weekday()),
    )


def _lag_in_prose(lag: int) -> str:
    return duration_in_prose(lag * Households.INTERVAL_SECONDS)


def _cycles(estimate: Estimate) -> str:
    peaks = [peak.label for peak in estimate.spectrum.peaks] if estimate.spectrum else []
    return f"Cycles found: {', '.join(peaks[:4]) or 'none'}"


def _table(estimate: Estimate, columns: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    heading = ("", *columns, f"{formatting.percent(estimate.level)} interval")
    table = formatting.table([heading, *rows], "<" + ">" * (len(heading) - 1))
    cautions = map(textwrap.fill, formatting.cautions(estimate))
    return "\n".join([formatting.report_counts(estimate), *cautions, "", table])


def _cells(interval: Interval | None) -> formatting.IntervalCells:
    return formatting.interval_cells(interval, _DECIMALS)


def _cells_at(band: Band | None, position: int) -> formatting.IntervalCells:
    return formatting.band_cells(band, [position], _DECIMALS)[0]


def _number(value: float) -> str:
    return _cells(Interval(value=value))[0]
