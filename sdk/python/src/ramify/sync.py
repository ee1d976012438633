"""The same API for threads. A call blocks where its namesake in `ramify` is awaited, and any thread may make it."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from . import _api
from ._consumer import Held
from ._message import Body, Fields, Message
from ._subscriber import Heard
from ._table import TableView

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Cache", "Client", "Consumer", "Delivery", "Event", "Pending", "Subscriber", "Table", "connect"]

P = ParamSpec("P")
T = TypeVar("T")


def _run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine of a client for threads, which blocks and never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as returned:
        return cast(T, returned.value)
    coroutine.close()
    raise TypeError("ramify.sync cannot await: give it a function that is not async")


def _each(items: AsyncIterator[T]) -> Iterator[T]:
    generator = cast(Any, items)
    try:
        while True:
            yield _run(generator.asend(None))
    except StopAsyncIteration:
        return
    finally:
        _run(generator.aclose())


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(method(self, *args, **kwargs))

    return blocking


def _opening(function: Callable[P, Any], kind: Callable[[Any], T]) -> Callable[P, T]:
    @functools.wraps(function)
    def opening(*args: P.args, **kwargs: P.kwargs) -> T:
        state = function(*args, **kwargs)._state
        state.link.blocking = True
        _run(state.open())
        # Only a `with` block keeps a consumer or a subscriber beyond its loop.
        state.kept = False
        return kind(state)

    return opening


def _opening_method(method: Callable[Concatenate[Any, P], Any], kind: Callable[[Any], T]) -> Callable[Concatenate[Any, P], T]:
    return _opening(method, kind)


class _Closing:
    _state: Any

    def __enter__(self) -> Self:
        self._state.kept = True
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _run(self._state.close(error))

    close = _blocking(_api.Client.close)


class Pending:
    """A put whose outcome is yet to come."""

    def __init__(self, state: object) -> None:
        self._state = state

    wait = _blocking(_api.Pending.wait)


class Delivery(Held):
    """A message that a consumer holds until it is settled."""

    ack = _blocking(_api.Delivery.ack)
    release = _blocking(_api.Delivery.release)
    reject = _blocking(_api.Delivery.reject)
    give_back = _blocking(_api.Delivery.give_back)
    extend = _blocking(_api.Delivery.extend)
    wait_lost = _blocking(_api.Delivery.wait_lost)
    reply = _blocking(_api.Delivery.reply)


class Event(Heard):
    """A subscriber's message, or a gap."""

    reply = _blocking(_api.Event.reply)


class Consumer(_api.ConsumerView, _Closing):
    """Yields deliveries, to any number of threads. Outside a `with` block, it ends when its loop is left."""

    def __iter__(self) -> Iterator[Delivery]:
        return _each(self._state.each(functools.partial(self._state.take, Delivery)))

    def get(self, timeout: float | None = None) -> Delivery | None:
        """Return the next delivery, or None at the timeout. Raise Closed after the last."""
        return _run(self._state.signal.until(functools.partial(self._state.take, Delivery), timeout))

    set_priority = _blocking(_api.Consumer.set_priority)
    set_filter = _blocking(_api.Consumer.set_filter)
    set_window = _blocking(_api.Consumer.set_window)
    pause = _blocking(_api.Consumer.pause)
    resume = _blocking(_api.Consumer.resume)


class Subscriber(_api.SubscriberView, _Closing):
    """Yields events, to one thread at a time. Outside a `with` block, it ends when its loop is left."""

    def __iter__(self) -> Iterator[Event]:
        return _each(self._state.each(functools.partial(self._state.take, Event)))

    def get(self, timeout: float | None = None) -> Event | None:
        """Count the last event as applied, and return the next, or None at the timeout. Raise Closed after the last."""
        return _run(self._state.signal.until(functools.partial(self._state.take, Event), timeout))


class Table(TableView, _Closing):
    """A copy of a state queue's entries that keeps itself up to date."""

    def changes(self) -> Iterator[Message]:
        """Yield the newest message of each entry that changes from this call on. One that has gone has `delete`."""
        return _each(self._state.changes())


class Cache(_api.CacheView[T], _Closing):
    """Keeps values that are loaded from elsewhere, and never serves one whose invalidation has returned."""

    def get(self, key: str) -> T:
        """Return a key's value, and load it if need be. Threads that miss together share one load."""
        return _run(self._state.get(key))

    invalidate = _blocking(_api.Cache.invalidate)


class Client(_api.ClientView, _Closing):
    """One connection to a cluster, which is restored after any failure until it is closed."""

    wait_outage = _blocking(_api.Client.wait_outage)
    wait_connected = _blocking(_api.Client.wait_connected)
    put = _blocking(_api.Client.put)
    flush = _blocking(_api.Client.flush)
    request = _blocking(_api.Client.request)
    consume = _opening_method(_api.Client.consume, Consumer)
    listen = _opening_method(_api.Client.listen, Subscriber)
    table = _opening_method(_api.Client.table, Table)

    def put_async(self, queue: str, body: Body = b"", *, compress: bool = False, **fields: Unpack[Fields]) -> Pending:
        """Begin a put, and wait only for room in the queue's buffer. The result, `flush` or `close` tells the outcome."""
        return Pending(_run(_api.Client(self._state).put_async(queue, body, compress=compress, **fields))._state)

    def replies(self, queue: str, body: Body = b"", *, timeout: float | None = 30.0, **fields: Unpack[Fields]) -> Iterator[Message]:
        """Like `request`, but yield every reply until the timeout, or until a broadcast has had as many as it had subscribers."""
        return _each(_api.Client(self._state).replies(queue, body, timeout=timeout, **fields))

    def cache(self, queue: str, load: Callable[[str], T], *, max_entries: int = 10_000, max_age: float | None = None) -> Cache[T]:
        """Make a cache whose invalidations pass through a stream or a state queue. `load` runs in the thread that calls `get`."""
        return _opening(_api.Client(self._state).cache, Cache)(queue, cast(Any, load), max_entries=max_entries, max_age=max_age)


connect = _opening(_api.connect, Client)
