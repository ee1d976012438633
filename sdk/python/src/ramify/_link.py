"""The calls and subscriptions that share a connection, and outlive its loss. Nothing here does I/O.

Methods that are not coroutines expect the client's lock to be held, in this module and in those that build on it.
"""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

from ._errors import Closed, Error, Invalid, Limit, OutcomeUnknown, TooLarge, Unreachable, caused, copy_of, error_of
from ._message import Frame, pack
from ._waiting import Monitor, Signal

T = TypeVar("T")

# How long a call waits for the cluster, unless it takes a timeout, and how long closing does.
CALL_SECONDS = 60.0
CLOSE_SECONDS = 10.0


class Link(Monitor):
    """Routes frames to channels, and gathers the frames that they send."""

    def __init__(self) -> None:
        super().__init__()
        self.signal = Signal(self)
        self.ids = itertools.count(1)
        self.channels: dict[int, Channel] = {}
        self.welcome: Frame | None = None  # None while there is no connection.
        self.error: Error | None = None
        self.outage: Error | None = None  # Why there is no connection.
        self.wake_writer: Callable[[], object] = lambda: None
        self._outbox: list[bytes] = []
        self._unflushed: dict[Channel, None] = {}
        self._writer_woken = False

    def check(self) -> None:
        if self.error:
            raise copy_of(self.error)

    def is_end_user(self) -> bool:
        """The server names the cluster's nodes to all but end users."""
        return self.welcome is not None and not self.welcome.get("servers")

    def unreachable(self, text: str) -> Error:
        """Return an Unreachable whose cause is the present outage, if there is one."""
        outage = self.outage
        return caused(Unreachable(f"{text} ({outage})" if outage else text), outage)

    def send(self, frame: Frame | bytes) -> None:
        """Queue a frame on the present connection, if there is one."""
        if self.welcome:
            self._outbox.append(frame if isinstance(frame, bytes) else pack(frame))
            self._wake()

    def flush_soon(self, channel: Channel) -> None:
        """Have the channel's `flush` called when the socket can take more. Until then its messages or verdicts gather."""
        if self.welcome:
            self._unflushed[channel] = None
            self._wake()

    def _wake(self) -> None:
        if not self._writer_woken:
            self._writer_woken = True
            self.wake_writer()

    def take_frames(self) -> list[bytes]:
        while self._unflushed:
            self._unflushed.popitem()[0].flush()
        frames, self._outbox, self._writer_woken = self._outbox, [], False
        return frames

    def connected(self, welcome: Frame) -> None:
        self.welcome, self.outage = welcome, None
        self.tick()
        self.signal.notify()

    def disconnected(self, outage: Error) -> None:
        self.welcome, self.outage = None, outage
        self.signal.notify()
        self._unflushed.clear()
        self.take_frames()
        for channel in list(self.channels.values()):
            if channel.sent and not channel.ended:
                channel.interrupt()

    def tick(self) -> None:
        now = time.monotonic()
        for channel in list(self.channels.values()):
            if not channel.ended:
                channel.tick(now)

    def end(self, error: Error) -> None:
        self.error = self.error or error
        for channel in list(self.channels.values()):
            channel.end(self.error)
        self.signal.notify()


class Channel:
    """A call or a subscription. It sends its first frame on each connection, until it ends."""

    def __init__(self, link: Link) -> None:
        link.check()
        self.link = link
        self.id = next(link.ids)
        self.signal = Signal(link)
        self.sent = False  # On the present connection.
        self.ended = False
        self.error: Error | None = None
        self.retry_at = 0.0
        link.channels[self.id] = self

    def start(self) -> None:
        """Send the first frame."""

    def receive(self, frame: Frame) -> None:
        """Take a frame that has the channel's ID."""

    def flush(self) -> None:
        """Send what has gathered."""

    def tick(self, now: float) -> None:
        """Do what is due. It is called a few times a second, and when a connection begins."""
        if self.link.welcome and not self.sent and now >= self.retry_at:
            self.sent = True
            self.start()

    def interrupt(self) -> None:
        """Learn that the server has forgotten the channel."""
        self.sent = False

    def retry_later(self) -> None:
        self.retry_at = time.monotonic() + random.uniform(0.1, 0.6)
        self.interrupt()

    def end(self, error: Error | None = None) -> None:
        if not self.ended:
            self.ended, self.error = True, error
            del self.link.channels[self.id]
            self.signal.notify()

    def check(self) -> None:
        if self.error:
            raise copy_of(self.error)


