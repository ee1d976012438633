"""Messages and receipts, and their form in a frame."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any, TypedDict

import msgpack

from ._errors import Invalid

Frame = dict[str, Any]
Property = bool | int | float | str | bytes


def pack(value: object) -> bytes:
    try:
        packed: bytes = msgpack.packb(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise Invalid(f"an argument cannot be sent: {error}") from error
    return packed


def unpack(data: str | bytes) -> Frame:
    frame: Frame = msgpack.unpackb(data, unicode_errors="surrogateescape")
    return frame


def text_of(value: str | bytes) -> str:
    """Text that is not UTF-8 comes as bytes. It is decoded as Python decodes file names, so that it can be put again unchanged."""
    return value if isinstance(value, str) else value.decode(errors="surrogateescape")


def _time_of(text: str | None) -> datetime | None:
    if text is None:
        return None
    # Python 3.10 reads neither the Z nor nanoseconds.
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    return datetime.fromisoformat(seconds).replace(microsecond=int(fraction[:6].ljust(6, "0")), tzinfo=timezone.utc)


class Message:
    """A message that was received. To pass it on as it is, give it to `put` as the body. It is then due at once."""

    def __init__(self, fields: Frame) -> None:
        self._fields = fields
        self.body: bytes = fields.get("body") or b""
        self.topic = text_of(fields.get("topic", ""))
        self.key = text_of(fields.get("key", ""))
        self.id = text_of(fields.get("id", ""))
        self.props: dict[str, Property] = {text_of(name): value for name, value in fields.get("props", {}).items()}
        self.urgent: bool = fields.get("urgent", False)
        self.delete: bool = fields.get("delete", False)
        self.offset: int = fields.get("offset", 0)

    @property
    def time(self) -> datetime | None:
        """When the message was stored or broadcast. A gap has no time."""
        return _time_of(self._fields.get("time"))

    @property
    def not_before(self) -> datetime | None:
        """When the message was due, if it was scheduled."""
        return _time_of(self._fields.get("not_before"))

    @property
    def is_request(self) -> bool:
        """Whether somebody waits for a reply."""
        # The reply_to of a reply begins with the number of its request, and that of a request with a queue.
        return "/" in text_of(self._fields.get("reply_to", "")).partition(" ")[0]

    def text(self) -> str:
        """Decode the body as UTF-8."""
        return self.body.decode()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} offset={self.offset} topic={self.topic!r} key={self.key!r} body={self.body[:100]!r}>"


@dataclass(frozen=True)
class Gap:
    """Messages may be missing here. `live` is false while the path to a broadcast's primary is down."""

    reason: str
    live: bool


class Receipt:
    """Says that a message is stored, or that a broadcast was sent. Only a broadcast counts `subscribers`, and it has no `offset`."""

    def __init__(self, fields: Frame) -> None:
        self._fields = fields
        self.offset: int = fields.get("offset", 0)
        self.duplicate: bool = fields.get("duplicate", False)
        self.subscribers: int | None = fields.get("subscribers")

    @property
    def time(self) -> datetime | None:
        """When the message was stored or broadcast."""
        return _time_of(self._fields.get("time"))

    def __repr__(self) -> str:
        return f"<Receipt {self._fields}>"


Body = str | bytes | bytearray | memoryview | Message


class Fields(TypedDict, total=False):
    """The keyword arguments that describe a message."""

    topic: str
    key: str
    id: str
    props: Mapping[str, Property]
    urgent: bool
    delete: bool
    not_before: datetime | None
    delay: float | timedelta | None


def batch_fields(body: Body, compress: bool) -> Frame:
    """Return what a message needs of the frame that puts it. A request that is passed on can still be answered."""
    fields: Frame = {"compress": True} if compress else {}
    if isinstance(body, Message) and body.is_request:
        fields["reply_to"] = body._fields["reply_to"]
    return fields


_TYPES = {"topic": str, "key": str, "id": str, "props": Mapping, "urgent": bool, "delete": bool}
_MAX_DELAY = timedelta(days=366)


def encode(body: Body, fields: Fields) -> Frame:
    """Check a message and return its map. One that the server could not read would fail a whole batch."""
    if isinstance(body, Message):
        message = {name: value for name, value in body._fields.items() if name in (*_TYPES, "body", "trail")}
    elif isinstance(body, str | bytes | bytearray | memoryview):
        message = {"body": body}
    else:
        raise Invalid(f"a body is str or bytes, not {type(body).__name__}: encode it first, as with json.dumps")
    for name, value in fields.items():
        if name in ("not_before", "delay"):
            continue
        if name not in _TYPES:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if not isinstance(value, _TYPES[name]):
            raise Invalid(f"{name} must be {_TYPES[name].__name__}, not {type(value).__name__}")
        message[name] = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    if "props" in fields:
        message["props"] = {name: _checked_property(name, value) for name, value in fields["props"].items()}
    return message | _schedule(fields.get("not_before"), fields.get("delay"))


def _schedule(not_before: object, delay: object) -> Frame:
    if not_before is not None and delay is not None:
        raise Invalid("give not_before or delay, but not both")
    if not_before is not None:
        return {"not_before": _checked_date(not_before)}
    milliseconds = 0 if delay is None else _checked_delay(delay)
    return {"delay": milliseconds} if milliseconds else {}


def _checked_date(date: object) -> str:
    if not isinstance(date, datetime) or date.utcoffset() is None:
        raise Invalid(f"not_before must be a datetime with a time zone, such as datetime.now(timezone.utc), and not {date!r}")
    try:
        return date.astimezone(timezone.utc).isoformat()
    except OverflowError as error:
        raise Invalid(f"not_before cannot be {date}: {error}") from error


def _checked_delay(delay: object) -> int:
    """Return milliseconds, rounded up so that the message is never early."""
    seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= _MAX_DELAY.total_seconds():
        raise Invalid(f"delay must be seconds or a timedelta, from 0 to {_MAX_DELAY.days} days, and not {delay!r}")
    return math.ceil(seconds * 1000)


def _checked_property(name: object, value: object) -> object:
    fits = -(2**63) <= value < 2**63 if isinstance(value, int) else isinstance(value, float | str | bytes)
    if not fits or not isinstance(name, str):
        raise Invalid(f"the property {name!r} needs a str as its name, and a bool, a 64-bit int, a float, a str or bytes as its value")
    return value
