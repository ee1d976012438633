"""The API for asyncio.

`ramify.sync` borrows these methods for its own classes. So a method uses only the state of its object, and calls no other method.
"""

from __future__ import annotations

import contextlib
import inspect
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Sequence
from datetime import datetime, timedelta
from functools import partial
from ssl import SSLContext
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ._cache import Values
from ._client import Core
from ._connection import Connection, Token
from ._consumer import Consumption, Held
from ._dial import Dialer
from ._errors import Error, Invalid
from ._link import Link, call
from ._message import Body, Fields, Frame, Message, Receipt, batch_fields, encode
from ._producer import Put
from ._subscriber import Heard, Listening
from ._table import Copy, TableView

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

V = TypeVar("V")


def connect(
    token: Token,
    *,
    servers: str | Sequence[str] | None = None,
    url: str | Sequence[str] | None = None,
    timeout: float = 5.0,
    ssl: SSLContext | None = None,
) -> Client:
    """Return a client, to await or to enter with `async with`. That tries for about 10 s, and then raises Unreachable.

    `token` is the text from `ramify invite`, or a function that returns one. It is called again before the token expires, and when
    it is refused. `servers` replaces the token's addresses. `url` names HTTP listeners instead, which are checked by `ssl` or by
    the system's roots. `timeout` is the silence, in seconds, after which either side gives the other up.
    """
    return Client(Core(Connection(Link(), token, Dialer(servers, url, ssl), timeout)))


class _Opening:
    """Something that is open once it has been awaited or entered."""

    _state: Any

    async def _open(self) -> Self:
        await self._state.open()
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self._open().__await__()

    async def __aenter__(self) -> Self:
        return await self._open()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._state.close(error)

    async def close(self) -> None:
        """End it. A client waits up to 10 s for its puts and verdicts, and a consumer for its verdicts."""
        await self._state.close(None)


class ClientView:
    """The part of a client that never waits."""

    def __init__(self, state: Core) -> None:
        self._state = state

    @property
    def connected(self) -> bool:
        """Whether the client has a server at the moment."""
        return self._state.link.welcome is not None and not self._state.link.error

    @property
    def outage(self) -> Error | None:
        """Why the client has no server, or why it has ended. It is None while the client is connected."""
        return self._state.link.error or self._state.link.outage


