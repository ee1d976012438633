"""A cache that never serves a value whose invalidation has returned."""

from __future__ import annotations

import math
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from ._client import Core
from ._errors import Error, Invalid
from ._link import Link
from ._message import Fields, encode
from ._subscriber import Following, Heard
from ._waiting import Signal

V = TypeVar("V")

# This topic keeps an invalidation in a state queue apart from the entries that users have put.
_INVALIDATION_TOPIC = "ramify.invalidate"
# A load that a caller gives up on at this age may be hung, so the next caller starts another.
_OVERDUE_SECONDS = 1.0
_MAX_KEY_BYTES = 1024


class _Load(Generic[V]):
    """One call of the function that loads. It ends with a value, an error, or neither if its caller was cancelled."""

    def __init__(self, link: Link, lapses: int) -> None:
        self.signal = Signal(link)
        self.lapses = lapses
        self.began = time.monotonic()
        self.ended = False
        self.value: tuple[V] | None = None
        self.error: Exception | None = None


class Values(Following, Generic[V]):
    """A cache's state. A load is joined, and its value kept, only while it is in `_loads` and the lease has not lapsed."""

    def __init__(self, core: Core, queue: str, load: Callable[[str], Awaitable[V]], max_entries: int, max_age: float | None) -> None:
        if max_entries < 1 or (max_age is not None and max_age <= 0):
            raise Invalid("a cache's max_entries and max_age must be above 0")
        self._load, self._max_entries, self._max_age = load, max_entries, max_age or math.inf
        self.values: OrderedDict[str, tuple[V, float]] = OrderedDict()
        self._loads: dict[str, _Load[V]] = {}
        self._core = core
        super().__init__(core.link, {"queue": queue, "from": "now", "coherent": True, "whole": True})

    def is_open(self) -> bool:
        return self.live

    async def invalidate(self, key: str, timeout: float | None) -> None:
        with self.link.lock:
            self.drop(key)
        if not self.opened:
            await self.open()
        self.check()
        fields: Fields = {"key": key, "topic": _INVALIDATION_TOPIC, "delete": True} if self.mode == "state" else {"key": key}
        await self._core.put(self.options["queue"], encode(b"", fields), {}, True, timeout)

    def apply(self, event: Heard) -> None:
        self.drop(event.key)

    def drop(self, key: str) -> None:
        """Forget a key, or all if it is empty, as that of a gap is."""
        if key:
            self.values.pop(key, None)
            self._loads.pop(key, None)
        else:
            self.values.clear()
            self._loads.clear()

    def end(self, error: Error | None = None) -> None:
        super().end(error)
        self.drop("")

    async def get(self, key: str) -> V:
        if not isinstance(key, str):
            raise Invalid(f"a cache's key is a str, not {type(key).__name__}: no invalidation could name {key!r}")
        # No invalidation could name a longer key, so its value is never kept.
        while len(key.encode(errors="replace")) <= _MAX_KEY_BYTES:
            with self.link.lock:
                if not self.live:
                    break
                if key in self.values and time.monotonic() < self.values[key][1]:
                    self.values.move_to_end(key)
                    return self.values[key][0]
                load = self._loads.get(key)
                leads = load is None or load.lapses != self.lapses
                if load is None or leads:
                    load = self._loads[key] = _Load(self.link, self.lapses)
            await (self._lead(key, load) if leads else self._join(key, load))
            if load.error:
                raise load.error
            if load.value:
                return load.value[0]
        return await self._load(key)

    async def _lead(self, key: str, load: _Load[V]) -> None:
        try:
            load.value = (await self._load(key),)
        except Exception as error:
            load.error = error
        finally:
            with self.link.lock:
                load.ended = True
                load.signal.notify()
                if self._detach(key, load) and load.value and self.live and load.lapses == self.lapses:
                    self.values[key] = (load.value[0], time.monotonic() + self._max_age)
                    self.values.move_to_end(key)
                    if len(self.values) > self._max_entries:
                        self.values.popitem(last=False)

    async def _join(self, key: str, load: _Load[V]) -> None:
        try:
            await load.signal.until(lambda: load.ended)
        finally:
            if not load.ended and time.monotonic() - load.began > _OVERDUE_SECONDS:
                with self.link.lock:
                    self._detach(key, load)

    def _detach(self, key: str, load: _Load[V]) -> bool:
        attached = self._loads.get(key) is load
        if attached:
            del self._loads[key]
        return attached
