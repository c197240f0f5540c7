"""What the reports of a Gaussian kernel can say of the normal law that they are read by."""

import numpy as np

from hushwave_server.estimation.uncertainty.jackknife import critical_value
from hushwave_shared.arrays import Floats
from hushwave_shared.results import Finding

# Raised even where the counts fit the law, since they never see the tails that a variance rests on.
ASSUMED_GAUSSIAN = Finding(
    code="assumed-gaussian",
    message="These numbers hold only if the readings are Gaussian, which this kernel's reports "
    "cannot confirm. Skewed or cyclic readings need the range kernel.",
)
# A misfit this large in the share above an edge one deviation out changes the variance by 9%.
_MATERIAL_MISFIT = 0.01
_FALSE_ALARM_RATE = 0.01


def contradiction(misfit: Floats, error: Floats, degrees_of_freedom: float) -> Finding | None:
    """The finding that the readings are not Gaussian, if they surely and materially are not.

    `misfit` is the share of readings above each edge less that of the best normal law, and `error`
    is its standard error.
    """
    clear = critical_value(degrees_of_freedom, 1 - _FALSE_ALARM_RATE / misfit.size)
    if not (np.abs(misfit) > np.maximum(clear * error, _MATERIAL_MISFIT)).any():
        return None
    return Finding(
        code="not-gaussian",
        message="The readings are not Gaussian: the best normal law misplaces at least "
        f"{np.abs(misfit).max():.0%} of them. What rests on that law is withheld. Make a stream "
        "with the range kernel, which assumes no distribution.",
    )
