"""Puts: gathered in batches, numbered, and sent again until each has an outcome."""

from __future__ import annotations

import secrets
import time
from collections import deque
from collections.abc import Callable

import msgpack

from ._errors import Error, Invalid, Limit, OutcomeUnknown, TooLarge, Unreachable, copy_of, error_of
from ._link import Call, Channel, Link
from ._message import Frame, Receipt, pack
from ._waiting import Signal

_BUFFER_BYTES = 8 << 20
_BYTES_PER_PUT = 400  # What Python needs for one, besides the message.
_BATCH_BYTES = 128 << 10
_BATCH_MESSAGES = 4096
_BATCHES_IN_FLIGHT = 16
_RESEND_SECONDS = 590.0
_IDLE_SECONDS = 60.0


class Put:
    """One message on its way. `extra` has the fields that its batch must have."""

    def __init__(self, producer: Producer, data: bytes, extra: Frame) -> None:
        self.producer, self.data, self.extra = producer, data, extra
        self.signal = Signal(producer.link)
        self.began = time.monotonic()
        self.sent = False
        self.batch_messages = _BATCH_MESSAGES  # The most in a batch that it begins. See `Producer._over_rate`.
        self.outcome: Receipt | Error | None = None
        self.told = False  # The application has been given the outcome, or has given up.
        self.on_failure: Callable[[Put], object] | None = None
        self.wait_applied = False
        self.applied: Call | None = None  # The wait for coherent subscribers, which the puts of a batch share.

    def finish(self, outcome: Receipt | Error) -> None:
        if self.outcome is None:
            self.producer.buffered -= len(self.data) + _BYTES_PER_PUT
            self.outcome, self.data = outcome, b""
            self.signal.notify()
            if self.on_failure and isinstance(outcome, Error):
                self.on_failure(self)

    def give_up(self) -> None:
        """Withdraw the message, unless it has been sent."""
        with self.producer.link.lock:
            self.told = True
            if not self.sent:
                self.finish(self.producer.link.unreachable(f"the put to {self.producer.queue} was not sent in time, and is not stored"))
                self.producer.signal.notify()

    async def finished(self, timeout: float | None) -> bool:
        return bool(await self.signal.until(lambda: self.outcome, timeout))

    async def wait(self, timeout: float | None, withdraw: bool = False) -> Receipt:
        try:
            await self.finished(timeout)
        finally:
            if withdraw and self.outcome is None:
                self.give_up()
        if self.outcome is None:
            raise OutcomeUnknown(f"the put to {self.producer.queue} was not confirmed in time, and may yet be stored")
        self.told = True
        if isinstance(self.outcome, Error):
            raise copy_of(self.outcome)
        return self.outcome

    async def wait_for_room(self) -> None:
        try:
            await self.producer.signal.until(lambda: self.producer.buffered <= _BUFFER_BYTES or self.outcome)
        except BaseException:
            self.give_up()
            raise


