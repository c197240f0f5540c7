"""A seasonal ARMA model, fitted to the autocorrelation by generalized least squares.

The model is a product of four polynomials in the lag operator, and is only ever evaluated as a
spectrum. So any coefficients give a valid autocorrelation, and none needs a constraint.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft

from hushwave_server.estimation.spectrum.noise import Whitener
from hushwave_shared.arrays import Floats
from hushwave_shared.lazy import lazy_property

# The χ² that a term must explain to enter the model. Lower penalties find weaker structure, and
# fit more noise. A seasonal term pays more, and 2·log(lag) on top, because its lag was picked as
# the best of many. Tuned.
_TERM_PENALTY = 5
_SEASONAL_TERM_PENALTY = 14

# Bounds the time of one fit.
_MAX_FITTING_STEPS = 5
# A fit stops when a step would lower χ² by less than _NEGLIGIBLE_CHI_SQUARE plus _NEGLIGIBLE_SHARE
# of the χ² beyond what noise explains. They trade the fit's precision for time.
_NEGLIGIBLE_CHI_SQUARE = 0.3
_NEGLIGIBLE_SHARE = 0.01
# Levenberg-Marquardt damping: where it starts, its least value after a step that made the fit
# worse, and the factor by which each step changes it.
_INITIAL_DAMPING = 1e-6
_DAMPING_AFTER_FAILURE = 0.05
_DAMPING_FACTOR = 10
# Added to sums of squared derivatives, which are 0 for a term that has no effect.
RIDGE = 1e-9
# Keeps a root on the unit circle from dividing by zero.
_MIN_GAIN = 1e-8


class ArmaFactor(IntEnum):
    """The model's four polynomials."""

    AR = 0
    MA = 1
    SEASONAL_AR = 2
    SEASONAL_MA = 3


# The power to which each factor's squared gain enters the spectrum: AR divides, MA multiplies.
_EXPONENTS = np.array([[-1.0], [1.0], [-1.0], [1.0]])


class ArmaTerm(NamedTuple):
    """One coefficient of the model: its polynomial, and the lag that it multiplies."""

    factor: ArmaFactor
    lag: int

    @property
    def penalty(self) -> float:
        """By how much the term must lower χ² to be worth having."""
        if self.factor < ArmaFactor.SEASONAL_AR:
            return _TERM_PENALTY
        return _SEASONAL_TERM_PENALTY + 2 * math.log(self.lag)


class FitTarget(NamedTuple):
    """The measured autocorrelation from lag 1, and the map that whitens its noise."""

    correlation: Floats
    whitener: Whitener


class ArmaModel:
    """A model with given coefficients, one for each term, and how well it matches the target.

    `cost` ranks models, like an information criterion: the deviance plus the terms' penalties.
    """

    def __init__(self, target: FitTarget, terms: Sequence[ArmaTerm], coefficients: Floats) -> None:
        self.target = target
        self.terms = terms
        self.coefficients = coefficients
        lags = target.correlation.size
        # The FFT wraps the autocorrelation around, so leave it room to decay past the last lag.
        self._fft_size = 2 * next_fast_len(3 * lags // 2 + 128, real=True)
        polynomials = np.zeros((len(ArmaFactor), self._fft_size))
        polynomials[:, 0] = 1
        for term, coefficient in zip(terms, coefficients, strict=True):
            polynomials[term.factor, term.lag] = coefficient
        self._responses = rfft(polynomials)
        self._gains = self._responses.real**2 + self._responses.imag**2 + _MIN_GAIN
        ar, ma, seasonal_ar, seasonal_ma = self._gains
        spectrum = ma * seasonal_ma / (ar * seasonal_ar)
        covariances = irfft(spectrum)
        self._spectrum = spectrum / covariances[0]
        # The model's autocorrelation, from lag 1 to well past the last one measured.
        self.extended_correlation: Floats = covariances[1 : self._fft_size // 2] / covariances[0]
        self.correlation = self.extended_correlation[:lags]
        self.residual = target.whitener.whiten(target.correlation - self.correlation)
        self.chi_square = float(self.residual @ self.residual)
        # Noise alone gives a χ² of about 1 a lag. Any more is treated as further noise, or else
        # every term would seem significant in a model of the wrong kind.
        self.dispersion = max(self.chi_square / lags, 1)
        deviance = self.chi_square / self.dispersion + lags * math.log(self.dispersion)
        self.cost = deviance + sum(term.penalty for term in terms)

    def with_term(self, term: ArmaTerm) -> "ArmaModel":
        """The same model with one more term, whose coefficient starts at 0."""
        return ArmaModel(self.target, [*self.terms, term], np.append(self.coefficients, 0))

    @lazy_property
    def _slopes(self) -> Floats:
        """A row for each factor, from which the derivatives of all its coefficients are read.

        The derivative of γ(h) by the coefficient at lag k is row[h - k] + row[-h - k].
        """
        return irfft(self._responses.conj() * (_EXPONENTS * self._spectrum / self._gains))

    def derivatives(self, terms: Sequence[ArmaTerm]) -> Floats:
        """The autocorrelation's derivative by each term's coefficient: terms by lags from 1.

        A term need not be in the model; its coefficient is then 0.
        """
        factors, term_lags = np.array(terms).T[:, :, None]
        lags = np.arange(self.correlation.size + 1)
        of_covariance = (
            self._slopes[factors, lags - term_lags] + self._slopes[factors, -lags - term_lags]
        )
        # ρ(h) is γ(h) / γ(0), so this is the quotient rule.
        return np.asarray(of_covariance[:, 1:] - of_covariance[:, :1] * self.correlation)

    def seasonal_scores(self) -> Floats:
        """How steeply a new seasonal term would lower χ², by lag: a row for AR and one for MA."""
        # The product of `derivatives` with the residual, for all lags at once by an FFT.
        by_correlation = self.target.whitener.apply_transpose(self.residual)
        by_covariance = np.append(-by_correlation @ self.correlation, by_correlation)
        by_frequency = rfft(by_covariance, self._fft_size).real
        scores = irfft(rfft(self._slopes[ArmaFactor.SEASONAL_AR :]).conj() * by_frequency)
        return np.abs(scores[:, : self.correlation.size + 1])

    def fitted(self) -> "ArmaModel":
        """The model with its coefficients fitted by the Levenberg-Marquardt method."""
        model = self
        damping = _INITIAL_DAMPING
        for _ in range(_MAX_FITTING_STEPS):
            jacobian = self.target.whitener.whiten(model.derivatives(self.terms))
            gradient = jacobian @ model.residual
            step = solve_normal_equations(jacobian, gradient, damping)
            unexplained = model.chi_square - model.chi_square / model.dispersion
            if step @ gradient < _NEGLIGIBLE_CHI_SQUARE + _NEGLIGIBLE_SHARE * unexplained:
                break
            trial = ArmaModel(self.target, self.terms, model.coefficients + step)
            if trial.chi_square < model.chi_square:
                model = trial
                damping /= _DAMPING_FACTOR
            else:
                damping = max(damping * _DAMPING_FACTOR, _DAMPING_AFTER_FAILURE)
        return model


def solve_normal_equations(
    jacobian: Floats, right_side: Floats, damping: float = _INITIAL_DAMPING
) -> Floats:
    """Solve (J Jᵀ) x = `right_side`, where the Jacobian J has a row for each term.

    Damping keeps that solvable when two terms cancel or one has no effect.
    """
    normal = jacobian @ jacobian.T
    damped = normal + np.diag(damping * normal.diagonal() + RIDGE)
    return np.asarray(np.linalg.solve(damped, right_side), dtype=np.float64)
