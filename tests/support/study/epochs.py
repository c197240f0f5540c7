"""Epochs of readings for the `sketch` kernel, and its statistics computed straight from them."""

import numpy as np
from scipy.signal import lfilter

from hushwave_server.estimation import ArrayReports, estimate, profile
from hushwave_server.estimation.spectrum.fourier import density, taper
from hushwave_shared import Stream
from hushwave_shared.durations import DAY


def sketch_stream(alpha=2.0, epoch=336, low=-4, high=4, **fields):
    kernel = {"name": "sketch", "low": low, "high": high, "epoch": epoch}
    return Stream(name="epochs", alpha=alpha, kernel=kernel, **fields)


def reported(stream, epochs, rng):
    """One device's reports for consecutive epochs."""
    return ArrayReports(stream, *stream.privatize(epochs, random_bytes=rng.bytes))


def autoregressive(rng, count, slots, coefficient):
    """Independent epochs of a stationary AR(1) with variance 1."""
    noise = rng.normal(size=(count, slots))
    noise[:, 1:] *= np.sqrt(1 - coefficient**2)
    return lfilter([1], [1, -coefficient], noise)


def households(rng, count, slots, day):
    """Skewed readings from 0 up, whose level, daily cycle and persistence differ between epochs."""
    level, swing, phase = rng.normal([-1.5, 0.5, 0], [0.5, 0.3, 0.5], (count, 3)).T[..., None]
    cycle = swing * np.sin(2 * np.pi * np.arange(slots) / day + phase)
    halves = [autoregressive(rng, count, slots, coefficient) for coefficient in (0.2, 0.8)]
    return np.exp(level + cycle + 0.6 * np.where(rng.random((count, 1)) < 0.5, *halves))


def own_autocorrelations(epochs, max_lag):
    """A row for each epoch that varies, by the definition and without the product's code."""
    epochs = epochs[np.nanmax(epochs, axis=1) > np.nanmin(epochs, axis=1)]
    centred = epochs - np.nanmean(epochs, axis=1, keepdims=True)
    slots = epochs.shape[1]
    by_lag = [np.nanmean(centred[:, h:] * centred[:, : slots - h], 1) for h in range(max_lag + 1)]
    return np.column_stack(by_lag) / by_lag[0][:, None]


def defined_autocorrelation(epochs, max_lag):
    """ρ as docs/sketch.md defines it, for epochs without regular gaps."""
    own = own_autocorrelations(epochs, max_lag)
    return np.average(own, axis=0, weights=1 / np.linalg.norm(own, axis=1))


def defined_statistics(stream, epochs):
    """The true value of each part of an estimate, by the name of its field."""
    clipped = epochs.clip(stream.kernel.low, stream.kernel.high)
    mean = np.nanmean(clipped, axis=1).mean()
    correlation = defined_autocorrelation(epochs, stream.max_lag)
    return {
        "mean": mean,
        "variance": np.nanmean((clipped - mean) ** 2, axis=1).mean(),
        "autocorrelation": correlation,
        "autocovariance": correlation * np.nanstd(clipped, axis=1).mean() ** 2,
    }


def covered(part, truth):
    """Whether each interval of an answer's part holds the truth. Lag 0 of ρ is not counted."""
    holds = np.atleast_1d((part.low <= truth) & (truth <= part.high))
    return holds[1:] if hasattr(part, "pairs") else holds


def defined_spectrum(autocovariance, epoch, spectrum):
    """The density that a `Spectrum` is for: with the variance of an epoch's mean put back."""
    lags = np.arange(autocovariance.size)
    fade = np.where(lags < lags.size / 2, 1, np.sin(np.pi * lags / lags.size) ** 2)
    weights = np.where(lags, 2, 1) * (1 - lags / epoch) * fade
    uncentred = autocovariance + max(weights @ autocovariance / (epoch - weights.sum()), 0)
    window = taper(lags[-1]) if spectrum.smoothed else 1
    return density(uncentred * window, spectrum.frequency.size)


def coverage(stream, epochs, runs):
    """The share of 95% intervals that hold, by part, as the same epochs are reported again."""
    rng, truths, holds = np.random.default_rng(0), defined_statistics(stream, epochs), {}
    clipped = epochs.clip(stream.kernel.low, stream.kernel.high)
    day = DAY // stream.interval_seconds
    by_time_of_day = np.nanmean(clipped.reshape(-1, day), axis=0)
    for _ in range(runs):
        reports = reported(stream, epochs, rng)
        answer = estimate(reports)
        parts = {name: (getattr(answer, name), truth) for name, truth in truths.items()}
        parts["profile"] = profile(reports).mean, by_time_of_day
        if spectrum := answer.spectrum:
            truth = defined_spectrum(truths["autocovariance"], epochs.shape[1], spectrum)
            parts["spectrum"] = spectrum, truth
        for name, (part, truth) in parts.items():
            if part is not None:
                holds.setdefault(name, []).append(covered(part, truth).mean())
    return {name: float(np.mean(shares)) for name, shares in holds.items()}
