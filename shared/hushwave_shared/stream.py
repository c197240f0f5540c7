"""A stream: the public parameters that devices and the server agree on."""

import math
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    computed_field,
    field_validator,
    model_validator,
)

from hushwave_shared import limits
from hushwave_shared.clock import SYSTEM_ZONES, Instants, iana_zones, to_local, to_utc
from hushwave_shared.durations import DAY, YEAR, duration_in_prose
from hushwave_shared.errors import InvalidInput
from hushwave_shared.kernels import Kernel, Mechanism
from hushwave_shared.kernels.base import KernelParameters, Steps
from hushwave_shared.kernels.noise import RandomBytes
from hushwave_shared.names import check_stream_name
from hushwave_shared.readings import as_readings

Alpha = Annotated[
    float, Field(strict=True, allow_inf_nan=False, ge=limits.MIN_ALPHA, le=limits.MAX_ALPHA)
]

_DEFAULT_MAX_LAG = 512
_LONGEST_DEFAULT_MAX_LAG = 2048
_DEFAULT_MAX_LAG_IN_AN_EPOCH = 96

_Whole = TypeVar("_Whole", int, NDArray[np.int64])


class PrivacyLoss(NamedTuple):
    """What a device spends. As text: "α = 2 for an epoch of 7 d; 104.3 a year"."""

    alpha: float
    unit: str  # what one α covers: "a reading", or such as "an epoch of 7 d"
    per_year: float | None  # of 365 days with no gaps; None without a clock

    def __str__(self) -> str:
        text = f"α = {self.alpha:g} for {self.unit}"
        if self.per_year is None:
            return text
        # Rounded up, but not for a float's last bits.
        return f"{text}; {math.ceil(round(10 * self.per_year, 6)) / 10:,.12g} a year"


