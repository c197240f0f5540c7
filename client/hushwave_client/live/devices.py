"""Each device's samples, through its `Meter`, to the reporter."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

from hushwave_client import errors
from hushwave_client.live.inbox import Interruption, Note, Sample, Tally
from hushwave_client.live.payloads import BadPayload, microseconds_of
from hushwave_client.meters import Kind, Meter, SlotReading, Stamp
from hushwave_client.meters.slots import MICROSECONDS
from hushwave_client.reporter import Recorded, Reporter
from hushwave_shared.durations import duration_in_prose
from hushwave_shared.errors import InvalidInput
from hushwave_shared.names import check_device_name

# Each holds about a slot's samples. A wildcard that matches more is probably a mistake.
MAX_DEVICES = 10_000
# A device has stopped after this many of its usual pauses, and no sooner than these seconds.
_PAUSES_TO_STOP, _LEAST_SECONDS_TO_STOP = 3, 2.0
# Samples closer than this share of a slot cannot each be a slot's reading.
_LEAST_SPACING_OF_READINGS = 0.75
# How many slots may all be missing, or all be clipped, before the likely cause is pointed out.
_SLOTS_TO_SUSPECT = 4


@dataclass(frozen=True)
class Settings:
    """What the command's options say about samples."""

    kind: Kind
    stamp: Stamp
    max_gap: int | None
    multiply: float
    timezone: str | None
    device_name: str | None


@dataclass
class _Device:
    name: str
    topic: tuple[str, ...]
    meter: Meter
    heard: deque[float] = field(default_factory=lambda: deque(maxlen=4))  # by the monotonic clock
    previous: tuple[int, list[float]] | None = None  # the last sample's time and values
    is_flushed: bool = False
    readings: int = 0
    clipped: int = 0
    missing: int = 0
    slots_entered: int = 0

    def has_stopped(self, now: float) -> bool:
        longest_pause = np.diff(self.heard).max(initial=0)
        patience = max(_LEAST_SECONDS_TO_STOP, _PAUSES_TO_STOP * longest_pause)
        return bool(now - self.heard[-1] > patience)


