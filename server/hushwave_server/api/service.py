"""All that the routes of one process share."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from hushwave_server.api.access import Gate, unknown_token
from hushwave_server.api.bodies import BodyRoom
from hushwave_server.api.cache import AnswerCache
from hushwave_server.api.lookups import Lookup, one_by_one
from hushwave_server.api.metrics import Metrics
from hushwave_server.storage import Backlogged, Store, StoredStream, Unavailable
from hushwave_server.storage.catalog.tokens import Holder, Tokens
from hushwave_shared.errors import HushwaveError
from hushwave_shared.names import check_stream_name

Value = TypeVar("Value")


class Service:
    def __init__(self, store: Store, admin_token: str) -> None:
        self.store = store
        self.tokens = Tokens(store.database)
        self.gate = Gate(self.tokens, admin_token)
        self.streams = Lookup(one_by_one(self._find_stream))
        self.versions = Lookup(one_by_one(store.version))
        self.pings = Lookup(one_by_one(self._ping))
        self.answers = AnswerCache()
        self.bodies = BodyRoom()
        self.metrics = Metrics()
        store.on_fold = self.metrics.observe_fold

    async def on_stream(
        self, name: str, caller: Holder, act: Callable[[StoredStream], Awaitable[Value]]
    ) -> Value:
        """Act on the stream now called `name`, without a database read in the usual case.

        The stream remembered may have been deleted and made again, on any replica. Storage then
        refuses to act on it, so only a refusal calls for a second look.
        """
        stream = await self.streams.recent(name)
        try:
            return await act(covered(stream, caller))
        except (Backlogged, Unavailable):
            raise
        except HushwaveError:
            current = await self.streams.fresh(name)
            if current.id == stream.id:
                raise
        return await act(covered(current, caller))

    def _find_stream(self, name: str) -> StoredStream:
        return self.store.stream(check_stream_name(name))

    def _ping(self, _: None) -> None:
        with self.store.database.read() as connection:
            connection.exec_driver_sql("SELECT 1 FROM streams LIMIT 1").close()


def covered(stream: StoredStream, caller: Holder) -> StoredStream:
    """Refuse a remembered token whose stream has been deleted, though the name lives on."""
    if caller.stream_id not in (None, stream.id):
        raise unknown_token()
    return stream
