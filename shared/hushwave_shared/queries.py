"""The questions that an analyst can ask of a stream."""

import re
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from hushwave_shared import limits
from hushwave_shared.errors import InvalidInput
from hushwave_shared.labels import Condition, parse_conditions
from hushwave_shared.names import check_device_name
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


class SelectionQuery(Query):
    """Selects the slots, or whole epochs, that start at or after `from` and before `to`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    start: str | None = Field(
        default=None, alias="from", description="An index or an ISO 8601 time, included."
    )
    stop: str | None = Field(
        default=None, alias="to", description="An index or an ISO 8601 time, excluded."
    )
    device: Annotated[str, AfterValidator(check_device_name)] | None = Field(
        default=None, description="One device's reports alone."
    )
    where: tuple[str, ...] = Field(
        default=(),
        description="Only the devices with this label and value. It may repeat: all must hold.",
        examples=[["feeder:north"]],
    )

    @model_validator(mode="after")
    def _check_where(self) -> Self:
        parse_conditions(self.where)
        return self

    def selection(self, stream: Stream) -> Selection:
        """Turn the bounds into indices of reports, within the range that indices can have."""
        start, stop = (
            end if end == EVERYTHING.stop else stream.first_report_from(end)
            for end in self.slots(stream)
        )
        return Selection(start, stop, self.device, parse_conditions(self.where))

    def slots(self, stream: Stream) -> tuple[int, int]:
        """The first slot asked for, and the one after the last."""
        start = EVERYTHING.start if self.start is None else index_from(stream, self.start, "from")
        stop = EVERYTHING.stop if self.stop is None else index_from(stream, self.stop, "to")
        if self.start is not None and self.stop is not None and start > stop:
            raise InvalidInput("from", "is after to; swap them")
        start, stop = (min(max(end, 0), EVERYTHING.stop) for end in (start, stop))
        return start, stop

    def numeric_bounds(self) -> dict[str, int]:
        """The bounds that are indices, unless a leading 0 says that they are meant as such."""
        bounds = {"from": self.start or "", "to": self.stop or ""}
        return {name: int(text) for name, text in bounds.items() if _PLAIN_NUMBER.fullmatch(text)}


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


class ProfileOptions(Query):
    period: Literal["day", "week"] = Field(default="day", description="In the stream's timezone.")
    level: Level = 0.95


class SeriesOptions(Query):
    step: Step = "day"
    level: Level = 0.95


class SeriesRequest(SeriesOptions):
    format: Literal["json", "records", "csv"] = Field(
        default="json",
        description="records (a JSON list) and csv have a flat row for each step: start, index, "
        "reports, mean, mean_low, mean_high, total, total_low, total_high and the answer's status.",
    )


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


class PlanOptions(Query):
    """Give the wanted `margin` of ρ(h), or a number of `reports`."""

    alpha: float = Field(
        ge=limits.MIN_ALPHA, le=limits.MAX_ALPHA, description="The privacy loss of one reading."
    )
    margin: float | None = Field(
        default=None, ge=1e-6, le=1, description="Half the width of the wanted interval of ρ(h)."
    )
    reports: int | None = Field(
        default=None, ge=2, le=10**18, description="How many reports there will be."
    )
    kernel: str | None = Field(default=None, description="One kernel's name; by default, all.")
    mean: Reading = Field(default=0.0, description="A rough mean of the readings.")
    deviation: float = Field(
        default=1.0,
        ge=1 / _LARGEST_READING,
        le=_LARGEST_READING,
        description="Their rough standard deviation.",
    )
    low: Reading | None = Field(default=None, description="For range; suggested if left out.")
    high: Reading | None = Field(default=None, description="For range; suggested if left out.")
    level: Level = 0.95

    @model_validator(mode="after")
    def _check_goal_and_range(self) -> Self:
        if (self.margin is None) == (self.reports is None):
            raise InvalidInput("margin", "give either margin or reports")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise InvalidInput("low", "must be below high")
        return self