class Devices:
    def __init__(self, reporter: Reporter, settings: Settings, tally: Tally, note: Note) -> None:
        self._reporter, self._settings, self._tally, self._note = reporter, settings, tally, note
        self._stream = reporter.stream
        if self._stream.interval_seconds is None:
            raise InvalidInput(
                "--stream", f"{self._stream.name!r} has no clock; create one with --interval"
            )
        self._slot = self._stream.interval_seconds * MICROSECONDS
        self._devices: dict[str, _Device] = {}
        self._counts: Counter[str] = Counter()

    def add(self, sample: Sample) -> None:
        values, stated, _ = sample.contents
        try:
            zone = self._settings.timezone or self._stream.timezone
            when = (
                sample.arrival if stated is None else microseconds_of(stated, zone, sample.arrival)
            )
            device = self._device_of(sample)
        except BadPayload as cause:
            self._tally.add("message", str(cause))
            self.interrupt(Interruption(sample.topic))
            return
        self._counts["samples"] += 1
        device.heard.append(time.monotonic())
        device.is_flushed = False
        if device.previous:
            if self._settings.kind == "reading" and self._is_repeat(device, when, values):
                self._counts["ignored"] += 1
                return
            if when // self._slot > device.previous[0] // self._slot:
                self._watch_for_missing(device)
        device.previous = when, values
        self._record(device, device.meter.add_microseconds(values, when))

    def interrupt(self, interruption: Interruption) -> None:
        for device in self._devices.values():
            if interruption.topic in (None, device.topic):
                device.meter.interrupt()

    def flush_stopped(self) -> None:
        """Record the whole slots of devices that have fallen silent."""
        now = time.monotonic()
        for device in self._devices.values():
            if not device.is_flushed and device.has_stopped(now):
                device.is_flushed = True
                self._record(device, device.meter.flush())

    def close(self) -> None:
        for device in self._devices.values():
            self._record(device, device.meter.close())
        self._counts["held"] = self._reporter.discard_held().held

    def counts(self) -> Counter[str]:
        """samples, ignored, clipped, devices, and what `Recorded` says became of the readings."""
        counts = self._counts + Counter(devices=len(self._devices))
        for device in self._devices.values():
            counts.update(ignored=device.meter.ignored, clipped=device.clipped)
        return counts

    def _device_of(self, sample: Sample) -> _Device:
        settings, name = self._settings, sample.contents.device
        if name is None:
            name = settings.device_name or ".".join(sample.topic)
        if (device := self._devices.get(name)) is None:
            try:
                check_device_name(name)
            except InvalidInput as error:
                raise BadPayload(f"it names no usable device: {error.problem}") from None
            if len(self._devices) >= MAX_DEVICES:
                raise BadPayload(f"there are {MAX_DEVICES:,} devices already")
            meter = Meter(
                self._stream, settings.kind, stamp=settings.stamp, max_gap=settings.max_gap
            )
            device = self._devices[name] = _Device(name, sample.topic, meter)
        if device.topic != sample.topic:
            raise InvalidInput(
                "topic",
                f"two topics bring samples for device {name!r}, and would be mixed up; narrow the "
                "topic, or leave --device-name out so that the wildcard names the devices",
            )
        return device

    def _is_repeat(self, device: _Device, when: int, values: list[float]) -> bool:
        """For samples that are each a slot's reading. Raises if they plainly are not."""
        assert device.previous
        spacing = abs(when - device.previous[0])
        if not spacing or (
            values == device.previous[1] and spacing < min(MICROSECONDS, self._slot / 2)
        ):
            return True
        if not device.readings and spacing < _LEAST_SPACING_OF_READINGS * self._slot:
            raise InvalidInput(
                "samples",
                f"they come more often than the stream's slots of "
                f"{duration_in_prose(self._slot / MICROSECONDS)}; give --cumulative for a "
                "register, --combine mean for rates such as kW, or --combine sum for amounts",
            )
        return False

    def _watch_for_missing(self, device: _Device) -> None:
        device.slots_entered += 1
        if device.slots_entered == 2 * _SLOTS_TO_SUSPECT and not device.readings:
            self._note(
                f"No slot of {device.name!r} is whole yet. If it publishes only on change, give "
                "--max-gap. A register that stands at 0 is believed once it counts, or after a day."
            )

    def _count(self, device: _Device, result: Recorded) -> None:
        self._counts.update(
            recorded=result.recorded,
            reports=result.reports,
            already_spent=result.already_spent,
            too_sparse=result.too_sparse,
        )
        if result.skipped:
            self._tally.add("slot", "the budget's window leaves it out", result.skipped)
        if result.too_sparse:
            self._note(f"An epoch of {device.name!r} had under half its slots: no report.")

    def _record(self, device: _Device, readings: list[SlotReading]) -> None:
        if newly_missing := device.meter.missing - device.missing:
            device.missing += newly_missing
            self._tally.add("slot", "its samples had a gap or a fault", newly_missing)
        for index, value in readings:
            reading = value * self._settings.multiply
            try:
                result = self._reporter.record(reading, index=index, device=device.name)
            except errors.BudgetExceeded:
                self._tally.add("slot", "it would pass the budget")
            except errors.OutboxFull:
                self._tally.add("slot", "the outbox is full")
            else:
                self._count(device, result)
            device.readings += 1
            device.clipped += self._stream.mechanism.count_clipped(np.array([reading]))
            if device.readings == device.clipped == _SLOTS_TO_SUSPECT:
                self._note(
                    f"Every reading of {device.name!r} so far lies beyond the stream's range. "
                    "Check its unit (--multiply), and whether it is a register (--cumulative)."
                )
