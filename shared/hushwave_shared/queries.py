"""The questions that an analyst can ask of a stream."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from hushwave_shared import limits
from hushwave_shared.errors import InvalidInput
from hushwave_shared.labels import Condition, parse_conditions
from hushwave_shared.names import check_device_name
from hushwave_shared.part_of_week import PartOfWeek, parse_days, parse_hours
from hushwave_shared.stream import Stream

Level = Annotated[float, Field(gt=0, lt=1, description="The confidence level of every interval.")]
Method = Annotated[
    Literal["efficient", "paper"],
    Field(description="paper follows Issartel and Roueff to the letter, on laplace streams."),
]
Step = Annotated[
    Literal["slot", "hour", "day", "week", "month"],
    Field(description="By the clock of the stream's timezone. A week starts on Monday."),
]

Quantity = Annotated[
    Literal["autocorrelation", "mean", "profile", "series"],
    Field(
        description="What the margin is of: ρ at one lag, the mean of all the readings, or the "
        "mean in one bin of the daily profile or in one step of a series."
    ),
]
Period = Annotated[Literal["day", "week"], Field(description="In the stream's timezone.")]
DeviceName = Annotated[str, AfterValidator(check_device_name)]


def _checked_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


Days = Annotated[str, Field(max_length=100), _checked_by(parse_days)]
Hours = Annotated[str, Field(max_length=300), _checked_by(parse_hours)]

_PLAIN_NUMBER = re.compile(r"[1-9][0-9]{0,29}")

# A tenth of the limit, so that the planner's range, a few deviations wide, stays within the limit.
_LARGEST_READING = limits.MAX_MAGNITUDE / 10
Reading = Annotated[float, Field(ge=-_LARGEST_READING, le=_LARGEST_READING)]


class Selection(NamedTuple):
    """Which reports to use: their indices, from `start` up to but not including `stop`."""

    start: int = 0
    stop: int = limits.MAX_INDEX + 1
    device: str | None = None
    where: tuple[Condition, ...] = ()  # all must hold


EVERYTHING = Selection()


class Query(BaseModel):
    """Options of a question. An unknown one is refused, so that a misspelling is not ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _explain_days_and_hours(cls, given: object) -> object:
        for name in ("days", "hours"):
            if isinstance(given, dict) and name in given and name not in cls.model_fields:
                raise InvalidInput(
                    name,
                    "only a profile, a series or a comparison takes this, since dependence needs "
                    "unbroken runs of slots; each of those gives the mean of what is selected",
                )
        return given


