"""The answers of the service.

What the reports cannot tell is null in JSON. Here it is None, or NaN within an array.
"""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, WithJsonSchema

from hushwave_shared.kernels import Kernel
from hushwave_shared.queries import Level, Method, Quantity, Step

_AS_LIST = PlainSerializer(lambda array: array.tolist(), return_type=list[Any], when_used="json")

Floats = Annotated[
    NDArray[np.float64],
    PlainValidator(lambda values: np.asarray(values, dtype=np.float64)),
    _AS_LIST,
    WithJsonSchema({"type": "array", "items": {"type": ["number", "null"]}}),
]
Integers = Annotated[
    NDArray[np.int64],
    PlainValidator(lambda values: np.asarray(values, dtype=np.int64)),
    _AS_LIST,
    WithJsonSchema({"type": "array", "items": {"type": "integer"}}),
]

# Clients refuse a status that they do not know, so this list never grows. Findings do.
Status = Annotated[
    Literal["ok", "partial", "insufficient", "empty"],
    Field(
        description="partial: some parts are null, or a finding changes what they mean. "
        "insufficient: the main part is null."
    ),
]


Model = Annotated[
    Literal["gaussian", "none"], Field(description="The distribution assumed of the readings.")
]
_OVERALL = "The mean of all the selected readings. Its interval holds the privacy noise alone."


class Part(BaseModel):
    """An answer, or any object within one."""

    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


class Interval(Part):
    """An estimate, and its confidence interval at the answer's level if that is known."""

    value: float = Field(description="The estimate.")
    low: float | None = Field(
        default=None, description="The interval's lower end. Null if it is unknown."
    )
    high: float | None = Field(default=None, description="Its upper end. Null if it is unknown.")


class Band(Part):
    """A curve of estimates, with a confidence interval for each point on its own."""

    value: Floats = Field(description="The estimate at each point.")
    low: Floats = Field(description="The lower end of each interval.")
    high: Floats = Field(description="The upper end of each interval.")


class LagBand(Band):
    """A curve by lag."""

    lag: Integers = Field(description="In slots, from 0.")


class Autocovariance(LagBand):
    """γ(h), in the stream's unit squared, for each lag h in slots from 0."""


class Autocorrelation(LagBand):
    """ρ(h) = γ(h) / γ(0)."""

    pairs: Integers = Field(description="How many pairs of reports lie each lag apart.")
    smoothed: Floats | None = Field(
        default=None, description="A less noisy ρ(h), which borrows from the other lags."
    )


class Peak(Part):
    """A peak of the spectrum that noise does not explain."""

    frequency: float = Field(description="In the spectrum's units.")
    period_slots: float = Field(description="The length of one cycle, in slots.")
    period_seconds: float | None = Field(default=None, description="Null without a clock.")
    label: str = Field(description='The period in words, such as "24 h".')
    value: float = Field(description="The spectral density there.")


class Spectrum(Band):
    """The spectral density: two-sided per radian, or one-sided per hertz, as `units` says."""

    frequency: Floats = Field(description="Of each point, from 0 to one cycle in 2 slots.")
    cutoff: int = Field(description="The last lag that the spectrum uses.")
    smoothed: bool = Field(
        default=False,
        description="The dependence outlasts the cutoff, so the value and the band are for the "
        "spectrum under a lag window that ends there.",
    )
    units: Literal["radians", "hertz"] = Field(
        default="radians", description="Of the frequencies: radians per slot, or hertz."
    )
    peaks: list[Peak] = Field(default_factory=list, description="The strongest first.")


class Histogram(Band):
    """The share of readings between neighbouring edges. The end bins hold all that was clipped."""

    edges: Floats = Field(description="Of the bins, in the stream's unit: one more than the bins.")


class Clipped(Part):
    """The shares of the readings that lie at or beyond each end of the stream's range."""

    below: Interval = Field(description="The share at or below `low`.")
    above: Interval = Field(description="The share at or above `high`.")


class Quantiles(Band):
    """The readings below which given shares lie. Null where that is beyond the stream's range."""

    probability: Floats = Field(description="The share of readings below each value.")


