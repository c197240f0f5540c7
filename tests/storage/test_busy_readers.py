"""Questions, however many or slow, leave room for ingest and for each other."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

from hushwave_server.storage import Store
from hushwave_server.storage.catalog.tokens import Tokens
from hushwave_server.storage.db import sqlite
from hushwave_shared import limits
from hushwave_shared.lazy import lazy_property
from tests.storage.test_wiping import questions_running
from tests.support.reports import append, create, fleet_reports
from tests.support.server import wait_until


@contextmanager
def stuck_questions(store, streams, expected):
    """One question about each of `streams`. None ends before the block does."""
    stop, begun = threading.Event(), []

    def ask(stored):
        with store.reports(stored):
            begun.append(stored)
            stop.wait()

    with ThreadPoolExecutor(len(streams)) as threads:
        try:
            for stored in streams:
                threads.submit(ask, stored)
            wait_until(lambda: len(begun) >= expected, "the questions to begin")
            yield begun
        finally:
            stop.set()


def test_sixty_stuck_questions_starve_neither_ingest_nor_readiness(store):
    streams = [create(store, name=name) for name in "abc"]
    with stuck_questions(store, streams * 20, limits.MAX_CONCURRENT_QUESTIONS) as begun:
        store.check_ready()
        assert Tokens(store.database).holders([b"hw_" + b"0" * 24 + b"_" + b"0" * 32]) == {}
        append(store, store.stream("a"), ("m", 0, 0, 0))
        assert store.describe(streams[0]).reports == 1
        assert len(begun) == limits.MAX_CONCURRENT_QUESTIONS


def test_stuck_questions_about_one_stream_do_not_hold_up_anothers(store):
    busy, other = create(store), create(store, name="other")
    with stuck_questions(store, [busy] * 20, limits.MAX_CONCURRENT_QUESTIONS_OF_A_STREAM):
        append(store, other, ("m", 0, 0, 0))
        with store.reports(other) as reports:
            assert sum(len(rows) for rows in reports.scan()) == 1


def test_overlapping_questions_do_not_make_sqlites_log_grow_without_end(
    sqlite_url, tmp_path, monkeypatch
):
    monkeypatch.setattr(sqlite, "_LONG_LOG_BYTES", 2**18)
    monkeypatch.setattr(sqlite, "_LONGEST_LOG_BYTES", 2**19)
    log, sizes = tmp_path / "hushwave.db-wal", []
    with Store(sqlite_url) as store:
        polled, written = create(store), create(store, name="written")
        reports = fleet_reports(written.parameters, 1, 20_000)
        with questions_running(store, polled):
            # Left to itself among overlapping readers, the log would only grow.
            def has_been_cut_thrice():
                append(store, written, reports)
                sizes.append(log.stat().st_size)
                assert len(sizes) < 1000
                return sum(a > b < 2**18 for a, b in pairwise(sizes)) >= 3

            wait_until(has_been_cut_thrice)


def test_a_lazy_property_of_one_object_does_not_wait_for_anothers():
    both_inside = threading.Barrier(2)

    class Question:
        @lazy_property
        def answer(self):
            return both_inside.wait(timeout=60)

    questions = [Question(), Question()]
    with ThreadPoolExecutor() as threads:
        answers = list(threads.map(lambda question: question.answer, questions))
    assert sorted(answers) == [0, 1] and [each.answer for each in questions] == answers
