"""The spectral density, with no smoothness to set."""

from hushwave_server.estimation.spectrum.estimate import Dependence, estimate_spectrum
from hushwave_server.estimation.spectrum.fourier import density

__all__ = ["Dependence", "density", "estimate_spectrum"]
