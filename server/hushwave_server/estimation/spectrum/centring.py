"""Put back what an autocorrelation loses when each epoch is taken about its own mean.

Centring lowers the covariance at every lag by the variance of an epoch's mean. That digs a hole in
the spectrum at frequency 0, whose rim would pass for a slow cycle.
"""

from dataclasses import replace

import numpy as np

from hushwave_server.estimation.spectrum.measured import Dependence


def uncentred(dependence: Dependence) -> tuple[Dependence, float]:
    """The dependence about the process's mean, and the share of the variance that was put back.

    The variance of a mean of n readings is Σ(1 - |h|/n)·γ(h) / n, over lags of both signs. With
    γ(h) as the measured one plus that variance, this is an equation for it.
    """
    if not (slots := dependence.epoch_slots):
        return dependence, 0
    correlation, errors = dependence.correlation, dependence.correlation_errors
    lags = np.arange(correlation.size)
    # The later half of the lags fades out, or a cycle cut off at the last lag would count too.
    fade = np.sin(np.pi * np.maximum(lags / lags.size, 0.5)) ** 2
    weights = np.where(lags, 2, 1) * (1 - lags / slots) * fade
    weights /= slots - weights.sum()
    share = max(float(weights @ correlation), 0)
    raised = (correlation + share) / (1 + share)
    return replace(
        dependence,
        correlation=raised,
        correlation_errors=(errors + np.outer(errors @ weights, 1 - raised)) / (1 + share),
        variance=dependence.variance * (1 + share),
        variance_errors=dependence.variance_errors * (1 + share),
    ), share
