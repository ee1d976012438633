"""The client of the Ramify message broker. This package is for asyncio, and `ramify.sync` is the same for threads."""

from . import sync
from ._api import Cache, Client, Consumer, Delivery, Event, Pending, Subscriber, Table, connect
from ._errors import (
    BadFilter,
    Closed,
    Conflict,
    Error,
    Forbidden,
    Invalid,
    Kicked,
    Limit,
    NoSubscribers,
    NotFound,
    NotHeld,
    OutcomeUnknown,
    QueueFull,
    Refused,
    TooLarge,
    Unauthorized,
    Unreachable,
    WrongMode,
)
from ._message import Gap, Message, Property, Receipt

__all__ = [
    "BadFilter", "Cache", "Client", "Closed", "Conflict", "Consumer", "Delivery", "Error", "Event", "Forbidden", "Gap", "Invalid",
    "Kicked", "Limit", "Message", "NoSubscribers", "NotFound", "NotHeld", "OutcomeUnknown", "Pending", "Property", "QueueFull",
    "Receipt", "Refused", "Subscriber", "Table", "TooLarge", "Unauthorized", "Unreachable", "WrongMode", "connect", "sync",
]  # fmt: skip
