"""Requests, and the reply queue in which their answers arrive."""

from __future__ import annotations

import secrets
import time
from collections import deque

from ._errors import Error, OutcomeUnknown
from ._link import Link, Subscription
from ._message import Frame, Message, text_of
from ._waiting import Signal

_MAX_REPLIES = 1_000_000
_MAX_WAITING_BYTES = 64 << 20


class Request:
    """The replies to one request that the application has yet to take."""

    def __init__(self, inbox: Inbox) -> None:
        self.inbox = inbox
        self.number = str(next(inbox.link.ids))
        self.signal = Signal(inbox.link)
        self.taken = 0
        self._waiting: deque[Message] = deque()
        self._waiting_bytes = 0
        self._marks: set[str] = set()
        self._overflowed = False

    def add(self, mark: str, reply: Message) -> None:
        self._overflowed |= len(self._marks) >= _MAX_REPLIES or self._waiting_bytes > _MAX_WAITING_BYTES
        if not self._overflowed and mark not in self._marks:
            self._marks.add(mark or secrets.token_hex(8))
            self._waiting.append(reply)
            self._waiting_bytes += len(reply.body)
        self.signal.notify()

    def take(self) -> Message | None:
        if self._waiting:
            self.taken += 1
            self._waiting_bytes -= len(self._waiting[0].body)
            return self._waiting.popleft()
        if self._overflowed:
            raise OutcomeUnknown("a request has had more than a million replies, or more than 64 MiB of them were waiting")
        if self.inbox.ended:
            raise OutcomeUnknown(f"no more replies can come: {self.inbox.error or 'the client is closed'}") from self.inbox.error
        return None


class Inbox(Subscription):
    """The consumer of a client's reply queue."""

    def __init__(self, link: Link) -> None:
        super().__init__(link, {"op": "consume", "secret": secrets.token_urlsafe(24)})
        self.queue = ""
        self.requests: dict[str, Request] = {}
        self.tick(time.monotonic())

    def handle(self, frame: Frame) -> None:
        if frame["op"] == "ok":
            self.queue = frame["queue"]
        elif frame["op"] == "deliveries":
            for fields in frame["messages"]:
                number, _, mark = text_of(fields.pop("reply_to", "")).partition(" ")
                if number in self.requests:
                    self.requests[number].add(mark, Message(fields))
            self.link.send({"op": "settle", "consumer": self.id, "ack": [fields["tag"] for fields in frame["messages"]]})

    def end(self, error: Error | None = None) -> None:
        super().end(error)
        for request in self.requests.values():
            request.signal.notify()
