"""A subscriber: what waits for the application, its place, and its lease."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ._errors import Closed, WrongMode
from ._link import Link, Subscription
from ._message import Frame, Gap, Message

_BROADCAST_BUFFER_BYTES = 32 << 20
_BYTES_PER_MESSAGE = 400  # What Python needs for one, besides its contents.
_LEASE_EVERY_SECONDS = 0.4
_LEASE_REQUESTS_KEPT = 8


class Heard(Message):
    """The part of a subscriber's event that never waits."""

    def __init__(self, fields: Frame, link: Link) -> None:
        super().__init__(fields)
        self.cursor: str = fields.get("cursor", "")
        self.gap: Gap | None = fields.get("gap")
        self._link = link


E = TypeVar("E", bound=Heard)


class _Entry(NamedTuple):
    """A frame that waits for the application. It has messages, or a gap, or neither if it is a `live`."""

    events: deque[Frame]
    frame: Frame
    size: int
    live_since: int | None  # If the frame makes the subscriber live, the count of breaks before it.


class Listening(Subscription):
    """A subscriber's state. The application has finished an event when it asks for the next."""

    def __init__(self, link: Link, options: Frame, snapshot: bool = False) -> None:
        super().__init__(link, {"op": "listen", "paced": True, **options})
        self.mode = ""
        self.cursor = ""
        self.lapses = 0  # Counts the times that it has stopped being live.
        self._snapshot = snapshot
        self._waiting: deque[_Entry] = deque()
        self._buffered = 0
        self._told_live = self._caught_up = False  # The last `live` that has arrived, and the last that has been reached.
        self._breaks = 0  # A `live` counts only if no gap or loss has arrived since it did.
        self._busy = False  # The application is in the middle of an event.
        self._asked: dict[int, tuple[float, float]] = {}
        self._ask_at = 0.0
        self._lease = (0.0, 0.0)  # Its end, by the monotonic clock and by the wall clock.
        self.tick(time.monotonic())

    @property
    def live(self) -> bool:
        with self.link.lock:
            return self._caught_up and (not self.options.get("coherent") or self._has_lease())

    def _has_lease(self) -> bool:
        return time.monotonic() < self._lease[0] and time.time() < self._lease[1]

    def start(self) -> None:
        if self.cursor:
            self.options["from"] = self.cursor
        super().start()

    def handle(self, frame: Frame) -> None:
        match frame["op"]:
            case "ok":
                self._attach(frame)
            case "messages":
                self._add(frame["messages"], frame, False)
            case "gap":
                self._add_gap(frame)
            case "live":
                self._told_live = frame.get("live", False)
                if not self._told_live:
                    self._break()
                self._add([], frame, self._told_live)
            case "lease" if asked := self._asked.get(frame["asked"]):
                self.lapses += not self._has_lease()
                self._lease = (asked[0] + frame["ms"] / 1000, asked[1] + frame["ms"] / 1000)
        self._pass_marks()

    def _attach(self, frame: Frame) -> None:
        again = bool(self.mode)
        self.mode, self.cursor = frame["mode"], self.cursor or frame.get("cursor", "")
        if self.mode == "broadcast" and self._snapshot:
            self.refuse("a snapshot needs a stream or a state queue")
        elif self.mode == "broadcast" and again:
            self._add_gap({"reason": "the connection is back", "live": True})

    def refuse(self, why: str) -> None:
        self.opened = False
        self.link.send({"op": "stop", "id": self.id})
        self.end(WrongMode(f"{why}, and the mode of {self.options['queue']} is {self.mode}"))

    def _add(self, events: list[Frame], frame: Frame, live: bool) -> None:
        size = sum(map(_size, events)) if self.mode == "broadcast" else 0
        if self._buffered > _BROADCAST_BUFFER_BYTES:
            self._waiting.clear()
            self._buffered = 0
            self._add_gap({"reason": "the subscriber was too slow", "live": frame.get("live", True)})
        # Of several `live` in a row only the last matters.
        if frame.get("op") == "live" and self._waiting and self._waiting[-1].frame.get("op") == "live" and not self._snapshot:
            self._waiting.pop()
        self._buffered += size
        self._waiting.append(_Entry(deque(events), {**frame, "messages": None}, size, self._breaks if live else None))

    def _add_gap(self, frame: Frame) -> None:
        self._break()
        gap = Gap(frame.get("reason", ""), frame.get("live", False))
        # State must first get its entries again, and a stream may have to catch up.
        live = gap.live and (self.mode == "broadcast" or (self.mode == "stream" and self._told_live))
        self._add([{"gap": gap, "cursor": frame.get("cursor", "")}], frame, live)

    def _break(self) -> None:
        self._breaks += 1
        self.lapses += 1
        self._caught_up = False
        self._lease = (0.0, 0.0)
        self._asked.clear()

    def interrupt(self) -> None:
        was_attached = self.attached
        super().interrupt()
        if self.mode == "broadcast" and was_attached:
            self._add_gap({"reason": "the connection was lost", "live": False})
            self.signal.notify()

    def forget(self) -> None:
        self._break()
        self._told_live = False
        # The messages of a broadcast do not come again.
        if self.mode != "broadcast" or self.stopping:
            self._waiting.clear()

    async def wait_closed(self, timeout: float) -> None:
        # Writers stop waiting for a coherent subscriber once the server has its `stop`.
        if self.options.get("coherent"):
            await self.signal.until(lambda: self.ended, min(timeout, 1))

    def tick(self, now: float) -> None:
        super().tick(now)
        if self.options.get("coherent") and self._caught_up and now >= self._ask_at:
            self._ask_at = now + _LEASE_EVERY_SECONDS - 0.05
            number = next(self.link.ids)
            self._asked[number] = (time.monotonic(), time.time())
            if len(self._asked) > _LEASE_REQUESTS_KEPT:
                del self._asked[min(self._asked)]
            self.link.send({"op": "lease", "id": self.id, "asked": number})

    def _pass_marks(self) -> None:
        """Take note of the frames at the front that have nothing more for the application.

        That happens only between events, so no lease is asked for while the application has one of an earlier connection.
        """
        while not self._busy and self._waiting and not self._waiting[0].events:
            entry = self._waiting.popleft()
            self._buffered -= entry.size
            self.cursor = entry.frame.get("cursor") or self.cursor
            if "seq" in entry.frame:
                self.link.send({"op": "applied", "id": self.id, "seq": entry.frame["seq"]})
            if entry.live_since == self._breaks and not self._caught_up:
                self._caught_up = True
                self.caught_up()

    def caught_up(self) -> None:
        if self._snapshot:
            self.stop()
        else:
            self._ask_at = 0
            self.tick(time.monotonic())

    def take(self, make: Callable[[Frame, Link], E]) -> E | None:
        self._busy = False
        self._pass_marks()
        if not self._waiting:
            self.check()
            return None
        if isinstance(self.error, Closed):
            self.check()
        self._busy = True
        return self._next(make)

    def _next(self, make: Callable[[Frame, Link], E]) -> E:
        event = make(self._waiting[0].events.popleft(), self.link)
        self.cursor = event.cursor or self.cursor
        return event


def _size(fields: Frame) -> int:
    values = (*fields.values(), *fields.get("props", {}).values())
    return _BYTES_PER_MESSAGE + sum(len(value) if isinstance(value, str | bytes) else 32 for value in values)


class Following(Listening):
    """A subscriber whose events are applied at once, on the connection's thread."""

    def apply(self, event: Heard) -> None:
        raise NotImplementedError

    def handle(self, frame: Frame) -> None:
        super().handle(frame)
        while self._waiting and not self.ended:
            self.apply(self._next(Heard))
            self._pass_marks()