class Client(ClientView, _Opening):
    """One connection to a cluster, which is restored after any failure until it is closed."""

    _state: Core

    async def wait_outage(self, timeout: float | None = None) -> Error | None:
        """Wait until the client has no server, and return why, or None at the timeout. Raise the reason if the client has ended."""
        return await self._state.wait_outage(timeout)

    async def wait_connected(self, timeout: float | None = None) -> bool:
        """Wait until the client has a server, or return False at the timeout. Raise the reason if the client has ended."""
        return await self._state.wait_connected(timeout)

    async def put(
        self,
        queue: str,
        body: Body = b"",
        *,
        wait_applied: bool = False,
        compress: bool = False,
        timeout: float | None = None,
        **fields: Unpack[Fields],
    ) -> Receipt:
        """Store a message, and wait for its receipt through any failover. Puts to one queue are stored in the order of their calls.

        With `wait_applied`, also wait until every coherent subscriber has applied it. At the timeout or a cancellation, a message
        that has not been sent is withdrawn (Unreachable), and one that has goes on (OutcomeUnknown).
        """
        return await self._state.put(queue, encode(body, fields), batch_fields(body, compress), wait_applied, timeout)

    async def put_async(self, queue: str, body: Body = b"", *, compress: bool = False, **fields: Unpack[Fields]) -> Pending:
        """Begin a put, and wait only for room in the queue's buffer of 8 MiB. The result, `flush` or `close` tells the outcome."""
        return Pending(await self._state.put_async(queue, encode(body, fields), batch_fields(body, compress)))

    async def flush(self, timeout: float | None = None) -> None:
        """Wait for every put so far. Raise the first failure of a `put_async` that has not been raised yet."""
        await self._state.flush(timeout)

    def consume(
        self,
        queue: str,
        *,
        app: str = "",
        app_filter: str = "",
        topic: str = "",
        filter: str = "",
        priority: int = 0,
        window: int | None = None,
        window_bytes: int | None = None,
        limit: int | None = None,
        dead: bool = False,
    ) -> Consumer:
        """Take the messages of a priority or fan-out queue. The consumer prefetches up to its window from now on."""
        if limit is not None and limit < 1:
            raise Invalid(f"a consumer's limit must be at least 1, not {limit}")
        options = _given(app=app, app_filter=app_filter, topic=topic, filter=filter, priority=priority, dead=dead)
        options |= _given(window=window or (limit and min(limit, 1000)), window_bytes=window_bytes)
        with self._state.link.lock:
            self._state.check()
            return Consumer(Consumption(self._state.link, {"queue": queue, **options}, limit))

    def listen(
        self,
        queue: str,
        *,
        topic: str = "",
        filter: str = "",
        from_: str | int | datetime | timedelta | None = None,
        coherent: bool = False,
        snapshot: bool = False,
    ) -> Subscriber:
        """Follow a broadcast, a stream or a state queue.

        `from_` is a cursor, "oldest", "now", an offset, a time, or a duration ago. With `snapshot` the loop ends once it has caught up.
        """
        options = _given(topic=topic, filter=filter, coherent=coherent)
        if isinstance(from_, datetime):
            options["from"] = from_.astimezone().isoformat()
        elif isinstance(from_, timedelta):
            options["from"] = f"{from_ // timedelta(milliseconds=1)}ms"
        elif from_ is not None or snapshot:
            options["from"] = "oldest" if from_ is None else str(from_)
        with self._state.link.lock:
            self._state.check()
            return Subscriber(Listening(self._state.link, {"queue": queue, **options}, snapshot))

    async def request(self, queue: str, body: Body = b"", *, timeout: float | None = 30.0, **fields: Unpack[Fields]) -> Message:
        """Put a message, and return the first reply. At the timeout the error is OutcomeUnknown: it may still be worked on."""
        async with contextlib.aclosing(self._state.replies(queue, encode(body, fields), timeout)) as replies:
            return await anext(replies)

    def replies(self, queue: str, body: Body = b"", *, timeout: float | None = 30.0, **fields: Unpack[Fields]) -> AsyncIterator[Message]:
        """Like `request`, but yield every reply until the timeout, or until a broadcast has had as many as it had subscribers."""
        return self._state.replies(queue, encode(body, fields), timeout)

    def table(self, queue: str, *, topic: str = "", filter: str = "", coherent: bool = False) -> Table:
        """Copy the matching entries of a state queue. The copy is whole once it has been awaited or entered."""
        with self._state.link.lock:
            self._state.check()
            return Table(Copy(self._state.link, {"queue": queue, **_given(topic=topic, filter=filter, coherent=coherent)}))

    def cache(
        self, queue: str, load: Callable[[str], Awaitable[V]], *, max_entries: int = 10_000, max_age: float | None = None
    ) -> Cache[V]:
        """Make a cache whose invalidations pass through a stream or a state queue. Await it or enter it.

        `load` fetches the present value of a key. It must see all that was written before it was called.
        """

        async def loading(key: str) -> V:
            value: Any = load(key)  # In a client for threads it is the value itself.
            return cast(V, await value if inspect.isawaitable(value) else value)

        with self._state.link.lock:
            self._state.check()
            return Cache(Values(self._state, queue, loading, max_entries, max_age))


def _given(**options: object) -> Frame:
    return {name: value for name, value in options.items() if value}


class Pending:
    """A put whose outcome is yet to come. It may be waited for any number of times, or dropped."""

    def __init__(self, state: Put) -> None:
        self._state = state

    async def wait(self, timeout: float | None = None) -> Receipt:
        """Return the receipt. At the timeout or a cancellation the put goes on."""
        return await self._state.wait(timeout)


class Delivery(Held):
    """A message that a consumer holds until it is settled. Only the first verdict counts, and none once it is `lost`."""

    async def ack(self, wait: bool = False) -> None:
        """Say that the message is done. With `wait`, return when that is committed, or raise NotHeld or OutcomeUnknown."""
        if wait:
            await self._consumption.ack_and_wait(self)
        else:
            self._consumption.settle(self, "ack")

    async def release(self, delay: float | None = None, reason: str = "") -> None:
        """Ask for another attempt, after `delay` seconds or the domain's retry delay. After the last it is dead, for this reason."""
        self._consumption.settle(self, "release", reason, delay)

    async def reject(self, reason: str = "") -> None:
        """Make the message a dead letter at once."""
        self._consumption.settle(self, "reject", reason)

    async def give_back(self) -> None:
        """Return the message untried. It comes again at once, and has cost no attempt."""
        self._consumption.settle(self, "return")

    async def extend(self) -> bool:
        """Start the ack timeout again, and report whether the message is still held."""
        return self._consumption.settle(self, "extend")

    async def wait_lost(self, timeout: float | None = None) -> bool:
        """Wait until the message is lost or settled, or until the timeout, and report whether it is lost."""
        await self._consumption.outcomes.until(lambda: not self._consumption.holds(self), timeout)
        return self.lost

    async def reply(self, body: Body = b"", **fields: Unpack[Fields]) -> None:
        """Answer a request, and wait until the reply is stored. Ack afterwards, so that a crash between the two loses nothing."""
        consumption, message = self._consumption, encode(body, fields)
        with consumption.link.lock:
            self._replies += 1
            nth = self._replies
        try:
            await _reply(consumption.link, self, f"{consumption.queue}/{consumption.options.get('app', 'default')}#{nth}", message)
        except BaseException:
            # The caller's next try is this reply again.
            with consumption.link.lock:
                if self._replies == nth:
                    self._replies -= 1
            raise


