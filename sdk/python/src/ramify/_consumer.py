"""A consumer: what it has prefetched, what the application has taken, and the verdicts on those."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from ._errors import Closed, Error, NotFound, NotHeld, OutcomeUnknown, Unreachable
from ._link import CALL_SECONDS, Call, Channel, Link, Subscription
from ._message import Frame, Message, text_of
from ._waiting import Signal

# How long the application has to settle what it took, once it has left the loop that owned the consumer.
_LEFT_SECONDS = 10.0
_MAX_REASON_BYTES = 1024
_MAX_DELAY_SECONDS = 24 * 3600


class Held(Message):
    """The part of a delivery that never waits."""

    def __init__(self, fields: Frame, consumption: Consumption) -> None:
        super().__init__(fields)
        self.attempt: int = fields.get("attempt", 0)
        self.epoch: int = fields.get("epoch", 0)
        self.reason = text_of(fields.get("reason", ""))
        self.lost = False
        self._consumption = consumption
        self._tag: int = fields["tag"]
        self._replies = 0


D = TypeVar("D", bound=Held)


class Consumption(Subscription):
    """A consumer's state. A delivery is in `_taken` from when the application gets it until it is settled or lost."""

    def __init__(self, link: Link, options: Frame, limit: int | None) -> None:
        super().__init__(link, {"op": "consume", "prefetch": True, **options})
        self.queue = ""
        self.path_up = False
        self.outcomes = Signal(link)
        self._remaining = limit or math.inf
        self._waiting: deque[Frame] = deque()
        self._taken: dict[int, Held] = {}
        self._verdicts: list[Frame] = []
        self._changes: list[_Change] = []
        self._commit: _Commit | None = None
        self._timed = self._owes_settle = self._has_settled = False
        self._close_at: float | None = None  # Set once the application will take no more.
        self.tick(time.monotonic())

    def start(self) -> None:
        self._has_settled = False
        super().start()

    def handle(self, frame: Frame) -> None:
        if frame["op"] == "ok":
            self.queue, self.options["since"], self.path_up = frame["queue"], frame.get("since"), True
            for change in list(self._changes):
                change.tick(math.inf)
        elif frame["op"] == "deliveries":
            self._timed = frame.get("timed", False)
            self._waiting.extend(frame["messages"])
        elif frame["op"] == "live":
            self.path_up = frame.get("live", False)
        elif frame["op"] == "lost":
            tags = set(frame["tags"])
            self._waiting = deque(fields for fields in self._waiting if fields["tag"] not in tags)
            self._lose(tags)
            self._owes_settle = True

    def _lose(self, tags: set[int]) -> None:
        for tag in tags & self._taken.keys():
            self._taken.pop(tag).lost = True
        self.outcomes.notify()

    def forget(self) -> None:
        self._waiting.clear()
        self._verdicts.clear()
        if self._commit:
            self._commit.end()
            self._commit = None
        self._lose(set(self._taken))

    def end(self, error: Error | None = None) -> None:
        super().end(error)
        for change in list(self._changes):
            change.end(error or Closed("the consumer is closed"))

    def take(self, make: Callable[[Frame, Consumption], D]) -> D | None:
        self.check()
        if self._close_at:
            raise Closed(f"the consumer of {self.queue} has reached its limit, or its loop was left")
        if self._owes_settle and self.attached:
            self._owes_settle = False
            self.link.send({"op": "settle", "consumer": self.id})
        if not self._waiting or (self._changes and any(change.withholds for change in self._changes)):
            return None
        delivery = make(self._waiting.popleft(), self)
        self._taken[delivery._tag] = delivery
        if self._timed:
            self._note("extend", delivery._tag, {})
        self._remaining -= 1
        if not self._remaining:
            self._wind_down(math.inf)
        return delivery

    def holds(self, delivery: Held) -> bool:
        return self._taken.get(delivery._tag) is delivery

    def settle(self, delivery: Held, verdict: str, reason: str = "", delay: float | None = None) -> bool:
        """Queue a verdict, if the delivery is still held."""
        details: Frame = {} if delay is None else {"delay": round(min(max(delay, 0), _MAX_DELAY_SECONDS) * 1000)}
        if reason:
            details["reason"] = str(reason).encode(errors="replace")[:_MAX_REASON_BYTES].decode(errors="ignore")
        with self.link.lock:
            if not self.holds(delivery):
                return False
            self._note(verdict, delivery._tag, details)
            if verdict != "extend":
                self._settled(delivery)
            return True

    def _settled(self, delivery: Held) -> None:
        del self._taken[delivery._tag]
        self._has_settled = True
        self.outcomes.notify()

    def _note(self, verdict: str, tag: int, details: Frame) -> None:
        """Add a verdict to the last frame, which it can share with all that have the same reason and delay."""
        if not self._verdicts or self._verdicts[-1]["details"] != details:
            self._verdicts.append({"details": details, "lists": {}})
        self._verdicts[-1]["lists"].setdefault(verdict, []).append(tag)
        self.link.flush_soon(self)

    def flush(self) -> None:
        for each in self._verdicts:
            self.link.send({"op": "settle", "consumer": self.id, **each["details"], **each["lists"]})
        self._verdicts.clear()
        if self._commit:
            self.link.send({"op": "settle", "id": self._commit.id, "consumer": self.id, "ack": self._commit.tags})
            self._commit = None

    async def ack_and_wait(self, delivery: Held) -> None:
        with self.link.lock:
            if not self.holds(delivery):
                raise NotHeld(f"the message at offset {delivery.offset} of {self.queue} was taken back, or is settled already")
            self._settled(delivery)
            commit = self._commit = self._commit or _Commit(self.link)
            commit.tags.append(delivery._tag)
            self.link.flush_soon(self)
        await commit.signal.until(lambda: commit.ended, CALL_SECONDS)
        if commit.not_held is None:
            raise OutcomeUnknown(f"the ack of offset {delivery.offset} of {self.queue} was not confirmed, so it may come again")
        if delivery._tag in commit.not_held:
            delivery.lost = True
            raise NotHeld(f"the message at offset {delivery.offset} of {self.queue} was taken back")

    def _begin_change(self, options: Frame) -> _Change:
        self.flush()
        self._changes.append(_Change(self, options))
        return self._changes[-1]

    async def change(self, **options: object) -> None:
        with self.link.lock:
            self.check()
            change = self._begin_change(options)
        if not await change.signal.until(lambda: change.ended, CALL_SECONDS):
            raise self.link.unreachable(f"the primary of {self.queue} has not confirmed the change in time. It still goes on")
        change.check()

    def changed(self, change: _Change) -> None:
        self._changes.remove(change)
        if not change.error:
            self.options.update(change.options)
            while change.withholds and self._waiting:
                self._note("return", self._waiting.popleft()["tag"], {})
        self.signal.notify()

    def leave(self) -> None:
        self._wind_down(time.monotonic() + _LEFT_SECONDS)

    def _wind_down(self, close_at: float) -> None:
        """Give back what is prefetched, and stop when the rest is settled."""
        if not self._taken:
            self.stop()
        elif not self._close_at:
            self._begin_change({"paused": True})
        self._close_at = close_at
        self.signal.notify()

    def tick(self, now: float) -> None:
        if self._close_at and not self.stopping and (not self._taken or now > self._close_at):
            self.release_all("the consumer's loop was left, and the message was not settled")
            self.stop()
        else:
            super().tick(now)

    def release_all(self, reason: str) -> None:
        for delivery in list(self._taken.values()):
            self.settle(delivery, "release", reason)

    def begin_close(self, cause: BaseException | None) -> None:
        # A cancellation or Ctrl-C is not the message's fault.
        if isinstance(cause, Exception):
            self.release_all(f"{type(cause).__name__}: {cause}")
        self.stop()

    async def wait_closed(self, timeout: float) -> None:
        await self.signal.until(lambda: self.ended, timeout)
        if self.stopping and self._has_settled and (not self.ended or isinstance(self.error, Unreachable | OutcomeUnknown)):
            raise OutcomeUnknown(f"the last verdicts on {self.queue} were not confirmed, so some messages may come again")