class Stream(BaseModel):
    """A named, immutable set of public parameters. For example:

    Stream(name="homes", alpha=1.0, kernel={"name": "range", "low": 0, "high": 2})
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, Field(strict=True), AfterValidator(check_stream_name)] = Field(
        description="Letters, digits, '.', '_' and '-'. It stands in URLs."
    )
    alpha: Alpha = Field(description="The privacy loss of one reading; with sketch, of one epoch.")
    kernel: Kernel = Field(description="How a device turns readings into a report.")
    unit: str | None = Field(
        default=None,
        max_length=limits.MAX_UNIT_LENGTH,
        pattern=r"^[^\x00-\x1f\x7f-\x9f]*$",
        description="The readings' unit, such as kWh.",
    )
    timezone: str | None = Field(default=None, description="An IANA zone, for local times.")
    interval_seconds: int | None = Field(
        default=None,
        strict=True,
        ge=1,
        le=limits.MAX_INTERVAL_SECONDS,
        description="The length of a slot. It makes the stream timed.",
    )
    origin: datetime | None = Field(
        default=None,
        validate_default=True,
        description="When slot 0 starts. On a timed stream, 1970-01-01T00:00:00Z by default.",
    )
    max_lag: int = Field(
        default_factory=lambda given: _default_max_lag(
            given.get("kernel"), given.get("interval_seconds")
        ),
        strict=True,
        ge=1,
        le=limits.MAX_LAG,
        description="The longest lag: by default 512, or eight days if that is 513 to 2048 slots. "
        "With sketch it is at most half an epoch, and by default two days (96 to 2048 slots).",
    )

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, timezone: str | None) -> str | None:
        # A stored stream may have a zone of the system's own, which `check_new` refuses.
        if timezone is None or timezone in iana_zones() or timezone in SYSTEM_ZONES:
            return timezone
        raise InvalidInput("timezone", "unknown; use an IANA name such as Europe/London")

    @field_validator("origin", mode="before")
    @classmethod
    def _origin_in_utc(cls, origin: object, info: ValidationInfo) -> datetime | None:
        if origin is None:
            timed = info.data.get("interval_seconds") is not None
            return datetime.fromtimestamp(0, UTC) if timed else None
        if not isinstance(origin, str | datetime):
            raise InvalidInput("origin", "must be a time such as 2024-01-01T00:00:00Z")
        instant = to_utc(origin, info.data.get("timezone"), "origin").item()
        if not isinstance(instant, datetime) or not 1800 <= instant.year <= 3000:
            raise InvalidInput("origin", "must lie in the years 1800 to 3000")
        return instant.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _check_clock(self) -> Self:
        if self.origin is not None and self.interval_seconds is None:
            raise InvalidInput("interval_seconds", "is required with origin")
        return self

    @model_validator(mode="after")
    def _check_max_lag(self) -> Self:
        if 1 < self.slots_per_report < 2 * self.max_lag:
            raise InvalidInput(
                "max_lag", f"must be at most {self.slots_per_report // 2}, which is half an epoch"
            )
        return self

    def check_new(self) -> None:
        """Refuse what a stored stream may have, but one that is to be made may not."""
        if self.timezone in SYSTEM_ZONES:
            raise InvalidInput(
                "timezone", "differs between machines; use an IANA name such as Europe/London"
            )

    @property
    def mechanism(self) -> Mechanism:
        return _mechanism(self.kernel, self.alpha, self.max_lag)

    @property
    def slots_per_report(self) -> int:
        """1, or the slots of an epoch. A report's index counts runs of this many slots."""
        return self.kernel.slots_per_report

    @property
    def seconds_per_report(self) -> int | None:
        return self.interval_seconds and self.interval_seconds * self.slots_per_report

    def report_holding(self, slot: _Whole) -> _Whole:
        """The index of the report that covers each slot."""
        return slot // self.slots_per_report

    def first_report_from(self, slot: int) -> int:
        """The index of the first report that starts at or after a slot."""
        return -(-slot // self.slots_per_report)

    def first_slot_of(self, report: _Whole) -> _Whole:
        """The first slot that the report with each index covers."""
        return report * self.slots_per_report

    @property
    def privacy_loss(self) -> PrivacyLoss:
        slots, seconds = self.slots_per_report, self.seconds_per_report
        length = duration_in_prose(seconds) if seconds else f"{slots:,} slots"
        return PrivacyLoss(
            self.alpha,
            unit="a reading" if slots == 1 else f"an epoch of {length}",
            per_year=self.alpha * YEAR / seconds if seconds else None,
        )

    def privatize(
        self, readings: object, *, random_bytes: RandomBytes | None = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return (z1, z2) in the shape of `readings` and the units of the JSON form.

            z1, z2 = stream.privatize([0.4, 1.1, 0.2])

        With `sketch`, the last axis is one epoch, with NaN in at most half of its slots. It gives
        one report, so readings of shape (50, 336) give z1 and z2 of shape (50,).

        Each call spends α on every reading, so never pass a reading twice: `Reporter` sees to
        that. `random_bytes` replaces the operating system's noise, for tests and studies alone.
        """
        z1, z2 = self.privatize_steps(readings, random_bytes=random_bytes)
        per_unit = self.mechanism.z1.steps_per_unit
        if per_unit == 1:
            return z1.astype(np.int64), z2.astype(np.int64)
        return z1 / per_unit, z2 / per_unit

    def privatize_steps(
        self, readings: object, *, random_bytes: RandomBytes | None = None
    ) -> tuple[Steps, Steps]:
        """As `privatize`, in the whole steps of the binary form."""
        values = as_readings(readings)
        shape = self.mechanism.report_shape(values)
        by_report = values.reshape(-1, *values.shape[len(shape) :])
        z1, z2 = self.mechanism.privatize(by_report, random_bytes)
        return z1.reshape(shape), z2.reshape(shape)

    def index_at(self, times: object, field: str = "at") -> NDArray[np.int64]:
        """The index of the slot that holds each time. It is negative before the origin.

        With slots of 30 minutes from 1970, `index_at("1970-01-01T01:10:00Z")` is 2. A time without
        a zone is in the stream's `timezone`. Errors name the argument as `field`.
        """
        origin, interval = self._clock(field)
        instants = to_utc(times, self.timezone, field)
        indices = np.asarray((instants - origin) // interval, np.int64)
        # Slots of whole days that start at local midnight drift from the calendar when the clocks
        # change. Refuse a time that would land in the slot of a neighbouring day.
        if self.timezone and not interval % np.timedelta64(1, "D"):
            local_origin = to_local(np.asarray(origin), self.timezone)
            on_the_calendar = (to_local(instants, self.timezone) - local_origin) // interval
            if local_origin == local_origin.astype("M8[D]") and (on_the_calendar != indices).any():
                raise InvalidInput(
                    field,
                    f"a clock change in {self.timezone} puts this time in another day's slot, as "
                    "slots all have one length; give noon of that day, or its index",
                )
        return indices

    def first_index_from(self, time: object, field: str) -> int:
        """The first slot that starts at or after a time."""
        origin, interval = self._clock(field)
        return -int((origin - to_utc(time, self.timezone, field)) // interval)

    def time_at(self, index: object) -> Instants:
        """When each slot starts, in UTC."""
        origin, interval = self._clock("index")
        return np.asarray(origin + np.asarray(index, dtype=np.int64) * interval)

    def _clock(self, field: str) -> tuple[np.datetime64, np.timedelta64]:
        if self.origin is None or self.interval_seconds is None:
            raise InvalidInput(
                field, f"stream {self.name!r} has no clock (interval_seconds); use indices"
            )
        origin = np.datetime64(self.origin.replace(tzinfo=None), "us")
        return origin, np.timedelta64(self.interval_seconds, "s")


class StreamInfo(Stream):
    """A stream as the server holds it. The counts are null for a token that may only ingest."""

    # Ignore unknown fields, since a newer server may send more.
    model_config = ConfigDict(extra="ignore", frozen=True)

    id: str = Field(description="Differs between a stream and one made again under its name.")
    reports: int | None = Field(default=None, description="The number of reports stored.")
    devices: int | None = Field(default=None, description="The number of devices with reports.")
    repeats: int | None = Field(default=None, description="Reports for a slot already filled.")
    conflicts: int | None = Field(default=None, description="Repeats that differ from the first.")
    dropped: int | None = Field(
        default=None, description="Reports that came for a device or a time already erased."
    )
    first_index: int | None = Field(default=None, description="The first slot that reports cover.")
    last_index: int | None = Field(default=None, description="The last slot that reports cover.")
    pending: int | None = Field(default=None, description="Acknowledged, but not yet counted.")

    @computed_field(description="The privacy loss in words, with its unit and for a year.")  # type: ignore[prop-decorator]
    @property
    def privacy(self) -> str:
        return str(self.privacy_loss)

    def parameters(self) -> Stream:
        return Stream(**{name: getattr(self, name) for name in Stream.model_fields})


def _default_max_lag(kernel: KernelParameters | None, interval_seconds: int | None) -> int:
    """Eight days of slots if that is 513 to 2,048, so that the weekly lag is covered; else 512.

    Within an epoch each further lag adds a little noise to all, so two days show the daily cycle.
    """
    if kernel and kernel.slots_per_report > 1:
        two_days = 2 * DAY // interval_seconds if interval_seconds else 0
        wanted = max(two_days, _DEFAULT_MAX_LAG_IN_AN_EPOCH)
        return min(wanted, _LONGEST_DEFAULT_MAX_LAG, kernel.slots_per_report // 2)
    eight_days = 8 * DAY // interval_seconds if interval_seconds else 0
    affordable = _DEFAULT_MAX_LAG < eight_days <= _LONGEST_DEFAULT_MAX_LAG
    return eight_days if affordable else _DEFAULT_MAX_LAG


@lru_cache(maxsize=128)
def _mechanism(kernel: KernelParameters, alpha: float, max_lag: int) -> Mechanism:
    return kernel.mechanism(alpha, max_lag)
