"""The autocorrelation with its noise taken out: an ARMA fit, plus what that leaves, shrunk."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from hushwave_server.estimation.spectrum.arma import Target, solve_normal
from hushwave_server.estimation.spectrum.noise import Noise, Noisy, Whitener
from hushwave_server.estimation.spectrum.search import next_orders, plausible_models
from hushwave_shared.arrays import Floats

_FIRST_BLOCK = 16
_BLOCK_GROWTH = 3

# What a block may hold besides noise: a share of its coefficients, few or most, carry a signal
# of this many times the noise's variance. Beforehand, noise alone is 20 times as likely.
_SHARES, _STRENGTHS = np.array(list(product((0.03, 0.7), (2, 20, 200)))).T[:, :, None]
_LOG_PRIOR_ODDS = -np.log(20 * _SHARES.size)


class Denoised(NamedTuple):
    """Each is from lag 1."""

    correlation: Noisy
    unmodelled: Floats  # the part of it that the model missed and shrinkage kept
    beyond: Floats  # the model's values past the last lag measured


def denoise(correlation: Floats, noise: Noise) -> Denoised:
    whitener = Whitener(noise)
    models = plausible_models(Target(correlation, whitener))
    weights = np.exp([(models[0].cost - model.cost) / 2 for model in models])
    average = weights @ [model.extended for model in models] / weights.sum()
    modelled, beyond = np.split(average, [correlation.size])

    # The errors are those of a slightly larger model, since the choice of terms can be wrong too.
    derivatives = models[0].derivatives([*models[0].terms, *next_orders(models[0])])
    jacobian = whitener.whiten(derivatives)
    projection = whitener.transposed(solve_normal(jacobian, jacobian))
    errors = noise.errors @ projection.T @ derivatives

    left = Noisy(correlation - modelled, noise.errors - errors)
    unmodelled = np.empty(correlation.size)
    for block in _blocks(correlation.size):
        kept = _shrink(left[block], Whitener(noise[block]))
        unmodelled[block] = kept.value
        errors[:, block] += kept.errors
    return Denoised(Noisy(modelled + unmodelled, errors), unmodelled, beyond)


def _blocks(lags: int) -> Iterator[slice]:
    """Ever longer, so that their cosine transforms make a wavelet basis of the spectrum."""
    start, stop = 0, _FIRST_BLOCK
    while 4 * stop < 3 * lags:
        yield slice(start, stop)
        start, stop = stop, stop * _BLOCK_GROWTH
    yield slice(start, lags)


def _shrink(block: Noisy, whitener: Whitener) -> Noisy:
    """The posterior mean, with errors scaled to the posterior's spread."""
    white = whitener.whiten(block.value)
    factors = _posterior_factors(white)
    errors = np.sqrt(factors) * whitener.whiten(block.errors)
    return Noisy(whitener.restore(factors * white), whitener.restore(errors))


def _posterior_factors(white: Floats) -> Floats:
    """The share of each coefficient to keep, averaged over what the block may hold."""
    wiener = _STRENGTHS / (1 + _STRENGTHS)
    # Logarithms of likelihood, relative to noise alone.
    as_signal = np.log(_SHARES) + (np.log1p(-wiener) + wiener * white**2) / 2
    as_either = np.logaddexp(np.log1p(-_SHARES), as_signal)
    evidence = as_either.sum(axis=1) + _LOG_PRIOR_ODDS
    posterior = np.exp(evidence - np.logaddexp.reduce(evidence, initial=0))
    return np.asarray(posterior @ (np.exp(as_signal - as_either) * wiener))
