"""What concurrent requests share: lookups, answers and the budget for bodies."""

import asyncio
import threading

import pytest

from hushwave_server.api.http.bodies import BodyBudget, RequestBody
from hushwave_server.api.http.problems import HttpProblem, ProblemType
from hushwave_server.service import lookups
from hushwave_server.service.cache import AnswerCache, TaggedAnswer
from hushwave_server.service.lanes import Lanes
from hushwave_server.service.lookups import Lookup, one_by_one
from hushwave_server.storage import TooManyScans
from hushwave_shared import limits


class HeldRead:
    """Gives each key the number of the read, and finishes only when let go."""

    def __init__(self):
        self.asked, self.begun, self.let_go = [], threading.Event(), threading.Event()

    def __call__(self, keys):
        self.asked.append(keys)
        self.begun.set()
        self.let_go.wait()
        return dict.fromkeys(keys, len(self.asked))


def test_requests_share_a_read_but_never_one_that_began_before_them():
    async def scenario():
        lookup = Lookup(read := HeldRead())
        early = lookup.fresh("a")
        await asyncio.to_thread(read.begun.wait)
        late = [lookup.fresh(key) for key in "abab"]
        read.let_go.set()
        assert await asyncio.gather(early, *late) == [1, 2, 2, 2, 2]
        assert read.asked == [["a"], ["a", "b"]]

    asyncio.run(scenario())


def test_a_value_is_remembered_for_a_while_and_not_once_forgotten(monkeypatch):
    async def scenario():
        lookup = Lookup(read := HeldRead())
        monkeypatch.setattr(lookups, "monotonic", lambda: 100)
        under_way = lookup.fresh("a")
        await asyncio.to_thread(read.begun.wait)
        lookup.forget()
        read.let_go.set()
        assert [await under_way, await lookup.recent("a"), await lookup.recent("a")] == [1, 2, 2]
        monkeypatch.setattr(lookups, "monotonic", lambda: 100 + lookups.REMEMBERED_SECONDS)
        assert await lookup.recent("a") == 3

    asyncio.run(scenario())


def test_one_key_failing_or_given_up_leaves_the_others_their_values():
    async def scenario():
        lookup = Lookup(one_by_one(lambda key: 1 / key))
        failing, abandoned, fine = map(lookup.fresh, (0, 2, 2))
        abandoned.cancel()
        assert await fine == 0.5
        assert isinstance(failing.exception(), ZeroDivisionError)

    asyncio.run(scenario())


def counting(computed, size=1):
    async def compute():
        computed.append(f"tag-{len(computed)}")
        answer = TaggedAnswer(computed[-1], bytes(size))
        await asyncio.sleep(0)
        return answer

    return compute


def test_an_answer_is_computed_once_for_all_who_saw_its_version():
    async def scenario():
        cache, computed = AnswerCache(), []
        await asyncio.gather(*(cache.get(b"q", "tag-0", counting(computed)) for _ in range(20)))
        assert computed == ["tag-0"]

    asyncio.run(scenario())


def test_those_who_saw_newer_versions_share_the_next_computation():
    async def scenario():
        cache, computed = AnswerCache(), []
        asked = (cache.get(b"q", f"newer-{n}", counting(computed)) for n in range(20))
        tags = [answer.etag for answer in await asyncio.gather(*asked)]
        assert tags == ["tag-0"] + 19 * ["tag-1"]

    asyncio.run(scenario())


def test_the_cache_drops_the_least_recently_asked_to_stay_within_its_bytes():
    async def scenario():
        cache, computed = AnswerCache(capacity_bytes=25_000), []
        for question, tag in [(b"a", 0), (b"b", 1), (b"a", 0), (b"c", 2), (b"a", 0)]:
            await cache.get(question, f"tag-{tag}", counting(computed, 10_000))
        assert len(computed) == 3
        assert (await cache.get(b"b", "tag-1", counting(computed))).etag == "tag-3"

    asyncio.run(scenario())


def body_of(budget, size, is_whole=True):
    """A body whose client, unless it is whole, stalls after `size` bytes."""
    messages = asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": bytes(size), "more_body": not is_whole})
    return RequestBody(budget, {}, messages.get)


def test_bodies_in_flight_are_bounded_and_keep_no_small_request_out(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES_IN_FLIGHT", 2**20)

    async def scenario():
        budget = BodyBudget()
        with body_of(budget, 2**20) as first:
            await first.decoded(len)
            with pytest.raises(HttpProblem) as refused, body_of(budget, 2**17) as second:
                await second.decoded(len)
            assert refused.value.problem_type is ProblemType.BUSY
            with body_of(budget, 100) as small:
                assert await small.decoded(len) == 100
        assert budget.bytes.free == limits.MAX_BODY_BYTES_IN_FLIGHT

    asyncio.run(scenario())


def test_a_stalled_upload_is_given_up(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UPLOAD_SECONDS", 0.01)
    budget = BodyBudget()
    with pytest.raises(HttpProblem) as refused, body_of(budget, 2**17, is_whole=False) as body:
        asyncio.run(body.decoded(len))
    assert (refused.value.problem_type, budget.bytes.free) == (
        ProblemType.TIMEOUT,
        limits.MAX_BODY_BYTES_IN_FLIGHT,
    )


def test_selections_queue_for_the_scans_and_a_full_lane_refuses_at_once():
    lanes, go, running, most = Lanes(), threading.Event(), [], []

    def work():
        running.append(None)
        go.wait()
        most.append(len(running))
        running.pop()

    async def ask():
        streams = ["a"] * (limits.MAX_WAITING_QUESTIONS + 2) + ["b", "c"] * 4
        asked = [asyncio.create_task(lanes.run(each, False, work)) for each in streams]
        try:
            while len(running) < limits.MAX_CONCURRENT_SCANS:
                await asyncio.sleep(0.01)
            with pytest.raises(TooManyScans):
                await lanes.run("a", False, work)
            assert await lanes.run("a", True, lambda: "whole") == "whole"
        finally:
            go.set()
        await asyncio.gather(*asked)

    asyncio.run(ask())
    assert max(most) == limits.MAX_CONCURRENT_SCANS
