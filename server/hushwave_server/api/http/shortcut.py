"""A connection that answers small posts of reports by itself.

uvicorn's work for a request costs more than checking and storing a few reports. So a post that
`small_post` recognizes never reaches uvicorn's parser, and goes straight to `take_reports`.
"""

from asyncio import Task
from time import monotonic

from hushwave_server.api.http.connection import HttpConnection
from hushwave_server.api.http.fast_path import REPORTS_ROUTE_NAME, take_reports
from hushwave_server.api.http.small_posts import SmallPost, small_post
from hushwave_server.service import Service


class ShortcutConnection(HttpConnection):
    # The parser has seen the start of a request, and not yet its end.
    _is_within_request = False
    # A small post whose body is still to come, even if it has been refused already.
    _arriving: SmallPost | None = None
    # The task of a small post that is owed its reply, and what has been pipelined behind it.
    _answering: Task[None] | None = None
    _unparsed = b""

    def data_received(self, data: bytes) -> None:
        if self._arriving:
            self._active_at = monotonic()
            data = self._arriving.receive(data)
            if not self._arriving.missing_bytes:
                self._arriving = None
            if not data:
                return
        if self._answering:
            self._unparsed += data
            self.flow.pause_reading()
        elif self._is_idle and (post := small_post(data)):
            self._active_at = monotonic()
            self._arriving = post if post.missing_bytes else None
            self._answering = self.loop.create_task(self._answer(post, self._active_at))
            self.tasks.add(self._answering)  # a shutdown waits for these
        else:
            super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._arriving:
            self._arriving.stop_waiting()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._is_within_request = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_within_request = False
        super().on_message_complete()

    def shutdown(self) -> None:
        if self._answering:
            self.deadline = 0.0  # past it, a reply closes the connection
        else:
            super().shutdown()

    def timeout_keep_alive_handler(self) -> None:
        """Small posts leave the timer running, as it is costly to set, so it may fire early."""
        self.timeout_keep_alive_task = None
        if self._answering and not self._arriving:
            return
        seconds_left = self._active_at + self.timeout_keep_alive - monotonic()
        if seconds_left > 0:
            self._check_for_silence_in(seconds_left)
        else:
            super().timeout_keep_alive_handler()

    @property
    def _is_idle(self) -> bool:
        """Every request so far is received and answered, and the client reads its answers."""
        is_answered = not self.cycle or self.cycle.response_complete
        return is_answered and not self._is_within_request and not self.flow.write_paused

    @property
    def _waits_for_client(self) -> bool:
        return bool(self._arriving) or (not self._answering and super()._waits_for_client)

    async def _answer(self, post: SmallPost, started: float) -> None:
        service: Service = self.app_state["service"]
        stream_name, headers, _, keeps_alive = post.head
        reply = await take_reports(service, stream_name, b"", headers, post.decoded)
        now = monotonic()
        service.metrics.requests(REPORTS_ROUTE_NAME, reply.status).observe(now - started)
        self.tasks.discard(self._answering)
        self._answering, self._active_at = None, now
        self._reply(reply, keeps_alive and now < self.deadline)
        if self.transport.is_closing():
            return
        if self.timeout_keep_alive_task is None:
            self._check_for_silence_in(self.timeout_keep_alive)
        if self._unparsed:
            data, self._unparsed = self._unparsed, b""
            self.flow.resume_reading()
            self.data_received(data)
