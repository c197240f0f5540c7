"""The state that all the requests of one process share."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from hushwave_server.service.authorize import Authenticator, check_token_stream
from hushwave_server.service.cache import AnswerCache
from hushwave_server.service.lanes import Lanes
from hushwave_server.service.lookups import Lookup, one_by_one
from hushwave_server.service.metrics import Metrics
from hushwave_server.storage import Backlogged, Store, StoredStream, Unavailable
from hushwave_server.storage.catalog.tokens import Holder, Tokens
from hushwave_shared.errors import HushwaveError
from hushwave_shared.names import check_stream_name

Value = TypeVar("Value")


class Service:
    """A store, with the lookups, caches and metrics that one process keeps beside it."""

    def __init__(self, store: Store, admin_token: str) -> None:
        self.store = store
        self.tokens = Tokens(store.database)
        self.authenticator = Authenticator(self.tokens, admin_token)
        self.streams = Lookup(one_by_one(self._find_stream))
        self.versions = Lookup(one_by_one(store.version))
        self.answers = AnswerCache()
        self.lanes = Lanes()
        self.metrics = Metrics()
        self._pings = Lookup(one_by_one(self._ping))
        store.on_fold = self.metrics.observe_fold

    async def current_stream(self, name: str, caller: Holder) -> StoredStream:
        """The stream now called `name`, read from the database."""
        stream = await self.streams.fresh(name)
        check_token_stream(caller, stream)
        return stream

    async def with_stream(
        self, name: str, caller: Holder, action: Callable[[StoredStream], Awaitable[Value]]
    ) -> Value:
        """Run `action` on the stream now called `name`, usually without reading the database.

        The stream that this process remembers may have been deleted and made again, on any replica.
        Storage refuses to act on a deleted stream, so the name is looked up again only after an
        error. If it then means another stream, `action` runs a second time, on that one.
        """
        remembered = await self.streams.recent(name)
        try:
            check_token_stream(caller, remembered)
            return await action(remembered)
        except (Backlogged, Unavailable):
            raise
        except HushwaveError:
            current = await self.streams.fresh(name)
            if current.id == remembered.id:
                raise
        check_token_stream(caller, current)
        return await action(current)

    async def check_ready(self) -> None:
        """Raise Unavailable unless the database would take a report."""
        await self._pings.fresh(None)

    def _find_stream(self, name: str) -> StoredStream:
        return self.store.stream(check_stream_name(name))

    def _ping(self, _: None) -> None:
        self.store.check_ready()
