"""The spectral density, from an autocorrelation and its jackknife errors (see docs/spectrum.md).

    estimate, measured    the entry point, and its input
    reduced     the density: chooses a method, and gives its variance
    shrinkage   the method for dependence that decays. It averages an ARMA fit (arma, search) and
                its shrunk residual (wavelets) with smooth log spectra (cepstrum)
    lines       the method for dependence that persists: spectral lines on a smooth background
    cycles      which maxima (peaks) are more than noise, and the long cycles that make none
    long_periods    the period of a cycle whose peak is too broad to give it
    centring    what an epoch's autocorrelation loses with its own mean
    gaps        slots missing in a pattern, and the cycles that it puts in doubt
    smoothing   the autocorrelation without its privacy noise
    noise, fourier    the noise of the lags, and the step from lags to frequencies

It may import `estimation.uncertainty` and `hushwave_shared`, and knows no kernel and no report.

Constants marked "tuned" were chosen by simulation, as docs/spectrum.md describes. After changing
any constant, run `python -m benchmarks.accuracy`: its held-out processes show whether a gain is
real.
"""

from hushwave_server.estimation.spectrum.estimate import estimate_spectrum
from hushwave_server.estimation.spectrum.fourier import density
from hushwave_server.estimation.spectrum.gaps import withhold_gap_cycles
from hushwave_server.estimation.spectrum.measured import Dependence

__all__ = ["Dependence", "density", "estimate_spectrum", "withhold_gap_cycles"]
