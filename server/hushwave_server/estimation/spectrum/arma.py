"""A seasonal ARMA model, fitted to the autocorrelation by generalized least squares.

The model is a product of four polynomials in the lag operator, and is only ever evaluated as a
spectrum. So any coefficients give a valid autocorrelation, and none needs a constraint.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from hushwave_server.estimation.spectrum.noise import Whitener
from hushwave_shared.arrays import Floats

_FITTING_STEPS = 5
_LEAST_DAMPING = 1e-6
# Keeps a root on the unit circle from dividing by zero.
_LEAST_GAIN = 1e-8


class Factor(IntEnum):
    AR = 0
    MA = 1
    SEASONAL_AR = 2
    SEASONAL_MA = 3


_EXPONENTS = np.array([[-1.0], [1.0], [-1.0], [1.0]])


class Term(NamedTuple):
    factor: Factor
    lag: int

    @property
    def price(self) -> float:
        """The χ² that the term must explain. A seasonal lag pays more, as the best of many."""
        return 5 if self.factor < Factor.SEASONAL_AR else 14 + 2 * math.log(self.lag)


class Target(NamedTuple):
    """The measured autocorrelation from lag 1, and the map that whitens its noise."""

    correlation: Floats
    whitener: Whitener


class ArmaModel:
    def __init__(self, target: Target, terms: Sequence[Term], coefficients: Floats) -> None:
        self.target, self.terms, self.coefficients = target, terms, coefficients
        lags = target.correlation.size
        self._period = 2 * next_fast_len(3 * lags // 2 + 128, real=True)
        polynomials = np.zeros((len(Factor), self._period))
        polynomials[:, 0] = 1
        for term, coefficient in zip(terms, coefficients, strict=True):
            polynomials[term] = coefficient
        self._responses = rfft(polynomials)
        self._gains = self._responses.real**2 + self._responses.imag**2 + _LEAST_GAIN
        ar, ma, seasonal_ar, seasonal_ma = self._gains
        spectrum = ma * seasonal_ma / (ar * seasonal_ar)
        covariances = irfft(spectrum)
        self._spectrum = spectrum / covariances[0]
        # From lag 1 to well past the last one measured.
        self.extended: Floats = covariances[1 : self._period // 2] / covariances[0]
        self.correlation = self.extended[:lags]
        self.residual = target.whitener.whiten(target.correlation - self.correlation)
        self.misfit = float(self.residual @ self.residual)
        # What the model leaves unexplained counts as noise, so a poor fit buys no needless terms.
        self.dispersion = max(self.misfit / lags, 1)
        deviance = self.misfit / self.dispersion + lags * math.log(self.dispersion)
        self.cost = deviance + sum(term.price for term in terms)

    def adding(self, term: Term) -> "ArmaModel":
        return ArmaModel(self.target, [*self.terms, term], np.append(self.coefficients, 0))

    @cached_property
    def _slopes(self) -> Floats:
        """A coefficient at lag k moves γ(h) by its factor's slopes at h - k and at -h - k."""
        return irfft(self._responses.conj() * (_EXPONENTS * self._spectrum / self._gains))

    def derivatives(self, terms: Sequence[Term]) -> Floats:
        """Of the autocorrelation, a row for each term, whether it is in the model or not."""
        factors, term_lags = np.array(terms).T[:, :, None]
        lags = np.arange(self.correlation.size + 1)
        moves = self._slopes[factors, lags - term_lags] + self._slopes[factors, -lags - term_lags]
        return np.asarray(moves[:, 1:] - moves[:, :1] * self.correlation)

    def seasonal_scores(self) -> Floats:
        """How steeply a seasonal AR or MA term would cut the misfit, at every lag at once."""
        pull = self.target.whitener.transposed(self.residual)
        pull = rfft(np.append(-pull @ self.correlation, pull), self._period).real
        scores = irfft(rfft(self._slopes[Factor.SEASONAL_AR :]).conj() * pull)
        return np.abs(scores[:, : self.correlation.size + 1])

    def fitted(self) -> "ArmaModel":
        """By Levenberg and Marquardt, until a step would gain next to nothing in χ²."""
        model, damping = self, _LEAST_DAMPING
        for _ in range(_FITTING_STEPS):
            jacobian = self.target.whitener.whiten(model.derivatives(self.terms))
            gradient = jacobian @ model.residual
            step = solve_normal(jacobian, gradient, damping)
            unexplained = model.misfit - model.misfit / model.dispersion
            if step @ gradient < 0.3 + 0.01 * unexplained:
                break
            trial = ArmaModel(self.target, self.terms, model.coefficients + step)
            if trial.misfit < model.misfit:
                model, damping = trial, damping / 10
            else:
                damping = max(damping * 10, 0.05)
        return model


def solve_normal(jacobian: Floats, right: Floats, damping: float = _LEAST_DAMPING) -> Floats:
    """The normal equations, damped for where two terms cancel or one has no effect."""
    normal = jacobian @ jacobian.T
    damped = normal + np.diag(damping * normal.diagonal() + 1e-9)
    return np.asarray(np.linalg.solve(damped, right), dtype=np.float64)
