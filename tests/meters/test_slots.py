import numpy as np
import pytest

from hushwave_client import InvalidInput
from hushwave_client.meters import register_faults, samples_to_slots

_ = None


def by_slot(result):
    """The readings from slot 0 to the last one touched, with None where there is none."""
    known = {i: v for i, v in zip(*result[:2], strict=True) if not np.isnan(v)}
    return [known.get(i) for i in range(result.index.max(initial=-1) + 1)]


def slots(seconds, values, kind, interval=1800, **options):
    times = (np.asarray(seconds) * 10**6).astype(np.int64).view("M8[us]")
    return by_slot(samples_to_slots(times, values, kind=kind, interval=interval, **options))


def hourly(values):
    readings = slots(np.arange(len(values)) * 3600, values, "register", 3600)
    return readings + [None] * (len(values) - 1 - len(readings))


@pytest.mark.parametrize(
    ("totals", "use"),
    [
        pytest.param([8350.274, 8350.385, 8350.705], [0.111, 0.32], id="decimals"),
        pytest.param([7, 7, 7], [0, 0], id="idle"),
        pytest.param([0, 0, 0], [0, 0], id="never used"),
        pytest.param([0, 0, 1, 3], [0, 1, 2], id="new"),
        pytest.param([10, 11, _, 15, 17], [1, _, _, 2], id="gap"),
        pytest.param([10, 10, _, 10, 10], [0, _, _, 0], id="gap without use"),
        pytest.param([90, 91, 1, 3], [1, _, 2], id="reset"),
        pytest.param([99998, 99999, 1, 3], [1, _, 2], id="rollover"),
        pytest.param([90, 91, 0, 94, 96], [1, _, _, 2], id="dropout"),
        pytest.param([90, 91, 0, 0, 0, 99, 101], [1, _, _, _, _, 2], id="long dropout"),
        pytest.param([90, 91, 0, 94, 0, 96, 97], [1, _, _, _, _, 1], id="two dropouts"),
        pytest.param([90, 91, 50, 0, 94, 96], [1, _, _, _, 2], id="dropout in steps"),
        pytest.param([90, 91, -1, 0, 94, 96], [1, _, _, _, 2], id="two fillers"),
        pytest.param([10, 11, 0, 1, 14, 15], [1, _, _, _, 1], id="total lost and found"),
        pytest.param([7, 7, 0, 7, 7], [0, _, _, 0], id="dropout while idle"),
        pytest.param([90, 91, 9999, 94, 96], [1, _, _, 2], id="spike"),
        pytest.param([90, 91, 99, 94, 96], [1, _, _, 2], id="small spike"),
        pytest.param([90, 91, 999, 999, 94, 96], [1, _, _, _, 2], id="long spike"),
        pytest.param([89, 90, 91, 910, 920, 94, 96], [1, 1, _, _, _, 2], id="decimal point lost"),
        pytest.param([90, 91, 9999, 0, 94, 96], [1, _, _, _, 2], id="spike then dropout"),
        pytest.param([90, 91, 0, 9999, 94, 96], [1, _, _, _, 2], id="dropout then spike"),
        pytest.param([88, 90, 95, 90, 100, 101], [2, _, _, _, 1], id="old value again"),
        pytest.param([88, 90, 97, 98, 93, 94, 99, 100], [2, _, _, _, _, _, 1], id="two too high"),
        pytest.param([0, 4000, 4001, 4003], [_, 1, 2], id="leading zero"),
        pytest.param([0, 0, 0, 4000, 4001], [_, _, _, 1], id="leading zeros"),
        pytest.param([0, 4000, 4000], [_, _], id="leading zero, then idle"),
        pytest.param([-1, 0, 4000, 4001, 4003], [_, _, 1, 2], id="leading fillers"),
        pytest.param([0, 40, 41, 42], [_, 1, 1], id="leading zero of a young register"),
        pytest.param([19.9, 20, 0, 11, 11.1], [0.1, _, 11, 0.1], id="high use after a restart"),
        pytest.param([9999, 90, 91], [_, 1], id="leading spike"),
        pytest.param([90, 91, 0, 0, 0], [1, _, _, _], id="trailing zeros"),
        pytest.param([90, 91, 9999, 9999], [1, _, _], id="trailing spike"),
        pytest.param([4000, 4001, 5500, 5502, 5503], [1, _, 2, 1], id="another meter"),
        pytest.param([90, 91, np.inf, 94, 96], [1, _, _, 2], id="infinity"),
        pytest.param([0, 2, 5, 0, 0, 1, 4, 0, 2], [2, 3, _, 0, 1, 3, _, 2], id="daily"),
        pytest.param([0, 5, 5, 0, 4, 4, 0, 3], [5, 0, _, 4, 0, _, 3], id="daily, used once a day"),
        pytest.param([9e3, 9000.01, 9033.01, 9033.02], [0.01, 33, 0.01], id="kettle on a socket"),
        pytest.param([900, 900.05, 900.1, 911.1, 911.15], [0.05, 0.05, 11, 0.05], id="high use"),
    ],
)
def test_only_a_register_s_true_rises_become_readings(totals, use):
    assert hourly(totals) == use


