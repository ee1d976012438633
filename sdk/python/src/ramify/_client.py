"""A client's state, and those of its calls that take several steps. Both APIs are thin layers over this."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import AsyncGenerator

from ._connection import Connection
from ._errors import Closed, Conflict, Error, NoSubscribers, OutcomeUnknown
from ._link import CALL_SECONDS, CLOSE_SECONDS, Subscription
from ._message import Frame, Message, Receipt, pack
from ._producer import Producer, Put
from ._request import Inbox, Request

_FAILURES_KEPT = 1000


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else deadline - time.monotonic()


def _deadline(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout


class Core:
    """The producers and the reply queue of one connection."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.link = connection, connection.link
        self._producers: dict[str, Producer] = {}
        self._failures: deque[Put] = deque()
        self._inbox: Inbox | None = None
        self._closing = False

    async def open(self) -> None:
        await self.connection.open()

    def check(self) -> None:
        self.link.check()
        if self._closing:
            raise Closed("the client is closed")
        if not self.connection.started:
            raise Closed("the client is not connected: await ramify.connect(...), or enter it with `async with`")

    async def wait_connected(self, timeout: float | None) -> bool:
        connected = await self.link.signal.until(lambda: self.link.welcome or self.link.error, timeout)
        self.link.check()
        return bool(connected)

    async def wait_outage(self, timeout: float | None) -> Error | None:
        outage = await self.link.signal.until(lambda: self.link.outage or self.link.error, timeout)
        self.link.check()
        return outage

    def start_put(self, queue: str, message: Frame, extra: Frame) -> Put:
        data = pack(message)
        with self.link.lock:
            self.check()
            producer = self._producers.get(queue) or Producer(self.link, queue, self._producers)
            return producer.add(data, extra)

    async def put(self, queue: str, message: Frame, extra: Frame, wait_applied: bool, timeout: float | None) -> Receipt:
        deadline = _deadline(timeout)
        with self.link.lock:
            put = self.start_put(queue, message, extra)
            put.wait_applied = wait_applied
        receipt = await put.wait(timeout, withdraw=True)
        if wait_applied and (call := put.applied):
            ended = await call.signal.until(lambda: call.ended, CALL_SECONDS if deadline is None else _left(deadline))
            if call.error or not ended:
                why = call.error or "the wait took too long"
                raise OutcomeUnknown(f"the message is in {queue}, but may not have been applied: {why}") from call.error
        return receipt

    async def put_async(self, queue: str, message: Frame, extra: Frame) -> Put:
        with self.link.lock:
            put = self.start_put(queue, message, extra)
            put.on_failure = self._remember_failure
        await put.wait_for_room()
        return put

    def _remember_failure(self, put: Put) -> None:
        while self._failures and self._failures[0].told:
            self._failures.popleft()
        if len(self._failures) < _FAILURES_KEPT:
            self._failures.append(put)

    async def flush(self, timeout: float | None) -> None:
        deadline = _deadline(timeout)
        with self.link.lock:
            puts = [put for producer in self._producers.values() for put in producer.unfinished()]
        for put in reversed(puts):
            if not put.outcome and not await put.finished(_left(deadline)):
                raise OutcomeUnknown(f"some puts to {put.producer.queue} were not confirmed in time, and may yet be stored")
        with self.link.lock:
            untold = [put for put in self._failures if not put.told]
            self._failures.clear()
        if untold:
            await untold[0].wait(0)

    async def replies(self, queue: str, message: Frame, timeout: float | None) -> AsyncGenerator[Message, None]:
        deadline = _deadline(timeout)
        with self.link.lock:
            self.check()
            if self._inbox is None or self._inbox.ended:
                self._inbox = Inbox(self.link)
            inbox, request = self._inbox, Request(self._inbox)
            inbox.requests[request.number] = request
        try:
            if not await inbox.signal.until(lambda: inbox.opened or inbox.ended, timeout):
                raise self.link.unreachable(f"the request to {queue} was not sent, as the cluster did not answer in time")
            inbox.check()
            receipt = await self.put(queue, message, {"reply_to": f"{inbox.queue} {request.number}"}, False, _left(deadline))
            if receipt.duplicate:
                raise Conflict(f"{queue} has already had a message with this ID, so the request was not stored")
            if receipt.subscribers == 0:
                raise NoSubscribers(f"the request to {queue} reached no subscriber")
            while request.taken != receipt.subscribers and (reply := await request.signal.until(request.take, _left(deadline))):
                yield reply
            if not request.taken:
                raise OutcomeUnknown(f"the request to {queue} had no reply in {timeout} s, and may still be worked on")
        finally:
            with self.link.lock:
                del inbox.requests[request.number]

    async def close(self, cause: BaseException | None) -> None:
        """Wait for puts and verdicts, and end. A failure of that does not hide the exception that ended the caller's block."""
        deadline = time.monotonic() + CLOSE_SECONDS
        with self.link.lock:
            self._closing = True
            subscriptions = [channel for channel in self.link.channels.values() if isinstance(channel, Subscription)]
            for subscription in subscriptions:
                subscription.begin_close(cause)
        try:
            try:
                await self.flush(CLOSE_SECONDS)
            finally:
                for subscription in subscriptions:
                    await subscription.wait_closed(deadline - time.monotonic())
        except Exception:
            if cause is None:
                raise
        finally:
            self.connection.stop()
            await self.connection.join()