class SelectionQuery(Query):
    """Selects the slots, or whole epochs, that start at or after `from` and before `to`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)
    prefix: ClassVar[str] = ""  # starts the names of its parameters

    start: str | None = Field(
        default=None, alias="from", description="An index or an ISO 8601 time, included."
    )
    stop: str | None = Field(
        default=None, alias="to", description="An index or an ISO 8601 time, excluded."
    )
    device: DeviceName | None = Field(default=None, description="One device's reports alone.")
    where: tuple[str, ...] = Field(
        default=(),
        description="Only the devices with this label and value. It may repeat: all must hold.",
        examples=[["feeder:north"]],
    )

    @model_validator(mode="after")
    def _check_where(self) -> Self:
        parse_conditions(self.where)
        return self

    def parts(self) -> tuple["SelectionQuery", ...]:
        """Each selection that the question is about."""
        return (self,)

    def selection(self, stream: Stream) -> Selection:
        """Turn the bounds into indices of reports, within the range that indices can have."""
        start, stop = (
            end if end == EVERYTHING.stop else stream.first_report_from(end)
            for end in self.slots(stream)
        )
        return Selection(start, stop, self.device, parse_conditions(self.where))

    def slots(self, stream: Stream) -> tuple[int, int]:
        """The first slot asked for, and the one after the last."""
        start, stop = (
            open_end if bound is None else index_from(stream, bound, name)
            for (name, bound), open_end in zip(self.bounds().items(), EVERYTHING[:2], strict=True)
        )
        if self.start is not None and self.stop is not None and start > stop:
            raise InvalidInput(
                f"{self.prefix}from", "the window ends before it starts; swap its two bounds"
            )
        start, stop = (min(max(end, 0), EVERYTHING.stop) for end in (start, stop))
        return start, stop

    def bounds(self) -> dict[str, str | None]:
        """The start and the stop as given, by the names of their parameters."""
        return {f"{self.prefix}from": self.start, f"{self.prefix}to": self.stop}


def plain_number(bound: str | None) -> int | None:
    """The index that `bound` is, unless a leading 0 says that it is surely meant as one."""
    return int(bound) if bound and _PLAIN_NUMBER.fullmatch(bound) else None


def index_from(stream: Stream, bound: str | int | datetime, field: str) -> int:
    """The first slot that starts at or after `bound`, an index or a time.

    A time without a zone is in the stream's zone. `field` names the bound in an error.
    """
    if isinstance(bound, int) or (isinstance(bound, str) and re.fullmatch(r"-?\d{1,30}", bound)):
        if int(bound) < 0:
            raise InvalidInput(field, "an index cannot be negative")
        return int(bound)
    return stream.first_index_from(bound, field)


class EstimateOptions(Query):
    method: Method = "efficient"
    max_lag: int | None = Field(
        default=None,
        ge=0,
        le=limits.MAX_LAG,
        description="The last lag listed; by default, the stream's own.",
    )
    points: int | None = Field(
        default=None, ge=2, le=limits.MAX_POINTS, description="Frequencies from 0 to π, inclusive."
    )
    level: Level = 0.95
    s: float | None = Field(
        default=None,
        gt=0.5,
        description="With method=paper, the smoothness that sets H*; by default, 1.",
    )
    cutoff: int | None = Field(
        default=None, ge=0, le=limits.MAX_LAG, description="The last lag used in the spectrum."
    )
    units: Literal["radians", "hertz"] = Field(
        default="radians", description="Two-sided per radian, or one-sided per hertz."
    )
    within_device: bool = Field(default=False, description="Take out each device's own level.")


class LevelOptions(Query):
    """Of the questions about the level of the readings, which may be asked of part of the week."""

    days: Days | None = Field(
        default=None,
        description="Only these days by the stream's clock: mon-fri, sat,sun or fri-mon.",
        examples=["mon-fri"],
    )
    hours: Hours | None = Field(
        default=None,
        description="These hours of those days, the end excluded: 17-20, 22-6 or 7:30-9,17-20.",
        examples=["17-20"],
    )
    level: Level = 0.95

    @property
    def part_of_week(self) -> PartOfWeek:
        return PartOfWeek.parse(self.days, self.hours)


class ProfileOptions(LevelOptions):
    period: Period = "day"


class SeriesOptions(LevelOptions):
    step: Step = "day"


class SeriesRequest(SeriesOptions):
    format: Literal["json", "records", "csv"] = Field(
        default="json",
        description="records (a JSON list) and csv have a flat row for each step: start, index, "
        "reports, mean, mean_low, mean_high, total, total_low, total_high and the answer's status.",
    )


class CompareOptions(ProfileOptions):
    other_days: Days | None = Field(default=None, description="By default, the same as days.")
    other_hours: Hours | None = Field(default=None, description="By default, the same as hours.")
    max_lag: int | None = Field(
        default=None,
        ge=1,
        le=limits.MAX_LAG,
        description="The last lag listed; by default, the stream's own.",
    )

    @property
    def other_part_of_week(self) -> PartOfWeek:
        return PartOfWeek.parse(self.other_days or self.days, self.other_hours or self.hours)


class _OtherSelection(SelectionQuery):
    prefix: ClassVar[str] = "other_"


class ComparisonQuery(SelectionQuery, CompareOptions):
    """Two selections. The other is like the first in whatever its own parameters leave out."""

    other_start: str | None = Field(
        default=None,
        alias="other_from",
        description="The other selection's start. Without this or other_to, it has the first's "
        "window.",
    )
    other_stop: str | None = Field(
        default=None, alias="other_to", description="The other selection's end, excluded."
    )
    other_device: DeviceName | None = Field(
        default=None,
        description="The other selection's device. Without this or other_where, it has the first's "
        "devices.",
    )
    other_where: tuple[str, ...] = Field(
        default=(), description="The other selection's labels, in place of all of where."
    )

    @model_validator(mode="after")
    def _check_other_where(self) -> Self:
        try:
            parse_conditions(self.other_where)
        except InvalidInput as error:
            raise InvalidInput("other_where", error.problem) from None
        return self

    def parts(self) -> tuple[SelectionQuery, SelectionQuery]:
        start, stop = self.other_start, self.other_stop
        if start is None and stop is None:
            start, stop = self.start, self.stop
        device, where = self.other_device, self.other_where
        if device is None and not where:
            device, where = self.device, self.where
        other = {"from": start, "to": stop, "device": device, "where": where}
        return self, _OtherSelection.model_validate(other)


class LagTestOptions(Query):
    """State either the autocorrelation or the autocovariance; with neither, it is 0."""

    lag: int = Field(ge=1, le=limits.MAX_LAG, description="In slots.")
    autocorrelation: float | None = Field(
        default=None, gt=-1, lt=1, description="The stated ρ(lag)."
    )
    autocovariance: float | None = Field(default=None, description="The stated γ(lag).")
    method: Method = "efficient"
    level: Level = 0.95

    @model_validator(mode="after")
    def _check_one_value(self) -> Self:
        if self.autocorrelation is not None and self.autocovariance is not None:
            raise InvalidInput("autocovariance", "state this or autocorrelation, not both")
        return self


class IndependenceTestOptions(Query):
    max_lag: int | None = Field(
        default=None,
        ge=1,
        le=limits.MAX_LAG,
        description="The last lag tested; by default, the stream's own.",
    )
    level: Level = 0.95


class RoughReadings(NamedTuple):
    mean: float
    deviation: float


# Household load, as shares of a `high` that is above 99% of it. The Swiss and the Australian homes
# both come within an eighth of these.
_LOAD = RoughReadings(mean=0.11, deviation=0.175)


class PlanOptions(Query):
    """Give the wanted `margin` of a `quantity`, or else the `days` or `reports` that there are."""

    alpha: float = Field(
        ge=limits.MIN_ALPHA,
        le=limits.MAX_ALPHA,
        description="The privacy loss of one reading; with sketch, of one epoch.",
    )
    quantity: Quantity = "autocorrelation"
    margin: float | None = Field(
        default=None,
        ge=1 / _LARGEST_READING,
        le=_LARGEST_READING,
        description="Half the width of the wanted interval: of ρ, or else in the readings' unit.",
    )
    days: int | None = Field(
        default=None,
        ge=1,
        le=10**5,
        description="For how long the devices report. With margin, how long you can wait: by "
        "default, 91 days.",
    )
    reports: int | None = Field(
        default=None, ge=2, le=10**18, description="How many reports there will be, in all."
    )
    devices: int | None = Field(default=None, ge=1, le=10**10, description="How many report.")
    interval_seconds: int | None = Field(
        default=None, ge=1, le=limits.MAX_INTERVAL_SECONDS, description="The length of a slot."
    )
    step: Step = "day"
    lag: int | None = Field(
        default=None,
        ge=1,
        le=limits.MAX_LAG,
        description="Of the autocorrelation, in slots: by default a day's, or 1 without a clock.",
    )
    kernel: str | None = Field(
        default=None,
        description="One kernel's name. By default all, but sketch only with more about the fleet "
        "or the question, such as devices or interval_seconds.",
    )
    mean: Reading | None = Field(
        default=None,
        description="A rough mean of the readings: by default 0, or as for household load if low "
        "is 0 and high is given.",
    )
    deviation: float | None = Field(
        default=None,
        ge=1 / _LARGEST_READING,
        le=_LARGEST_READING,
        description="Their rough standard deviation: by default 1, or as for household load if "
        "the mean is.",
    )
    low: Reading | None = Field(default=None, description="The range's; suggested if left out.")
    high: Reading | None = Field(default=None, description="The range's; suggested if left out.")
    epoch: int | None = Field(
        default=None,
        ge=limits.MIN_EPOCH_SLOTS,
        le=limits.MAX_EPOCH_SLOTS,
        description="For sketch, in slots: by default a week's, or 336 without a clock.",
    )
    level: Level = 0.95

    @property
    def readings(self) -> RoughReadings:
        if self.mean is None and self.low == 0 and self.high is not None:
            deviation = max(_LOAD.deviation * self.high, 1 / _LARGEST_READING)
            return RoughReadings(_LOAD.mean * self.high, self.deviation or deviation)
        return RoughReadings(self.mean or 0.0, self.deviation or 1.0)

    @model_validator(mode="after")
    def _check_goal(self) -> Self:
        is_series, has_goal = self.quantity == "series", bool(self.margin or self.days)
        if has_goal == bool(self.reports) and (has_goal or not (is_series and self.devices)):
            raise InvalidInput("margin", "give either margin or reports, or else days")
        if self.quantity == "autocorrelation" and not 1e-6 <= (self.margin or 1) <= 1:
            raise InvalidInput("margin", "must be from 0.000001 to 1 for an autocorrelation")
        if self.margin is None and self.devices is None and (self.days or is_series):
            raise InvalidInput("devices", "is needed to tell the margin")
        needs_clock = self.days or self.quantity == "profile" or (is_series and self.step != "slot")
        if needs_clock and self.interval_seconds is None:
            raise InvalidInput("interval_seconds", "is needed for days, a profile or a series")
        return self

    @model_validator(mode="after")
    def _check_the_rest(self) -> Self:
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise InvalidInput("low", "must be below high")
        if self.lag is not None and self.quantity != "autocorrelation":
            raise InvalidInput("lag", "is only for the quantity autocorrelation")
        if self.step != "day" and self.quantity != "series":
            raise InvalidInput("step", "is only for the quantity series")
        return self
