"""A reading is privatized once, whatever happens to the process."""

import asyncio
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hushwave_client import MEMORY, errors

needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="there is no fork on Windows")


def test_replaying_an_earlier_run_draws_no_noise_and_sends_nothing(reporter_for, mock, monkeypatch):
    with reporter_for() as reporter:
        assert reporter.record(0.4, index=0) == (1, 0, 0)
        assert reporter.record_many([0.4, None, 0.4], index=[1, 2, 3]) == (2, 0, 1)
    posts = len(mock.posts)
    with reporter_for() as reporter, monkeypatch.context() as patch:
        patch.setattr(os, "urandom", None)
        assert reporter.record(0.4, index=3) == (0, 1, 0)
        assert reporter.record_many([0.4, 0.4, np.nan, 0.4], index=range(4)) == (0, 3, 1)
    assert len(mock.posts) == posts


def test_a_missing_reading_leaves_its_slot_free(reporter_for):
    reporter = reporter_for()
    assert reporter.record(None, index=0) == reporter.record(np.nan, index=0) == (0, 0, 1)
    assert reporter.spent() == 0
    assert reporter.record(0.4, index=0) == (1, 0, 0)


@pytest.mark.parametrize("first", ["record", "record_many"])
@pytest.mark.parametrize("second", ["record", "record_many"])
@pytest.mark.parametrize("delivered", [False, True])
def test_a_second_reading_for_a_slot_raises(reporter_for, mock, first, second, delivered):
    mock.add_stream("homes", interval_seconds=1800)
    reporter = reporter_for()
    getattr(reporter, first)(0.4, at="2024-01-01T00:00:00Z")
    if delivered:
        reporter.flush()
    with pytest.raises(errors.DuplicateReading, match=r"'m1'.*946704.*aggregate"):
        getattr(reporter, second)(0.4, at="2024-01-01T00:15:00Z")
    assert reporter.spent() == 1


def test_a_call_with_two_readings_for_a_slot_records_nothing(reporter_for):
    reporter = reporter_for()
    with pytest.raises(errors.DuplicateReading, match=r"'a'.*index 5"):
        reporter.record_many([1, 1, 1], index=[5, 6, 5], device=["a", "b", "a"])
    assert reporter.record_many([1, 1], index=[5, 6], device=["a", "b"]) == (2, 0, 0)


def test_spent_slots_match_a_plain_set_for_any_devices_and_indices(reporter_for):
    rng = np.random.default_rng(3)
    names = [f"d{number}" for number in range(2100)]
    reporter_for().record_many(dict.fromkeys(names), index=0)
    devices = [names[number] for number in (0, 15, 16, 255, 256, 1023, 1024, 2047, 2048)]
    indices = [0, 1, 63, 64, 255, 256, 4095, 4096, 2**32, 4 * 10**12 - 1, 4 * 10**12]
    slots = [(device, index) for device in devices for index in indices]
    spent = set()
    for _ in range(6):
        chosen = [slots[place] for place in rng.choice(len(slots), 30, replace=False)]
        with reporter_for() as reporter:
            for device, index in chosen[:10]:
                result = reporter.record(1.0, index=index, device=device)
                assert result.already_spent == ((device, index) in spent)
            device, index = zip(*chosen[10:], strict=True)
            result = reporter.record_many(np.ones(20), index=index, device=device)
            assert result.already_spent == len(spent.intersection(chosen[10:]))
            spent.update(chosen)
            for name in devices:
                assert reporter.spent(name) == sum(device == name for device, _ in spent)


def test_reports_recorded_before_a_crash_are_delivered_by_the_next_run(
    run_program, reporter_for, mock
):
    mock.answer = lambda request: (503, {}) if request.command == "POST" else None
    run_program("""
        reporter = make()
        reporter.record_many([0.4] * 50, index=range(50))
        try:
            reporter.flush(0.2)
        except hushwave_client.errors.Undelivered:
            reporter.record(0.4, index=50)
            os._exit(0)
    """)
    mock.come_back()
    with reporter_for() as reporter:
        assert reporter.record_many([0.4] * 52, index=range(52)) == (1, 51, 0)
    assert len(mock.accepted()) == 52


def test_a_crash_between_drawing_and_committing_shows_nothing_and_spends_nothing(
    run_program, reporter_for, mock
):
    run_program(
        """
        reporter = make()
        reporter._recorder._own.add = lambda slots: os._exit(9)
        reporter.record_many([0.4] * 10**6, index=range(10**6))
        """,
        status=9,
    )
    with reporter_for() as reporter:
        assert (reporter.pending, reporter.spent()) == (0, 0)
    assert not mock.posts


