"""Choose the ARMA terms: start from a few closed-form fits, then add one term at a time."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from scipy.fft import irfft, rfft

from hushwave_server.estimation.spectrum.arma import (
    RIDGE,
    ArmaFactor,
    ArmaModel,
    ArmaTerm,
    FitTarget,
    solve_normal_equations,
)
from hushwave_shared.arrays import Floats

# The (AR order, MA order) of the models that the search starts from. Tuned.
_STARTING_ORDERS = ((1, 0), (2, 0), (0, 2), (2, 2), (4, 4))
# Those models are read from a Hankel matrix of the first lags, of at most this many rows. More
# rows separate close resonances better, but take in lags that are mostly noise.
_HANKEL_SIZE = 24
# Shorter lags are left to the ordinary AR and MA terms.
_SHORTEST_SEASON = 6
# These two bound the time, whatever the data. What the model then misses is left to shrinkage.py.
_MAX_ADDED_TERMS = 4
_FITS_PER_ROUND = 2
# A term that falls short of its penalty by less than this χ² is fitted too, since its model still
# has weight in the average of all models.
_PENALTY_SLACK = 2
# Noise can put a starting model's pole outside the unit circle. It is pulled in to this radius.
_MAX_POLE_RADIUS = 0.995
# Ample for the MA part of a starting model, whose order is at most 4.
_CEPSTRUM_SIZE = 128
# Noise can make that part's spectrum negative. It is raised to this share of its largest value,
# and above zero, so that it has a logarithm.
_SPECTRUM_FLOOR_SHARE = 1e-4
_SPECTRUM_FLOOR = 1e-30

_by_cost = attrgetter("cost")


def plausible_models(target: FitTarget) -> list[ArmaModel]:
    """Every model that the search fitted, white noise included, the lowest cost first."""
    models = {frozenset[ArmaTerm](): ArmaModel(target, [], np.zeros(0))}
    starts = sorted(_starting_models(target), key=_by_cost)[:_FITS_PER_ROUND]
    best = None
    for rounds_left in range(_MAX_ADDED_TERMS, -1, -1):
        for start in starts:
            if frozenset(start.terms) not in models:
                models[frozenset(start.terms)] = start.fitted()
        previous = best
        best = min(models.values(), key=_by_cost)
        if best is previous or not rounds_left:
            break
        starts = [best.with_term(term) for term in _promising_terms(best)]
    return sorted(models.values(), key=_by_cost)


def next_orders(model: ArmaModel) -> list[ArmaTerm]:
    """The terms that raise the AR and the MA order by one."""
    factors = [term.factor for term in model.terms]
    return [
        ArmaTerm(factor, factors.count(factor) + 1) for factor in (ArmaFactor.AR, ArmaFactor.MA)
    ]


def _promising_terms(model: ArmaModel) -> list[ArmaTerm]:
    """The few terms most likely to lower the model's cost, by a linear approximation."""
    candidates = [*next_orders(model), *_best_seasons(model)]
    jacobian = model.target.whitener.whiten(model.derivatives([*model.terms, *candidates]))
    existing, added = np.split(jacobian, [len(model.terms)])
    # A candidate gets no credit for what refitting the existing terms could do.
    added = added - added @ existing.T @ solve_normal_equations(existing, existing)
    chi_square_gains = (added @ model.residual) ** 2 / (np.sum(added**2, axis=1) + RIDGE)
    net_gains = chi_square_gains / model.dispersion - [term.penalty for term in candidates]
    order = np.argsort(-net_gains, kind="stable")[:_FITS_PER_ROUND]
    return [candidates[position] for position in order if net_gains[position] > -_PENALTY_SLACK]


def _best_seasons(model: ArmaModel) -> Iterator[ArmaTerm]:
    """The seasonal AR term and the seasonal MA term, not yet in the model, that score highest."""
    factors = (ArmaFactor.SEASONAL_AR, ArmaFactor.SEASONAL_MA)
    for factor, scores in zip(factors, model.seasonal_scores(), strict=True):
        scores[:_SHORTEST_SEASON] = 0
        scores[[term.lag for term in model.terms if term.factor == factor]] = 0
        if scores.any():
            yield ArmaTerm(factor, int(scores.argmax()))


def _starting_models(target: FitTarget) -> Iterator[ArmaModel]:
    """Closed-form fits of a few orders. Adding terms to white noise would miss resonances."""
    size = min(_HANKEL_SIZE, (target.correlation.size + 1) // 2)
    hankel = target.correlation[np.add.outer(np.arange(size), np.arange(size))]
    eigenvalues, modes = np.linalg.eigh(hankel)
    modes = modes[:, np.argsort(-np.abs(eigenvalues), kind="stable")]
    for ar_order, ma_order in _STARTING_ORDERS:
        if ar_order + ma_order < size:
            ar = _ar_polynomial(modes[:, :ar_order])
            ma = _ma_polynomial(target.correlation, ar, ma_order) if ma_order else np.ones(1)
            terms = [ArmaTerm(ArmaFactor.AR, lag) for lag in range(1, ar.size)]
            terms += [ArmaTerm(ArmaFactor.MA, lag) for lag in range(1, ma.size)]
            yield ArmaModel(target, terms, np.append(ar[1:], ma[1:]))


def _ar_polynomial(modes: Floats) -> Floats:
    """The AR coefficients from lag 0, given the Hankel matrix's leading eigenvectors.

    This is ESPRIT: the poles are the eigenvalues of the map that shifts those vectors by one lag.
    """
    poles = np.linalg.eigvals(np.linalg.lstsq(modes[:-1], modes[1:])[0])
    return np.atleast_1d(np.poly(poles / np.maximum(np.abs(poles) / _MAX_POLE_RADIUS, 1))).real


def _ma_polynomial(correlation: Floats, ar: Floats, order: int) -> Floats:
    """The MA coefficients from lag 0: filter the AR part out, and factor the spectrum left."""
    first_lags = correlation[: ar.size - 1 + order]
    two_sided = np.concatenate([first_lags[::-1], [1], first_lags])
    covariances = np.convolve(two_sided, np.convolve(ar, ar[::-1]), "valid")[order:]
    spectrum = 2 * rfft(covariances, _CEPSTRUM_SIZE).real - covariances[0]
    floor = _SPECTRUM_FLOOR_SHARE * np.abs(spectrum).max() + _SPECTRUM_FLOOR
    # The causal half of the cepstrum gives the minimum-phase factor.
    cepstrum = irfft(np.log(spectrum.clip(floor)))[: _CEPSTRUM_SIZE // 2]
    cepstrum[0] = 0  # makes the leading coefficient 1
    return irfft(np.exp(rfft(cepstrum, _CEPSTRUM_SIZE)))[: order + 1]