class _Change(Call):
    """New options for a consumer. They are sent only while it is attached, and count when the primary knows."""

    def __init__(self, consumption: Consumption, options: Frame) -> None:
        self._consumption, self.options = consumption, options
        # What comes before the answer to a resume is kept: if it were given back, later messages would overtake it.
        self.withholds = not options.keys() <= {"window", "window_bytes"} and options != {"paused": False}
        super().__init__(consumption.link, {"op": "change", "consumer": consumption.id, **options})

    def tick(self, now: float) -> None:
        if self._consumption.attached:
            super().tick(now)

    def receive(self, frame: Frame) -> None:
        # The consumer has just ended at the server. Its own error says whether that is final.
        if frame.get("code") == NotFound.code:
            self.retry_later()
        else:
            super().receive(frame)

    def end(self, error: Error | None = None) -> None:
        if not self.ended:
            super().end(error)
            self._consumption.changed(self)


class _Commit(Channel):
    """Acks that are waited for together. They are never repeated, since a tag means nothing on another connection."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.sent = True
        self.tags: list[int] = []
        self.not_held: set[int] | None = None  # None unless they are committed.

    def receive(self, frame: Frame) -> None:
        self.not_held = set(frame.get("not_held") or ()) if frame["op"] == "ok" else None
        self.end()

    def interrupt(self) -> None:
        self.end()