def test_processes_that_share_a_state_and_are_killed_never_redraw(
    start_program, reporter_for, mock
):
    code = """
        reporter = make()
        print(flush=True)
        input()
        for start in range(0, 2000, 20):
            for index in range(start, start + 10):
                reporter.record(0.4, index=index)
            reporter.record_many([0.4] * 10, index=range(start + 10, start + 20))
            if start % 200 == 0:
                reporter.flush()
                print(flush=True)
        reporter.close()
    """
    victim, *survivors = processes = [start_program(code) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    for _ in range(3):
        victim.stdout.readline()
    victim.kill()
    assert [process.wait() for process in survivors] == [0, 0]
    assert len(mock.accepted()) == reporter_for().spent() == 2000


@needs_fork
def test_ctrl_c_at_any_moment_leaves_the_reporter_usable_and_consistent(run_program, mock):
    output = run_program("""
        import itertools, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        indices = itertools.count()
        with make() as reporter:
            for turn in range(300):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.0005 + turn * 1e-6)
                    for _ in range(10_000):
                        reporter.record(0.4, index=next(indices))
                except KeyboardInterrupt:
                    pass
            reporter.flush()
            print(int(reporter.spent()))
    """)
    assert len(mock.accepted()) == int(output.split()[0]) > 0


@needs_fork
def test_a_signal_handler_that_interrupts_a_call_is_refused_not_deadlocked(
    reporter_for, monkeypatch
):
    reporter = reporter_for()
    previous = signal.signal(signal.SIGUSR1, lambda *_: reporter.close())
    try:
        with monkeypatch.context() as patch, pytest.raises(errors.StateError, match=r"^a signal"):
            patch.setattr(os, "urandom", lambda count: signal.raise_signal(signal.SIGUSR1))
            reporter.record(0.4, index=0)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert reporter.record(0.4, index=0).recorded


@needs_fork
@pytest.mark.parametrize("options", ["", "state=hushwave_client.MEMORY"])
def test_forked_children_deliver_noise_of_their_own(run_program, mock, options):
    run_program(f"""
        reporter = make({options})
        reporter.record(0.4, index=0, device="parent")
        for name in "ab":
            if not os.fork():
                reporter.record_many([0.4] * 64, index=range(64), device=name)
                reporter.flush()
                os._exit(0)
        assert os.wait()[1] == os.wait()[1] == 0
        reporter.record(0.4, index=1, device="parent")
        reporter.close()
    """)
    reports = mock.accepted()
    assert len(reports) == 130
    assert [reports["a", i] for i in range(64)] != [reports["b", i] for i in range(64)]


@needs_fork
@pytest.mark.parametrize("options", ["", "state=hushwave_client.MEMORY"])
def test_what_the_workers_of_a_pool_record_is_delivered(run_program, mock, options):
    run_program(f"""
        import multiprocessing

        def simulate(name):
            reporter.record_many([0.4] * 9, index=range(9), device=name)
            reporter.record(0.4, index=9, device=name)

        with make({options}) as reporter, multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(simulate, "abcd")
    """)
    assert len(mock.accepted()) == 40


@needs_fork
def test_parent_and_child_share_spent_slots(run_program, reporter_for, mock):
    run_program("""
        with make() as reporter:
            child = os.fork()
            for index in range(500):
                reporter.record(0.4, index=index)
        assert not child or os.wait()[1] == 0
    """)
    assert len(mock.accepted()) == reporter_for().spent() == 500


@pytest.mark.parametrize("options", [{}, {"state": MEMORY}])
def test_of_threads_that_race_for_a_slot_one_wins(reporter_for, mock, options):
    def record_all(_):
        wins = 0
        for index in range(300):
            try:
                wins += reporter.record(0.4, index=index).recorded
            except errors.DuplicateReading:
                continue
        reporter.flush()
        return wins

    with reporter_for(**options) as reporter, ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(record_all, range(4))) == 300
    assert len(mock.accepted()) == 300


def test_asyncio_tasks_share_a_reporter(reporter_for, mock):
    async def meter(name):
        for index in range(20):
            reporter.record(0.4, index=index, device=name)
            await asyncio.sleep(0)

    async def fleet():
        await asyncio.gather(*map(meter, "abc"))
        await asyncio.to_thread(reporter.flush)

    reporter = reporter_for()
    asyncio.run(fleet())
    assert len(mock.accepted()) == 60
