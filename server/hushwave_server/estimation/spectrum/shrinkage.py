"""Denoise an autocorrelation that decays: an ARMA fit, plus its residual shrunk towards zero."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from hushwave_server.estimation.spectrum.arma import FitTarget, solve_normal_equations
from hushwave_server.estimation.spectrum.noise import Jackknifed, LagNoise, Whitener
from hushwave_server.estimation.spectrum.search import next_orders, plausible_models
from hushwave_shared.arrays import Floats

# The residual is shrunk in blocks of lags that end at 16, 48, 144 and so on. Tuned.
_FIRST_BLOCK_LAGS = 16
_BLOCK_GROWTH = 3
# A block that would end past this share of the lags takes them all, so that the last is not tiny.
_LAST_BLOCK_FROM = 0.75

# The prior for a block's cosine coefficients. Either all are noise, or one of six hypotheses holds:
# a share of them (few or most) carry a signal, whose variance is a multiple of the noise's. Tuned.
_SIGNAL_SHARES = (0.03, 0.7)
_SIGNAL_TO_NOISE_RATIOS = (2, 20, 200)
_PRIOR_ODDS_OF_NOISE = 20  # against all six together

# Columns with a row for each hypothesis, which broadcast against a block's coefficients.
_HYPOTHESES = np.array(list(product(_SIGNAL_SHARES, _SIGNAL_TO_NOISE_RATIOS)))
_SHARES = _HYPOTHESES[:, :1]
_RATIOS = _HYPOTHESES[:, 1:]
_LOG_PRIOR_ODDS = -np.log(_PRIOR_ODDS_OF_NOISE * len(_HYPOTHESES))


class Denoised(NamedTuple):
    """The autocorrelation from lag 1, with its noise taken out."""

    correlation: Jackknifed
    unmodelled: Floats  # the part of it that the model missed and shrinkage kept
    extrapolated: Floats  # the model's values past the last lag measured


def denoise(correlation: Floats, noise: LagNoise) -> Denoised:
    """Denoise the measured autocorrelation, which starts at lag 1, as `noise` does.

    The ARMA models are averaged. Whatever in their residual stands out from the noise is added
    back, so the process need not be ARMA.
    """
    whitener = Whitener(noise)
    models = plausible_models(FitTarget(correlation, whitener))
    # Akaike weights: a cost is on the scale of -2 log likelihood.
    weights = np.exp([(models[0].cost - model.cost) / 2 for model in models])
    average = weights @ [model.extended_correlation for model in models] / weights.sum()
    modelled, extrapolated = np.split(average, [correlation.size])

    # Carry the jackknife errors through a linearized fit. It has one more AR and MA term than the
    # best model, since the choice of terms can be wrong too.
    derivatives = models[0].derivatives([*models[0].terms, *next_orders(models[0])])
    jacobian = whitener.whiten(derivatives)
    projection = whitener.apply_transpose(solve_normal_equations(jacobian, jacobian))
    errors = noise.errors @ projection.T @ derivatives

    residual = Jackknifed(correlation - modelled, noise.errors - errors)
    unmodelled = np.empty(correlation.size)
    for block in _blocks(correlation.size):
        kept = _shrink(residual[block], Whitener(noise[block]))
        unmodelled[block] = kept.value
        errors[:, block] += kept.errors
    return Denoised(Jackknifed(modelled + unmodelled, errors), unmodelled, extrapolated)


def _blocks(lags: int) -> Iterator[slice]:
    """Blocks of lags that grow longer, so that their cosine transforms act as wavelets.

    Early blocks hold the spectrum's broad features, and later ones its narrow features.
    """
    start = 0
    stop = _FIRST_BLOCK_LAGS
    while stop < _LAST_BLOCK_FROM * lags:
        yield slice(start, stop)
        start = stop
        stop *= _BLOCK_GROWTH
    yield slice(start, lags)


def _shrink(block: Jackknifed, whitener: Whitener) -> Jackknifed:
    """The block's posterior mean, with errors scaled to the posterior's standard deviation."""
    white = whitener.whiten(block.value)
    factors = _posterior_factors(white)
    errors = np.sqrt(factors) * whitener.whiten(block.errors)
    return Jackknifed(whitener.unwhiten(factors * white), whitener.unwhiten(errors))


def _posterior_factors(white: Floats) -> Floats:
    """The share of each whitened coefficient to keep, averaged over the prior's hypotheses."""
    # The share to keep of a coefficient that is known to carry a signal.
    wiener_gain = _RATIOS / (1 + _RATIOS)
    # Log likelihood ratios against noise alone, as hypotheses by coefficients.
    log_signal = np.log(_SHARES) + (np.log1p(-wiener_gain) + wiener_gain * white**2) / 2
    log_mixture = np.logaddexp(np.log1p(-_SHARES), log_signal)
    log_odds = log_mixture.sum(axis=1) + _LOG_PRIOR_ODDS
    # `initial=0` adds the hypothesis of noise alone, under which nothing is kept.
    posterior = np.exp(log_odds - np.logaddexp.reduce(log_odds, initial=0))
    return np.asarray(posterior @ (np.exp(log_signal - log_mixture) * wiener_gain))
