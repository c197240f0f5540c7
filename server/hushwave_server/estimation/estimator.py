"""The estimate of a stream: a method's statistics and their spectrum, as one answer."""

import numpy as np

from hushwave_server.estimation.answers import answer_fields, conflict_findings
from hushwave_server.estimation.dependence.methods import statistics_of
from hushwave_server.estimation.dependence.statistics import checked_lag, null_lag_reasons
from hushwave_server.estimation.kernels import model_for
from hushwave_server.estimation.spectrum_methods import spectrum_of
from hushwave_server.reports.source import Reports
from hushwave_shared import InvalidInput, Stream
from hushwave_shared.queries import EstimateOptions
from hushwave_shared.results import Autocorrelation, Autocovariance, Estimate

_DEFAULTS = EstimateOptions()


def estimate(reports: Reports, options: EstimateOptions = _DEFAULTS) -> Estimate:
    """The mean, variance, autocorrelation and spectrum of the readings behind `reports`.

    The mean is in the readings' unit, and the variance and autocovariance in its square. Lags count
    slots from 0, so `value[h]` is lag h. The spectrum is two-sided, at frequencies from 0 to π
    radians per slot; with `units="hertz"` it is one-sided, as from `scipy.signal.welch`.
    Intervals are pointwise, at `options.level`. With `sketch`, dependence is that within an epoch.

    What the reports cannot support is None, or NaN within an array, and `status` and `reason` say
    why. Options that do not suit the stream raise `InvalidInput`.

        stream = Stream(name="tides", alpha=2, kernel={"name": "range", "low": -1, "high": 1})
        z1, z2 = stream.privatize(np.sin(np.arange(200_000) / 8))
        answer = estimate(ArrayReports(stream, z1, z2), EstimateOptions(max_lag=50))
        answer.variance.value  # about 0.5
        answer.autocorrelation.value[25]  # about -1: half a period
    """
    stream, level = reports.stream, options.level
    _check_options(stream, options)
    listed_lags = slice(checked_lag(stream, options.max_lag, "max_lag") + 1)
    statistics = statistics_of(reports, options.method, level, options.within_device)

    spectrum, smoothed, findings = spectrum_of(stream, statistics, options)
    statistics.findings += findings

    lags = np.arange(listed_lags.stop)
    autocorrelation = autocovariance = None
    if statistics.correlation is not None:
        correlation = statistics.correlation[listed_lags]
        statistics.reasons += null_lag_reasons(correlation)
        autocorrelation = Autocorrelation(
            lag=lags,
            pairs=statistics.pairs[listed_lags],
            smoothed=None if smoothed is None else smoothed[listed_lags],
            **correlation.band(level),
        )
    if statistics.covariance is not None and (scale := statistics.scale or statistics.variance):
        autocovariance = Autocovariance(lag=lags, **statistics.covariance[listed_lags].band(level))
        # Lag 0 is a variance, so it shows that variance's own interval.
        for field, value in scale:
            getattr(autocovariance, field)[0] = np.nan if value is None else value
    has_estimate = autocorrelation is not None
    return Estimate(
        **answer_fields(
            stream,
            statistics.reports,
            statistics.devices,
            level,
            statistics.reasons,
            has_estimate,
            conflict_findings(reports) + statistics.findings,
        ),
        method=options.method,
        model=model_for(stream).assumed_distribution,
        within_device=options.within_device,
        reports_needed=statistics.reports_needed,
        mean=statistics.mean,
        variance=statistics.variance,
        between_devices=statistics.between_devices,
        autocorrelation=autocorrelation,
        autocovariance=autocovariance,
        spectrum=spectrum,
        histogram=statistics.histogram,
        clipped=statistics.clipped,
        quantiles=statistics.quantiles,
    )


def _check_options(stream: Stream, options: EstimateOptions) -> None:
    checked_lag(stream, options.cutoff, "cutoff")
    if options.method == "paper" and options.within_device:
        raise InvalidInput("within_device", "needs method=efficient")
    if options.method != "paper" and options.s is not None:
        raise InvalidInput(
            "s", "needs method=paper; the efficient spectrum finds its own smoothing"
        )
    if options.units == "hertz" and stream.interval_seconds is None:
        raise InvalidInput("units", "hertz needs a stream with a clock (interval_seconds)")