def test_no_mix_of_dropouts_and_spikes_gives_a_wrong_reading():
    random = np.random.default_rng(1)
    for _trial in range(100):
        use = random.integers(50, 900, 60) / 1000
        totals = 4000 + np.append(0, use.cumsum())
        for at in random.integers(0, 61, 4):
            totals[at : at + random.integers(1, 4)] = random.choice([0, -1, 65535, 4294967.295])
        readings = np.array(hourly(totals), float)
        is_given = ~np.isnan(readings)
        assert readings[is_given] == pytest.approx(use[is_given])
        assert is_given.sum() >= 30


def test_each_register_of_a_sum_is_checked_by_itself():
    tariffs = [[20, 100, 0], [21, 100, 0], [1, 130, 0], [2, 132, 0]]
    assert slots(np.arange(4) * 1800, tariffs, "register") == [1, None, 3]


def test_faults_are_marked_at_their_samples():
    faults = register_faults(np.arange(7), [0, 4000, 4001, None, 0, 4003, 4004])
    assert [mask.nonzero()[0].tolist() for mask in faults] == [[4], [1], [0, 4]]


def test_a_register_read_at_uneven_times_is_interpolated_at_the_edges():
    minutes = np.array([0, 10, 25, 35, 50, 60])
    assert slots(minutes * 60, [7, 8, 9, 11, 12, 15], "register") == [3, 5]


def test_a_false_value_among_frequent_samples_costs_no_slot():
    seconds = np.arange(0, 3601, 10)
    totals = 4000 + seconds / 1800
    totals[[50, 180, 300]] = 0, 0, 99999
    assert slots(seconds, totals, "register") == pytest.approx([1, 1])


def test_a_restart_at_midnight_costs_no_slot_but_one_within_a_slot_does():
    seconds = np.arange(-7, 7250, 10)
    assert slots(seconds, (seconds + 3600) % 5400 / 1800, "register")[:4] == pytest.approx([1] * 4)
    restarted = slots(seconds, (seconds + 2700) % 5400 / 1800, "register")
    assert restarted[:4] == pytest.approx([1, None, 1, 1])


@pytest.mark.parametrize("rate", [0, 1])
def test_an_outage_costs_the_slots_whose_edge_it_hides_whatever_the_use(rate):
    seconds = np.arange(0, 7201, 10)
    seconds = seconds[(abs(seconds - 900) > 400) & (abs(seconds - 3600) > 300)]
    readings = slots(seconds, 50 + rate * seconds / 1800, "register")
    assert readings == pytest.approx([rate, None, None, rate])


def test_a_register_read_once_a_slot_must_be_read_near_its_edges():
    edges = np.arange(5) * 1800
    assert slots(edges - 3, edges / 900, "register")[:3] == pytest.approx([2, 2, 2])
    assert set(slots(edges + 700, edges / 900 + 9, "register")) == {None}
    assert slots(edges + 700, edges / 900, "register", max_gap=1800)[1:4] == [2, 2, 2]


def test_a_register_logged_on_change_keeps_its_quiet_hours():
    minutes = np.array([0, 5, 20, 30, 150, 160, 180])
    readings = slots(minutes * 60, 4000 + np.arange(7) / 10, "register")
    assert readings == pytest.approx([0.3, 0.025, 0.025, 0.025, 0.025, 0.2])


def test_a_register_that_is_silent_while_it_stands_still_keeps_those_slots():
    seconds = np.delete(np.arange(0, 7201, 10), slice(181, 540))
    totals = 4000 + np.arange(seconds.size) / 1000
    assert slots(seconds, totals, "register") == pytest.approx([0.18, 0.0005, 0.0005, 0.18])


def test_a_gap_of_years_is_not_spelled_out_slot_by_slot():
    times = np.array([0, 1, 10**9, 10**9 + 1], "M8[s]")
    result = samples_to_slots(times, [5, 6, 7, 9], kind="register", interval=1)
    assert result.index.size < 10
    assert result.value[[0, -1]].tolist() == [1, 2]


