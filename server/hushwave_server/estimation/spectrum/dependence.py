"""What the spectrum is made from."""

from dataclasses import dataclass

from hushwave_server.estimation.lagged import Floats
from hushwave_server.estimation.sheets import Integers


@dataclass(frozen=True)
class Dependence:
    """Estimates with their jackknife errors: a row a group, `errors.T @ errors` the covariance."""

    correlation: Floats  # by lag from 0; NaN where the reports cannot tell
    correlation_errors: Floats
    variance: float
    variance_errors: Floats
    pairs: Integers
    freedom: float  # the degrees of freedom of that covariance
