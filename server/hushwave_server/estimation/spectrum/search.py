"""Which ARMA terms the autocorrelation supports: a few guesses, then one term at a time."""

from collections.abc import Iterator
from operator import attrgetter

import numpy as np
from scipy.fft import irfft, rfft

from hushwave_server.estimation.spectrum.arma import ArmaModel, Factor, Target, Term, solve_normal
from hushwave_shared.arrays import Floats

# (AR order, MA order)
_GUESSED_ORDERS = ((1, 0), (2, 0), (0, 2), (2, 2), (4, 4))
_HANKEL_SIZE = 24
_SHORTEST_SEASON = 6
# These two bound the work, whatever the data. Shrinkage takes over what the model misses.
_ROUNDS = 4
_FITS_PER_ROUND = 2
# A term just short of its price is fitted too, for its weight in the average.
_PRICE_SLACK = 2

_by_cost = attrgetter("cost")


def plausible_models(target: Target) -> list[ArmaModel]:
    """Every model tried, the best first."""
    models = {frozenset[Term](): ArmaModel(target, [], np.zeros(0))}
    starts = sorted(_guesses(target), key=_by_cost)[:_FITS_PER_ROUND]
    best = None
    for rounds_left in range(_ROUNDS, -1, -1):
        for start in starts:
            if frozenset(start.terms) not in models:
                models[frozenset(start.terms)] = start.fitted()
        previous, best = best, min(models.values(), key=_by_cost)
        if best is previous or not rounds_left:
            break
        starts = [best.adding(term) for term in _promising_terms(best)]
    return sorted(models.values(), key=_by_cost)


def next_orders(model: ArmaModel) -> list[Term]:
    """The terms that raise the AR and the MA order by one."""
    factors = [term.factor for term in model.terms]
    return [Term(factor, factors.count(factor) + 1) for factor in (Factor.AR, Factor.MA)]


def _promising_terms(model: ArmaModel) -> list[Term]:
    """Those that would pay their price if the model were linear."""
    candidates = [*next_orders(model), *_best_seasons(model)]
    jacobian = model.target.whitener.whiten(model.derivatives([*model.terms, *candidates]))
    held, new = np.split(jacobian, [len(model.terms)])
    new = new - new @ held.T @ solve_normal(held, held)
    gains = (new @ model.residual) ** 2 / (np.sum(new**2, axis=1) + 1e-9)
    profits = gains / model.dispersion - [term.price for term in candidates]
    order = np.argsort(-profits, kind="stable")[:_FITS_PER_ROUND]
    return [candidates[place] for place in order if profits[place] > -_PRICE_SLACK]


def _best_seasons(model: ArmaModel) -> Iterator[Term]:
    factors = (Factor.SEASONAL_AR, Factor.SEASONAL_MA)
    for factor, scores in zip(factors, model.seasonal_scores(), strict=True):
        scores[:_SHORTEST_SEASON] = 0
        scores[[term.lag for term in model.terms if term.factor == factor]] = 0
        if scores.any():
            yield Term(factor, int(scores.argmax()))


def _guesses(target: Target) -> Iterator[ArmaModel]:
    """Closed-form fits. Growing term by term from white noise would miss resonances."""
    size = min(_HANKEL_SIZE, (target.correlation.size + 1) // 2)
    hankel = target.correlation[np.add.outer(np.arange(size), np.arange(size))]
    strengths, modes = np.linalg.eigh(hankel)
    modes = modes[:, np.argsort(-np.abs(strengths), kind="stable")]
    for ar_order, ma_order in _GUESSED_ORDERS:
        if ar_order + ma_order < size:
            ar = _ar_polynomial(modes[:, :ar_order])
            ma = _ma_polynomial(target.correlation, ar, ma_order) if ma_order else np.ones(1)
            terms = [Term(Factor.AR, lag) for lag in range(1, ar.size)]
            terms += [Term(Factor.MA, lag) for lag in range(1, ma.size)]
            yield ArmaModel(target, terms, np.append(ar[1:], ma[1:]))


def _ar_polynomial(modes: Floats) -> Floats:
    """The poles are the eigenvalues of the map that moves the modes on by one lag (ESPRIT)."""
    poles = np.linalg.eigvals(np.linalg.lstsq(modes[:-1], modes[1:])[0])
    return np.atleast_1d(np.poly(poles / np.maximum(np.abs(poles) / 0.995, 1))).real


def _ma_polynomial(correlation: Floats, ar: Floats, order: int) -> Floats:
    """Filter the AR part out, and factor the spectrum that is left through its cepstrum."""
    near = correlation[: ar.size - 1 + order]
    two_sided = np.concatenate([near[::-1], [1], near])
    covariances = np.convolve(two_sided, np.convolve(ar, ar[::-1]), "valid")[order:]
    spectrum = 2 * rfft(covariances, 128).real - covariances[0]
    cepstrum = irfft(np.log(spectrum.clip(1e-4 * np.abs(spectrum).max() + 1e-30)))[:64]
    cepstrum[0] = 0
    return irfft(np.exp(rfft(cepstrum, 128)))[: order + 1]
