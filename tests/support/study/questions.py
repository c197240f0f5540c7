"""The comparison and the planner on real homes, against their clipped raw readings."""

import numpy as np

from hushwave_server import estimation
from hushwave_server.estimation import CompareOptions, PlanOptions, SeriesOptions
from hushwave_server.estimation.dependence.methods import statistics_of
from hushwave_shared import Stream
from hushwave_shared.durations import DAY, HOUR
from tests.support.study.epochs import reported
from tests.support.study.simulate import privatized, real_fleets

ALPHA = 2


def swiss_homes():
    """Their readings, and the fields of a stream from 0 to 4 kWh that suits them."""
    clock = {"origin": "2018-10-29", "timezone": "Europe/Zurich", "interval_seconds": 900}
    kernel = {"name": "range", "low": 0, "high": 4}
    return real_fleets()[1].readings, {"alpha": ALPHA, "kernel": kernel, **clock}


def reports_of(stream, readings, rng):
    if stream.slots_per_report == 1:
        return privatized(stream, readings, rng)
    epochs = readings.reshape(-1, stream.slots_per_report)
    return reported(stream, epochs[stream.mechanism.is_reportable(epochs)], rng)


def comparison_rates(stream, readings, shift_hours, runs):
    """Compare the readings with themselves, moved by so many hours and privatized apart."""
    rng = np.random.default_rng(0)
    moved = np.roll(readings, shift_hours * HOUR // stream.interval_seconds, axis=1)
    answers = [
        estimation.compare(
            reports_of(stream, readings, rng), reports_of(stream, moved, rng), CompareOptions()
        )
        for _ in range(runs)
    ]

    def holds_zero(parts, points=...):
        held = [np.asarray((each.low <= 0) & (each.high >= 0))[points] for each in parts if each]
        return np.mean(held) if held else np.nan

    return {
        "called different": np.mean([each.rejected for each in answers]),
        "mean holds 0": holds_zero(each.mean for each in answers),
        "bins hold 0": holds_zero(each.profile for each in answers),
        "lags hold 0": holds_zero((each.autocorrelation for each in answers), slice(1, None)),
    }


def planned_margins(readings, interval, high, kernel, devices, days, runs):
    """For each quantity, the margin observed over that planned. ρ's is the mean over a day's lags.

    The planner is told the range, the fleet and the days, and nothing about the readings.
    """
    given = {"alpha": ALPHA, "low": 0, "high": high, "interval_seconds": interval}
    given |= {"kernel": kernel, "devices": devices, "days": days}
    plans = {
        quantity: estimation.plan(PlanOptions(quantity=quantity, **given)).kernels[0]
        for quantity in ("mean", "profile", "series", "autocorrelation")
    }
    stream = Stream(name="s", alpha=ALPHA, kernel=plans["mean"].kernel, interval_seconds=interval)
    rng, day, observed = np.random.default_rng(0), DAY // interval, []
    for _ in range(runs):
        start = day * rng.integers(readings.shape[1] // day - days + 1)
        some = readings[rng.permutation(len(readings))[:devices], start : start + days * day]
        if stream.slots_per_report == 1:
            reports = privatized(stream, some, rng)
        else:
            epochs = some.reshape(devices, -1, stream.slots_per_report)
            reports = estimation.ArrayReports(
                stream, *stream.privatize(epochs, random_bytes=rng.bytes)
            )
        profile, series = estimation.profile(reports), estimation.series(reports, SeriesOptions())
        widths = [
            np.nanmean(each.high - each.low)
            for each in (profile.overall, profile.mean, series.mean)
        ]
        band = statistics_of(reports, "efficient", 0.95).correlation.band(0.95)
        observed.append([*widths, np.mean((band["high"] - band["low"])[1 : day + 1])])
    margins = np.mean(observed, axis=0) / 2
    return {name: margin / plans[name].margin for name, margin in zip(plans, margins, strict=True)}


def pilot(readings, runs):
    """Follow docs/choosing.md: take `high` from one week of 100 homes, at α = 4 from 0 to 20."""
    rng, week, highs = np.random.default_rng(0), 7 * 96, []
    stream = Stream(
        name="pilot", alpha=4, kernel={"name": "range", "low": 0, "high": 20}, max_lag=1
    )
    for _ in range(runs):
        start = week * rng.integers(readings.shape[1] // week)
        some = readings[rng.permutation(len(readings))[:100], start : start + week]
        highs.append(
            np.ceil(estimation.estimate(privatized(stream, some, rng)).quantiles.value[-1])
        )
    return {
        "least high": min(highs),
        "median high": np.median(highs),
        "most high": max(highs),
        "most clipped": np.mean(readings > min(highs)),
    }
