"""The spectral density, from an autocorrelation and its jackknife errors (see docs/spectrum.md).

    estimate    the entry point: chooses a method, and adds the confidence band
    arma, search, shrinkage    the method for dependence that decays: an ARMA fit and its residual
    lines       the method for dependence that persists: spectral lines on a smooth background
    peaks       the significant peaks, and labels for their periods
    noise, fourier    the noise of the lags, and the step from lags to frequencies

It may import `estimation.uncertainty` and `hushwave_shared`, and knows no kernel and no report.

Constants marked "tuned" were chosen by simulation, on the six named processes of docs/accuracy.md
and 14 others. After changing any constant, run `python -m benchmarks.accuracy`: its held-out
processes show whether a gain is real.
"""

from hushwave_server.estimation.spectrum.estimate import Dependence, estimate_spectrum
from hushwave_server.estimation.spectrum.fourier import density

__all__ = ["Dependence", "density", "estimate_spectrum"]