class Finding(Part):
    """Something that the reader must know to read the numbers rightly."""

    code: str = Field(
        description="Such as clipped, not-gaussian, assumed-gaussian, regular-gaps, "
        "slow-dependence, dominant-device or conflicts. Later releases may add others."
    )
    message: str = Field(description="What was found, and what to do about it.")


class MovedBound(Part):
    """A bound that lay inside an epoch, and so moved on to the next one's start."""

    parameter: str = Field(description="The bound's name, such as from.")
    used: str = Field(description="Where it moved to: a time in UTC, or an index without a clock.")


class Answer(Part):
    """The fields of every answer about a stream."""

    status: Status
    reason: str | None = Field(default=None, description="Why it is not ok, and what would help.")
    findings: list[Finding] = Field(default_factory=list, description="Show these first.")
    level: float = Field(description="The confidence level of every interval.")
    reports: int = Field(description="How many reports are selected.")
    devices: int = Field(description="How many devices they came from.")
    pending: int = Field(default=0, description="Reports acknowledged but not yet included.")
    moved_bounds: list[MovedBound] = Field(
        default_factory=list, description="The bounds that lay inside an epoch."
    )
    unit: str | None = Field(default=None, description="The stream's unit of a reading.")
    interval_seconds: int | None = Field(
        default=None, description="The length of a slot. Null without a clock."
    )


class Estimate(Answer):
    method: Method
    model: Model
    within_device: bool = Field(
        default=False, description="Whether each device's own level is taken out."
    )
    reports_needed: int | None = Field(
        default=None, description="When there are too few, roughly how many more would do."
    )
    mean: Interval | None = Field(default=None, description="Of a reading, in the stream's unit.")
    variance: Interval | None = Field(
        default=None, description="Of a reading, in that unit squared."
    )
    between_devices: Interval | None = Field(
        default=None, description="The share of the variance that lies between devices."
    )
    autocorrelation: Autocorrelation | None = Field(default=None, description="ρ by lag.")
    autocovariance: Autocovariance | None = Field(default=None, description="γ by lag.")
    spectrum: Spectrum | None = Field(
        default=None, description="The variance by frequency, and its peaks."
    )
    histogram: Histogram | None = Field(default=None, description="Null under a Gaussian kernel.")
    clipped: Clipped | None = Field(default=None, description="Null under a Gaussian kernel.")
    quantiles: Quantiles | None = Field(default=None, description="At 50%, 90%, 95% and 99%.")


class Extreme(Interval):
    """The highest (or lowest) mean of a curve. The interval allows for its having been picked."""

    bins: list[int] = Field(
        description="The positions in the curve of all points that may be it, in order."
    )
    likeliest: int = Field(description="The one of `bins` whose mean is `value`.")


class ProfileCurve(Band):
    seconds: Integers = Field(description="Each bin's start, from local midnight (of Monday).")
    label: list[str] = Field(description='Such as "18:30" or "Mon 18:30".')
    reports: Integers = Field(description="The number of reports in each bin.")


class Profile(Answer):
    period: Literal["day", "week"] = Field(description="What the bins divide.")
    timezone: str = Field(description="Whose clock the bins follow.")
    mean: ProfileCurve | None = Field(
        default=None,
        description="The mean in each bin. Null where days or hours leave it out.",
    )
    overall: Interval | None = Field(default=None, description=_OVERALL)
    peak: Extreme | None = Field(default=None, description="Null if none is clear of the noise.")
    trough: Extreme | None = Field(default=None, description="Null if none is clear of the noise.")


class Series(Answer):
    """The readings over time. Each array has an entry for each step that has reports, in order."""

    reports: Integers = Field(description="The number of reports in each step.")  # type: ignore[assignment]
    selected_reports: int = Field(
        description="How many reports are selected, also those that count in no step."
    )
    step: Step
    timezone: str | None = Field(description="Whose clock the steps follow. Null without a clock.")
    start: list[str] | None = Field(
        description="When each step starts, in UTC and ISO 8601. Null without a clock."
    )
    index: Integers = Field(description="Each step's first slot.")
    mean: Band | None = Field(default=None, description="The mean of the step's readings.")
    overall: Interval | None = Field(default=None, description=_OVERALL)
    total: Band | None = Field(
        default=None, description="Their sum. A reading that was not reported adds nothing."
    )
    peak: Extreme | None = Field(
        default=None,
        description="The highest mean, of the steps that are neither cut short nor of a few stray "
        "reports. Null if none is clear of the noise.",
    )


