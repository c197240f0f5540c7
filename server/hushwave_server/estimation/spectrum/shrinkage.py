"""Denoise an autocorrelation that decays: an average of an ARMA fit and of smooth log spectra."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hushwave_server.estimation.spectrum.arma import FitTarget, solve_normal_equations
from hushwave_server.estimation.spectrum.cepstrum import cepstral_fits
from hushwave_server.estimation.spectrum.noise import Jackknifed, LagNoise, Whitener
from hushwave_server.estimation.spectrum.search import next_orders, plausible_models
from hushwave_server.estimation.spectrum.wavelets import shrink
from hushwave_shared.arrays import Floats

# A fit's weight is exp(-cost / temperature). Bayes' rule has a temperature of 2, but no model here
# is quite true, and a more even average of them errs less. Tuned.
_ARMA_TEMPERATURE = 4
_TEMPERATURE = 8
# Added to the cost of the ARMA fit, which flatters it, since it won a search. Tuned.
_ARMA_HANDICAP = 8


class Denoised(NamedTuple):
    """The autocorrelation from lag 1, with its noise taken out."""

    correlation: Jackknifed
    unmodelled: Floats  # what the ARMA models missed and shrinkage kept
    extrapolated: Floats  # the fit's values past the last lag measured


def denoise(correlation: Floats, noise: LagNoise) -> Denoised:
    """Denoise the measured autocorrelation, which starts at lag 1, as `noise` does.

    The ARMA models are averaged, and whatever in their residual stands out from the noise is added
    back. That is then averaged with the cepstral fits, for which it is the pilot.
    """
    whitener = Whitener(noise)
    target = FitTarget(correlation, whitener)
    models = plausible_models(target)
    weights = softmax([-model.cost / _ARMA_TEMPERATURE for model in models])
    pilot = weights @ [model.extended_correlation for model in models]

    # Carry the jackknife errors through a linearized fit. It has one more AR and MA term than the
    # best model, since the choice of terms can be wrong too.
    derivatives = models[0].derivatives([*models[0].terms, *next_orders(models[0])])
    jacobian = whitener.whiten(derivatives)
    projection = whitener.apply_transpose(solve_normal_equations(jacobian, jacobian))
    errors = noise.errors @ projection.T @ derivatives

    measured = slice(correlation.size)
    unmodelled = shrink(Jackknifed(correlation - pilot[measured], noise.errors - errors), noise)
    pilot[measured] += unmodelled.value

    fits = cepstral_fits(target, pilot)
    costs = np.array([models[0].cost + _ARMA_HANDICAP, *(fit.cost for fit in fits)])
    average = softmax(-costs / _TEMPERATURE) @ [pilot, *(fit.extended_correlation for fit in fits)]
    fitted, extrapolated = np.split(average, [correlation.size])
    return Denoised(Jackknifed(fitted, errors + unmodelled.errors), unmodelled.value, extrapolated)