class Call(Channel):
    """A frame with one answer, which is safe to repeat."""

    def __init__(self, link: Link, frame: Frame) -> None:
        pack(frame)  # A bad argument fails here, in the caller's thread.
        super().__init__(link)
        self.frame = frame
        self.tick(time.monotonic())

    def start(self) -> None:
        data = pack({**self.frame, "id": self.id})
        if self.link.welcome and len(data) > self.link.welcome["max_frame"]:
            self.end(TooLarge(f"the {self.frame['op']} has {len(data)} bytes, which is more than the server takes"))
        else:
            self.link.send(data)

    def receive(self, frame: Frame) -> None:
        error = error_of(frame) if frame["op"] == "error" else None
        if isinstance(error, Unreachable | OutcomeUnknown | Limit):
            self.retry_later()
        else:
            self.end(error)


async def call(link: Link, frame: Frame) -> None:
    """Make a call, and wait for its success. One that nobody waits for any longer is not repeated."""
    with link.lock:
        started = Call(link, frame)
    try:
        await started.signal.until(lambda: started.ended, CALL_SECONDS)
    finally:
        with link.lock:
            started.end(OutcomeUnknown(f"the cluster has not confirmed the {frame['op']} in time"))
    started.check()


class Subscription(Channel):
    """What consumers and subscribers have in common. `options` is their first frame."""

    def __init__(self, link: Link, options: Frame) -> None:
        if not isinstance(options.get("queue", ""), str):
            raise Invalid(f"a queue's name is a str, not {options['queue']!r}")
        pack(options)  # A bad argument fails here, in the caller's thread.
        super().__init__(link)
        self.options = options
        self.opened = False  # On any connection so far.
        self.attached = False  # On the present one.
        self.stopping = False
        self._loops, self._left = 0, False
        self.kept = False  # The application has awaited or entered it, and so will close it.

    def start(self) -> None:
        self.link.send({**self.options, "id": self.id})

    def receive(self, frame: Frame) -> None:
        if frame["op"] == "stopped" or (frame["op"] == "error" and self.stopping):
            self.end(error_of(frame) if "code" in frame else None)
        elif frame["op"] == "error" and frame["code"] == Unreachable.code:
            self.retry_later()
        elif frame["op"] == "error":
            self.end(error_of(frame))
        elif not self.stopping:
            if frame["op"] == "ok":
                self.opened = self.attached = True
            self.handle(frame)
            self.signal.notify()

    def handle(self, frame: Frame) -> None:
        """Take a frame that does not end the subscription."""

    def forget(self) -> None:
        """Drop all that belongs to the present connection."""

    def interrupt(self) -> None:
        super().interrupt()
        self.attached = False
        self.forget()
        if self.stopping:
            self.end(self.link.unreachable("the connection was lost"))

    def end(self, error: Error | None = None) -> None:
        self.attached = False
        self.forget()
        super().end(error)

    def stop(self) -> None:
        if self.stopping or self.ended:
            return
        self.flush()
        self.stopping, self.attached = True, False
        self.forget()
        self.signal.notify()
        if self.sent:
            self.link.send({"op": "stop", "id": self.id})
        else:
            self.end()

    def begin_close(self, cause: BaseException | None) -> None:
        """Stop, because the application's block has ended with this exception or with none."""
        self.stop()

    async def wait_closed(self, timeout: float) -> None:
        """Wait for what must not be lost."""

    async def close(self, cause: BaseException | None = None) -> None:
        with self.link.lock:
            self.begin_close(cause)
        try:
            await self.wait_closed(CLOSE_SECONDS)
        except Error:
            if cause is None:
                raise

    def check(self) -> None:
        """Raise the reason why the subscription is over, if it is."""
        if self.stopping:
            raise Closed(f"the subscription to {self.options.get('queue')} is closed")
        super().check()

    def leave(self) -> None:
        """Learn that the application has left the last loop, and will not close the subscription."""
        self.stop()

    async def each(self, take: Callable[[], T | None]) -> AsyncGenerator[T, None]:
        """Yield what `take` gives, until the subscription is closed."""
        with self.link.lock:
            if self._left:
                raise Closed(
                    f"the subscription to {self.options['queue']} ended with its first loop: open it in a `with` block to loop again"
                )
            self._loops += 1
        early = True
        try:
            while item := await self.signal.until(take):
                yield item
        except Closed:
            early = False
        finally:
            with self.link.lock:
                self._loops -= 1
                self._left = early and not self._loops and not self.kept
                if self._left:
                    self.leave()

    def is_open(self) -> bool:
        return self.opened

    async def open(self) -> None:
        """Wait until the subscription is open. After a failure or a cancellation nothing is left of it."""
        self.kept = True
        try:
            if not await self.signal.until(lambda: self.ended or self.stopping or self.is_open(), CALL_SECONDS):
                raise self.link.unreachable(f"{self.options['queue']} was not opened in {CALL_SECONDS:g} s: check `ramify status`")
            if not self.is_open():
                self.check()
        except BaseException:
            with self.link.lock:
                self.stop()
            raise
