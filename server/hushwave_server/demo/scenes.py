"""The demo's two streams: their meters, and their estimates beside the truth."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from hushwave_client import Analyst, Reporter
from hushwave_client.analyst import Estimate
from hushwave_client.analyst.render import formatting
from hushwave_server.demo.simulators import (
    Floats,
    GaussianArma,
    Households,
    sample_autocovariance,
)
from hushwave_shared import LaplaceKernel, RangeKernel, Stream
from hushwave_shared.durations import (
    duration_in_prose,
)
from hushwave_shared.results import Band, Interval

_DAY = Households.SLOTS_PER_DAY


class Sensor:
    """The paper's setting: its kernel, on one Gaussian series."""

    introduction = "The paper's kernel at α = 1, on one Gaussian AR(2) series."
    stream = Stream(name="sensor", alpha=1.0, kernel=LaplaceKernel(c0=2.0), max_lag=128)

    def __init__(self, rng: np.random.Generator) -> None:
        self._process = GaussianArma(rng, ar=[1.2, -0.8])
        self._next_index = 0

    def send_history(self, reporter: Reporter) -> None:
        self._send(reporter, 1_000_000)

    def send_more(self, reporter: Reporter) -> None:
        # A demo left running overnight must not fill the disk.
        self._send(reporter, 30_000 if self._next_index < 10_000_000 else 10)

    def _send(self, reporter: Reporter, slots: int) -> None:
        indices = np.arange(self._next_index, self._next_index + slots)
        reporter.record_many(self._process.advance(slots)[0], index=indices, device="sensor-1")
        self._next_index += slots

    def comparison(self, analyst: Analyst) -> str:
        truth = self._process.autocovariance(self.stream.max_lag)
        paper = analyst.estimate(self.stream.name, method="paper")
        ours = analyst.estimate(self.stream.name)
        rows = [
            ("Variance", _number(truth[0]), _cells(paper.variance)[0], *_cells(ours.variance)),
            *(
                (
                    f"Autocorrelation, lag {lag}",
                    _number(truth[lag]),
                    _cells_at(paper.autocorrelation, lag)[0],
                    *_cells_at(ours.autocorrelation, lag),
                )
                for lag in (1, 2, 3, 4, 7)
            ),
        ]
        if paper.spectrum and ours.spectrum:
            waves = np.cos(np.outer(ours.spectrum.frequency, np.arange(truth.size)))
            density = (2 * waves @ truth - truth[0]) / (2 * np.pi)
            top = int(density.argmax())
            heights = _cells_at(paper.spectrum, top)[0], *_cells_at(ours.spectrum, top)
            rows.append(("Spectrum at its peak", _number(density[top]), *heights))
        return _table(ours, ("truth", "paper", "efficient"), rows)


class Fleet:
    """Homes whose clock starts two years back, and runs fast until it reaches the present."""

    introduction = "The range kernel at α = 2, on half-hourly household load."
    _KERNEL = RangeKernel(low=0.0, high=2.0)

    def __init__(self, rng: np.random.Generator) -> None:
        midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        self.stream = Stream(
            name="homes",
            alpha=2.0,
            kernel=self._KERNEL,
            unit="kWh",
            timezone="UTC",
            interval_seconds=Households.INTERVAL_SECONDS,
            origin=midnight - timedelta(weeks=104, days=midnight.weekday()),
        )
        self._homes = Households(rng, 250)
        self._history = self._homes.advance(28 * _DAY)

    def send_history(self, reporter: Reporter) -> None:
        self._send(reporter, self._history)

    def send_more(self, reporter: Reporter) -> None:
        due = int(self.stream.index_at(datetime.now(UTC))) - self._homes.next_index
        if due > 0:
            self._send(reporter, self._homes.advance(min(due, 2 * _DAY)))

    def _send(self, reporter: Reporter, latest: Floats) -> None:
        indices = np.arange(-latest.shape[1], 0) + self._homes.next_index
        reporter.record_many(latest, index=indices, device=self._homes.names)

    def comparison(self, analyst: Analyst) -> str:
        ours = analyst.estimate(self.stream.name)
        table = _table(ours, ("truth", "estimate"), self._rows(analyst, ours))
        peaks = [peak.label for peak in ours.spectrum.peaks] if ours.spectrum else []
        return f"{table}\nCycles found: {', '.join(peaks[:4]) or 'none'}"

    def _rows(self, analyst: Analyst, ours: Estimate) -> Iterator[tuple[str, ...]]:
        readings = self._history.clip(self._KERNEL.low, self._KERNEL.high)
        truth = sample_autocovariance(readings, 7 * _DAY)
        yield "Mean (kWh)", _number(readings.mean()), *_cells(ours.mean)
        yield "Variance (kWh²)", _number(truth[0]), *_cells(ours.variance)
        for lag in (1, _DAY // 4, _DAY, 7 * _DAY):
            name = f"Autocorrelation, {duration_in_prose(lag * Households.INTERVAL_SECONDS)}"
            yield name, _number(truth[lag] / truth[0]), *_cells_at(ours.autocorrelation, lag)
        if curve := analyst.profile(self.stream.name).mean:
            day = readings.reshape(-1, _DAY).mean(axis=0)
            top = int(day.argmax())
            yield "Busiest time of day", curve.label[top], curve.label[curve.value.argmax()]
            yield f"Mean at {curve.label[top]} (kWh)", _number(day[top]), *_cells_at(curve, top)


def _table(estimate: Estimate, columns: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    heading = ("", *columns, f"{formatting.percent(estimate.level)} interval")
    table = formatting.table([heading, *rows], "<".ljust(len(heading), ">"))
    return "\n".join(filter(None, [f"{formatting.basis(estimate)}\n", table, estimate.reason]))


def _cells(interval: Interval | None) -> tuple[str, str]:
    if interval is None or interval.low is None or np.isnan(interval.value):
        return formatting.UNKNOWN, ""
    return _number(interval.value), f"{interval.low:z.3f} to {interval.high:z.3f}"


def _cells_at(band: Band | None, at: int) -> tuple[str, str]:
    if band is None:
        return _cells(None)
    return _cells(Interval(value=band.value[at], low=band.low[at], high=band.high[at]))


def _number(value: float) -> str:
    return f"{value:z.3f}"