class Compared(Part):
    """One of the two selections of a comparison."""

    mean: Interval | None = Field(description=_OVERALL)
    profile: Band | None = Field(description="Its mean in each bin of the comparison's profile.")


class Comparison(Answer):
    """The first selection less the other. `reports` and `devices` count the first."""

    other_reports: int = Field(description="The reports of the other selection.")
    other_devices: int = Field(description="The devices that they came from.")
    period: Literal["day", "week"] | None = Field(
        description="The profile's. Null if the stream's slots cannot tell the time of day."
    )
    timezone: str | None = Field(description="Whose clock the profile follows.")
    mean: Interval | None = Field(description="The difference in mean, in the stream's unit.")
    profile: ProfileCurve | None = Field(
        description="The difference in each bin that both have. Its reports are the first's."
    )
    autocorrelation: LagBand | None = Field(
        description="The difference in ρ(h). Null with days or hours."
    )
    tested: Literal["profile", "mean"] | None = Field(
        description="What p_value is about: the profile if there is one, and otherwise the mean."
    )
    p_value: float | None = Field(
        description="For the hypothesis that these readings are equal in what is tested."
    )
    rejected: bool | None = Field(description="Whether p_value is below 1 - level: they differ.")
    first: Compared = Field(description="The first selection by itself.")
    other: Compared = Field(description="The other selection by itself.")


class LagTest(Answer):
    method: Method
    lag: int = Field(description="The lag tested, in slots.")
    quantity: Literal["autocorrelation", "autocovariance"] = Field(
        description="Which of the two was stated."
    )
    stated: float = Field(description="The value that the hypothesis gives it.")
    estimate: Interval | None = Field(default=None, description="Its value by the reports.")
    decision: Literal[0, 1] | None = Field(
        default=None,
        description="The paper's equation (20): 1 if the estimate is at least as stated.",
    )
    p_value: float | None = Field(default=None, description="Two-sided, by Wald's test.")
    rejected: bool | None = Field(
        default=None, description="Whether the stated value does not fit."
    )
    detectable: float | None = Field(
        default=None, description="The smallest difference now found four times in five."
    )


class IndependenceTest(Answer):
    max_lag: int = Field(description="The last lag tested, in slots.")
    statistic: float | None = Field(
        default=None, description="The normal score of the most correlated octave of lags."
    )
    p_value: float | None = Field(
        default=None, description="For the hypothesis of no correlation at any lag."
    )
    rejected: bool | None = Field(
        default=None, description="Whether there is evidence of dependence."
    )


class KernelPlan(Part):
    """With this kernel, so many `reports` give the plan's quantity to about ± `margin`."""

    kernel: Kernel = Field(description="With parameters that suit the readings.")
    model: Model
    reports: int | None = Field(description="Null if no number of them gives the wanted margin.")
    margin: float | None = Field(
        description="Half the interval's width. If reports is null, the least that can be had. "
        "Null if the reports tell nothing."
    )
    days: int | None = Field(description="How long that takes, given the devices and the interval.")
    devices_needed: int | None = Field(
        description="The least fleet that gives the wanted margin in the days allowed."
    )
    privacy: str = Field(description="What a device spends, in words.")
    privacy_per_year: float | None = Field(description="Its privacy loss in a year without gaps.")
    note: str | None = Field(description="What to know before choosing this kernel.")


class Plan(Part):
    alpha: float = Field(description="The privacy loss of one report.")
    level: Level
    quantity: Quantity
    step: Step | None = Field(description="Of the series, if that is the quantity.")
    lag: int | None = Field(description="In slots, if the quantity is the autocorrelation.")
    devices: int | None = Field(description="As given. Without it, one device sends every report.")
    mean: float = Field(description="The mean that the readings are taken to have.")
    deviation: float = Field(description="The standard deviation that they are taken to have.")
    recommended: str | None = Field(description="A kernel's name. Null if only one was asked for.")
    why: str | None = Field(description="The reason, with the fleet that sketch needs.")
    kernels: list[KernelPlan] = Field(description="A plan for each kernel.")