class Producer(Channel):
    """The puts to one queue, in order. It ends when it has long been idle."""

    def __init__(self, link: Link, queue: str, producers: dict[str, Producer]) -> None:
        if not isinstance(queue, str) or not queue.isprintable():
            raise Invalid(f"{queue!r} is not the name of a queue")
        super().__init__(link)
        self.queue, self._producers = queue, producers
        self.buffered = 0
        self._name, self._epoch, self._seq = secrets.token_urlsafe(16), 0, 0
        self._owner = None
        self._waiting: deque[Put] = deque()
        self._batches: deque[_Batch] = deque()
        self._last_put = time.monotonic()
        producers[queue] = self
        self.tick(self._last_put)

    def add(self, data: bytes, extra: Frame) -> Put:
        put = Put(self, data, extra)
        self._last_put = put.began
        self._waiting.append(put)
        self.buffered += len(data) + _BYTES_PER_PUT
        if len(self._batches) < _BATCHES_IN_FLIGHT:
            self.link.flush_soon(self)
        return put

    def unfinished(self) -> list[Put]:
        return [put for batch in self._batches for put in batch.puts] + list(self._waiting)

    def start(self) -> None:
        # The producer is older than its batches, so this runs before they are sent again.
        assert self.link.welcome
        if self._owner != self.link.welcome["owner"]:
            self._owner = self.link.welcome["owner"]
            self._fail_sent(OutcomeUnknown(f"the connection was lost during a put to {self.queue}, and the token has changed since"))
        self.link.flush_soon(self)

    def tick(self, now: float) -> None:
        if self._batches and time.time() - self._batches[0].sent_at > _RESEND_SECONDS:
            self._fail_sent(OutcomeUnknown(f"a put to {self.queue} was not confirmed in 10 minutes"))
        while self._waiting and (self._waiting[0].outcome or now - self._waiting[0].began > _RESEND_SECONDS):
            self._waiting.popleft().finish(self.link.unreachable(f"a put to {self.queue} could not be sent for 10 minutes"))
            self.signal.notify()
        if not self.buffered and now - self._last_put > _IDLE_SECONDS:
            self.end()
        else:
            super().tick(now)

    def flush(self) -> None:
        while self.sent and self.link.welcome and self._waiting and self._has_room():
            if puts := self._next_batch(self.link.welcome["max_frame"] - len(self.queue) - 1024):
                self._seq += 1
                header = {"op": "put", "queue": self.queue, "producer": self._name, "epoch": self._epoch, "seq": self._seq}
                self._batches.append(_Batch(self, header | puts[0].extra, puts))

    def _has_room(self) -> bool:
        """The parts of a refused batch go one at a time, since the server closes a connection that sends many frames in vain."""
        halved = self._batches and self._batches[0].puts[0].batch_messages < _BATCH_MESSAGES
        return len(self._batches) < (1 if halved else _BATCHES_IN_FLIGHT)

    def _next_batch(self, largest: int) -> list[Put]:
        puts: list[Put] = []
        size = 0
        while self._waiting and (not puts or len(puts) < puts[0].batch_messages):
            size += len(self._waiting[0].data)
            if puts and (size > _BATCH_BYTES or self._waiting[0].extra != puts[0].extra or "reply_to" in puts[0].extra):
                break
            put = self._waiting.popleft()
            if len(put.data) > largest:
                put.finish(TooLarge(f"a message for {self.queue} has {len(put.data)} bytes, which is more than the server takes"))
                self.signal.notify()
            if put.outcome is None:
                put.sent = True
                puts.append(put)
        return puts

    def answered(self, batch: _Batch, frame: Frame) -> None:
        self._confirm(batch.puts, [Receipt(fields) for fields in frame.get("receipts") or ()])
        if frame["op"] == "receipts":
            self._batches.remove(batch)
            batch.end()
        elif frame["code"] == OutcomeUnknown.code:
            self._fail_sent(error_of(frame))
        elif "index" in frame:
            batch.puts[frame["index"]].finish(error_of(frame))
            self._put_again()
        elif frame["code"] == "resend":
            self._put_again()
        elif frame["code"] == Unreachable.code:
            self._put_again()
            self.retry_later()
        elif frame["code"] == Limit.code and self.link.is_end_user():
            self._over_rate(len(batch.puts), error_of(frame))
        else:
            self._fail_sent(error_of(frame))
        self.signal.notify()
        if self._waiting:
            self.link.flush_soon(self)

    def _over_rate(self, refused: int, error: Error) -> None:
        """Halve an end user's batch. The server takes one whole or not at all, and does not say how large the user's burst is."""
        if refused > 1:
            for batch in self._batches:
                for put in batch.puts:
                    put.batch_messages = refused // 2
            self._put_again()
        else:
            self._fail_sent(error)
            while self._waiting:
                self._waiting.popleft().finish(error)

    def _confirm(self, puts: list[Put], receipts: list[Receipt]) -> None:
        applied = None
        for put, receipt in zip(puts, receipts, strict=False):
            if put.wait_applied and not applied:
                applied = Call(self.link, {"op": "wait_applied", "queue": self.queue, "offset": max(each.offset for each in receipts)})
            put.applied = applied
            put.finish(receipt)

    def _end_epoch(self) -> list[Put]:
        """Return all the puts that were sent, whose answers are ignored from now on."""
        batches, self._batches = self._batches, deque()
        if batches:
            self._epoch, self._seq = self._epoch + 1, 0
        for batch in batches:
            batch.end()
        self.link.flush_soon(self)
        self.signal.notify()
        return [put for batch in batches for put in batch.puts]

    def _fail_sent(self, error: Error) -> None:
        for put in self._end_epoch():
            put.finish(error)

    def _put_again(self) -> None:
        for put in reversed(self._end_epoch()):
            put.sent = False
            self._waiting.appendleft(put)

    def end(self, error: Error | None = None) -> None:
        if error:
            self._fail_sent(OutcomeUnknown(f"a put to {self.queue} was not confirmed before the client ended: {error}"))
            while self._waiting:
                self._waiting.popleft().finish(error)
        self._producers.pop(self.queue, None)
        super().end(error)


class _Batch(Channel):
    """One `put` frame without an answer."""

    def __init__(self, producer: Producer, header: Frame, puts: list[Put]) -> None:
        super().__init__(producer.link)
        self._producer, self._header, self.puts = producer, header, puts
        self.sent_at = time.time()  # The wall clock goes on while this machine sleeps, and the cluster forgets a producer meanwhile.
        self.tick(time.monotonic())

    def start(self) -> None:
        # The messages are packed already. They replace the last byte, which is an empty list.
        head = pack({**self._header, "id": self.id, "messages": []})[:-1] + msgpack.Packer().pack_array_header(len(self.puts))
        self.link.send(b"".join([head, *(put.data for put in self.puts)]))
        self._header["again"] = True

    def receive(self, frame: Frame) -> None:
        self._producer.answered(self, frame)
