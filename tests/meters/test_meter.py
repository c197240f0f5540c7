import tracemalloc

import numpy as np
import pytest

from hushwave_client import InvalidInput
from hushwave_client.meters import Meter, samples_to_slots
from hushwave_shared import Stream

KERNEL = {"name": "range", "low": 0, "high": 2}
STREAM = Stream(name="homes", alpha=1.0, kernel=KERNEL, interval_seconds=600)


def feed(meter, seconds, values):
    return [
        reading
        for second, value in zip(seconds, values, strict=True)
        for reading in meter.add_microseconds(value, int(second * 10**6))
    ]


@pytest.mark.parametrize("kind", ["register", "mean", "sum"])
@pytest.mark.parametrize("spacing", [20, 200])
def test_samples_one_at_a_time_give_what_a_file_of_them_gives(kind, spacing):
    random = np.random.default_rng(3)
    seconds = np.delete(np.arange(1500) * spacing + random.integers(0, 3, 1500), slice(700, 760))
    values = random.integers(1, 30, seconds.size) / 1000
    if kind == "register":
        values = 4000 + values.cumsum()
        values[1000:] -= values[1000]
        values[:70] = values[300:420] = values[90] = 0
        values[600] = 99999
    whole = samples_to_slots(seconds.astype("M8[s]"), values, kind=kind, interval=600)
    is_known = ~np.isnan(whole.value)
    meter = Meter(STREAM, kind)
    index, value = zip(*feed(meter, seconds, values), *meter.close(), strict=True)
    assert list(index) == whole.index[is_known].tolist()
    assert value == pytest.approx(whole.value[is_known])
    assert meter.missing == index[-1] - index[0] + 1 - len(index) > 0


@pytest.mark.parametrize("use", [0, 0.001, 0.5])
def test_a_slot_settles_two_samples_after_its_end_whatever_its_reading(use):
    meter = Meter(STREAM, "register")
    assert feed(meter, range(0, 720, 60), 50 + use * np.arange(12)) == []
    assert meter.add(50 + use * 12, at="1970-01-01T00:12Z") == [(0, pytest.approx(10 * use))]
    assert meter.close() == []


def test_repeated_late_and_stray_times_change_nothing():
    seconds = list(range(600, 3001, 60))
    samples = [(second, 50 + second / 600) for second in seconds]
    samples[3], samples[4] = samples[4], samples[3]
    samples[12:12] = [samples[11], (10**9, 52.1)]
    samples.insert(30, (610, 51.01))
    meter = Meter(STREAM, "register")
    readings = feed(meter, *zip(*samples, strict=True)) + meter.close()
    assert dict(readings) == pytest.approx({1: 1, 2: 1, 3: 1, 4: 1})
    assert meter.ignored == 2


def test_zeros_after_a_restart_are_given_once_the_register_counts_again():
    meter = Meter(STREAM, "register")
    assert feed(meter, np.arange(8) * 600, [5, 6, 0, 0, 0, 0, 0, 0]) + meter.flush() == [(0, 1)]
    later = feed(meter, [4800, 5400], [0.5, 1]) + meter.flush()
    assert later == [(2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0.5), (8, 0.5)]


def test_a_register_that_has_never_counted_is_believed_after_a_day():
    meter = Meter(STREAM, "register")
    assert feed(meter, np.arange(144) * 600, np.zeros(144)) + meter.flush() == []
    assert feed(meter, [86400], [0]) + meter.flush() == [(index, 0) for index in range(144)]


def test_silence_is_not_bridged_once_samples_may_have_been_lost():
    meter = Meter(STREAM, "mean", max_gap=3600)
    readings = feed(meter, [0, 10, 1200, 1210], [2, 2, 2, 2])
    meter.interrupt()
    readings += feed(meter, [2400, 2410, 3000], [3, 3, 3]) + meter.close()
    assert readings == [(0, 2), (1, 2), (4, 3)]


def test_memory_stays_flat_while_a_register_is_stuck(monkeypatch):
    monkeypatch.setattr("hushwave_client.meters.meter.MAX_HELD_SAMPLES", 256)
    meter = Meter(STREAM, "register")
    feed(meter, [0, 10, 20], [90, 91, 92])
    tracemalloc.start()
    assert feed(meter, range(30, 50_000, 10), [0] * 4997) == []
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 50_000
    seconds = np.arange(50_000, 51_100, 10)
    assert feed(meter, seconds, seconds / 300) == [(84, pytest.approx(2))]


def test_a_stream_without_a_clock_is_refused():
    with pytest.raises(InvalidInput, match="has no clock"):
        Meter(Stream(name="steps", alpha=1.0, kernel=KERNEL), "sum")