class Event(Heard):
    """A subscriber's message or, if `gap` is set, a place where messages may be missing."""

    async def reply(self, body: Body = b"", **fields: Unpack[Fields]) -> None:
        """Answer a request, and wait until the reply is stored."""
        await _reply(self._link, self, secrets.token_urlsafe(12), encode(body, fields))


async def _reply(link: Link, request: Message, mark: str, message: Frame) -> None:
    if not request.is_request:
        raise Invalid("the message is not a request, so nobody waits for a reply: check is_request")
    await call(link, {"op": "reply", "to": request._fields["reply_to"], "mark": mark, "message": message})


class ConsumerView:
    """The part of a consumer that never waits."""

    def __init__(self, state: Consumption) -> None:
        self._state = state

    @property
    def live(self) -> bool:
        """Whether the path to the queue's primary is up."""
        return self._state.attached and self._state.path_up


class Consumer(ConsumerView, _Opening):
    """Yields deliveries, to any number of tasks. Unless it has been awaited or entered, it ends when its loop is left."""

    _state: Consumption

    def __aiter__(self) -> AsyncIterator[Delivery]:
        return self._state.each(partial(self._state.take, Delivery))

    async def get(self, timeout: float | None = None) -> Delivery | None:
        """Return the next delivery, or None at the timeout. Raise Closed after the last."""
        return await self._state.signal.until(partial(self._state.take, Delivery), timeout)

    async def set_priority(self, priority: int) -> None:
        """Change the priority, and wait until the primary knows. What is prefetched goes back at no cost."""
        await self._state.change(priority=priority)

    async def set_filter(self, topic: str = "", filter: str = "") -> None:
        """Replace both the topic pattern and the filter, as `set_priority` does. If they are refused the old ones stay."""
        await self._state.change(topic=topic, filter=filter)

    async def set_window(self, window: int | None = None, window_bytes: int | None = None) -> None:
        """Change how much the consumer may hold. A smaller window takes nothing back."""
        await self._state.change(**_given(window=window, window_bytes=window_bytes))

    async def pause(self) -> None:
        """Count as absent, and give back what is prefetched. What the application has taken stays its own to settle."""
        await self._state.change(paused=True)

    async def resume(self) -> None:
        """End a pause."""
        await self._state.change(paused=False)


class SubscriberView:
    """The part of a subscriber that never waits."""

    def __init__(self, state: Listening) -> None:
        self._state = state

    @property
    def live(self) -> bool:
        """Whether the path is up, and the application has finished all that it missed. A coherent subscriber also needs its lease."""
        return self._state.live

    @property
    def cursor(self) -> str:
        """The place after all that the application has been given. It also advances through what the filter leaves out."""
        return self._state.cursor


class Subscriber(SubscriberView, _Opening):
    """Yields events, to one task at a time. Unless it has been awaited or entered, it ends when its loop is left."""

    _state: Listening

    def __aiter__(self) -> AsyncIterator[Event]:
        return self._state.each(partial(self._state.take, Event))

    async def get(self, timeout: float | None = None) -> Event | None:
        """Count the last event as applied, and return the next, or None at the timeout. Raise Closed after the last."""
        return await self._state.signal.until(partial(self._state.take, Event), timeout)


class Table(TableView, _Opening):
    """A copy of a state queue's entries that keeps itself up to date. While it is cut off it keeps what it has."""

    _state: Copy

    def changes(self) -> AsyncIterator[Message]:
        """Yield the newest message of each entry that changes from this call on. One that has gone has `delete`.

        A slow loop delays nobody. It may skip values, but never an entry's last.
        """
        return self._state.changes()


class CacheView(Generic[V]):
    """The part of a cache that never waits."""

    def __init__(self, state: Values[V]) -> None:
        self._state = state

    def __len__(self) -> int:
        return len(self._state.values)

    @property
    def live(self) -> bool:
        """Whether `get` uses the cache. Otherwise each call loads."""
        return self._state.live

    @property
    def error(self) -> Exception | None:
        """The refusal that has ended the cache, such as NotFound for a queue that was removed."""
        return self._state.error


class Cache(CacheView[V], _Opening):
    """Keeps values that are loaded from elsewhere, and never serves one whose invalidation has returned."""

    _state: Values[V]

    async def get(self, key: str) -> V:
        """Return a key's value, and load it if need be. Callers that miss together share one load, whose error is not kept."""
        return await self._state.get(key)

    async def invalidate(self, key: str = "", timeout: float | None = None) -> None:
        """Drop a key, or all without one, and wait until no cache anywhere can serve the old value. It is safe to call again."""
        await self._state.invalidate(key, timeout)