def test_a_mean_weighs_each_sample_by_how_long_it_lasted():
    seconds = [0, 600, 1200, 1210, 1220, 1230, 1800]
    assert slots(seconds, [1, 1, 7, 7, 7, 1, 1], "mean")[0] == pytest.approx(1.1)


def test_a_mean_is_missing_across_an_outage_unless_silence_means_no_change():
    seconds = np.delete(np.arange(0, 3600, 60), slice(5, 20))
    power = np.full(seconds.size, 2.0)
    assert slots(seconds, power, "mean") == [None, 2]
    assert slots(seconds, power, "mean", max_gap=3600) == [2, 2]
    power[4] = np.nan
    assert slots(seconds, power, "mean", max_gap=3600) == [None, 2]


@pytest.mark.parametrize(("kind", "whole"), [("sum", 3), ("mean", 1.5)])
def test_a_slot_with_a_part_missing_is_missing(kind, whole):
    result = samples_to_slots([0, 1, 2, 4, 5], [1, 2, 4, 8, _], kind=kind, interval=2, step=1)
    assert by_slot(result) == [whole, None, None]


def test_amounts_may_be_stamped_at_their_ends():
    assert slots([600, 1200, 1800, 2400], [1, 2, 4, 8], "sum", stamp="end") == [7, None]


def test_a_sum_with_a_lost_or_doubled_sample_is_missing():
    seconds = np.arange(0, 5400, 60.0)
    seconds = np.sort(np.append(np.delete(seconds, 10), 2400.5))
    assert slots(seconds, np.ones(seconds.size), "sum") == [None, None, 30]


def test_a_plain_reading_must_be_its_slot_s_only_one():
    assert slots([5, 1900, 2000, 3700], [1, 2, 3, 4], "reading") == [1, None, 4]


@pytest.mark.parametrize("kind", ["register", "mean", "sum", "reading"])
def test_a_fleet_gives_what_its_devices_give_alone(kind, monkeypatch):
    monkeypatch.setattr("hushwave_client.meters.slots._SAMPLES_AT_ONCE", 100)
    random = np.random.default_rng(2)
    sizes = [40, 1, 250, 2, 30, 0, 60]
    times = [random.choice([9, 10, 11, 70], n, p=[0.3, 0.3, 0.3, 0.1]).cumsum() for n in sizes]
    values = [random.random(n).cumsum() * (random.random(n) > 0.05) for n in sizes]
    device = np.repeat(list("abcdefg"), sizes)
    options = {"kind": kind, "interval": 40}
    fleet = samples_to_slots(np.hstack(times), np.hstack(values), device=device, **options)
    assert not np.isnan(fleet.value).all()
    for name, *own in zip("abcdefg", times, values, strict=True):
        alone, is_own = samples_to_slots(*own, **options), device[fleet.first_sample] == name
        np.testing.assert_array_equal(fleet.index[is_own], alone.index)
        np.testing.assert_array_equal(fleet.value[is_own], alone.value)


@pytest.mark.parametrize("kind", ["register", "mean", "sum", "reading"])
def test_samples_that_are_all_missing_give_nothing(kind):
    assert slots([0, 10], [None, None], kind) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"times": [2, 1]}, "times: must rise"),
        ({"times": [0.5, 1]}, "times: must be"),
        ({"values": [1]}, "values: give a value"),
        ({"kind": "total"}, "kind: must be one of register"),
        ({"interval": 0}, "interval: must be"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    arguments = {"times": [1, 2], "values": [1, 2], "kind": "sum", "interval": 2}
    with pytest.raises(InvalidInput, match=cause):
        samples_to_slots(**arguments | change)


def test_real_homes_use_is_hardly_ever_taken_for_a_fault(real_data):
    with np.load(real_data / "sgsc_50_30min.npz") as homes:
        use = np.nan_to_num(max(homes.values(), key=np.size)[:, :5000].astype(float)).round(3)
    totals = 4000 + use.cumsum(axis=1)
    device, index = np.indices(use.shape).reshape(2, -1)
    result = samples_to_slots(index, totals.ravel(), kind="register", interval=1, device=device)
    is_given = ~np.isnan(result.value)
    np.testing.assert_allclose(
        result.value[is_given], use.ravel()[result.first_sample + 1][is_given], atol=1e-8
    )
    assert is_given.mean() > 0.9999
