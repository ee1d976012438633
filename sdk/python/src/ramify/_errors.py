"""The errors, and the codes that they stand for."""

import copy
from collections.abc import Mapping
from typing import Any


class Error(Exception):
    """Any failure of Ramify. Test its class or its `code`. The text is for people."""

    code = ""


class Unreachable(Error):
    """The cluster did not answer in time. A put with this error was not stored."""

    code = "unavailable"


class OutcomeUnknown(Error):
    """A put, an ack or a request may or may not have taken effect."""

    code = "outcome_unknown"


class Closed(Error):
    """The client, or this part of it, has been closed."""

    code = "closed"


class NotHeld(Error):
    """The consumer no longer holds the message, which may be delivered again."""

    code = "not_held"


class Refused(Error):
    """The call certainly had no effect. A subclass says why."""


class Invalid(Refused):
    """A name or an option can never be right."""

    code = "invalid"


class BadFilter(Refused):
    """A filter or a topic pattern does not compile."""

    code = "bad_filter"


class TooLarge(Refused):
    """A message, or a part of one, is beyond its limit."""

    code = "too_large"


class QueueFull(Refused):
    """There is no room for the put. It may succeed later."""

    code = "queue_full"


class Unauthorized(Refused):
    """The token is malformed, expired, revoked or of another cluster."""

    code = "unauthorized"


class Forbidden(Refused):
    """The token's grants do not allow the call."""

    code = "forbidden"


class Limit(Refused):
    """The broker takes no more connections, consumers or the like. It may later."""

    code = "limit"


class NotFound(Refused):
    """A domain, a queue or an app does not exist, or no longer does."""

    code = "not_found"


class Conflict(Refused):
    """The call is at odds with what exists, such as another app filter."""

    code = "conflict"


class Kicked(Refused):
    """An admin has kicked the consumer or the subscriber."""

    code = "kicked"


class WrongMode(Refused):
    """The queue's mode does not have this call, such as a table on a stream."""

    code = "wrong_mode"


class NoSubscribers(Refused):
    """A request to a broadcast reached nobody."""

    code = "no_subscribers"


_BY_CODE: dict[str, type[Error]] = {kind.code: kind for kind in (Unreachable, OutcomeUnknown, NotHeld, *Refused.__subclasses__())}


def error_of(frame: Mapping[str, Any]) -> Error:
    """Return the error that an `error` frame stands for."""
    error = _BY_CODE.get(frame["code"], Refused)(frame.get("message", frame["code"]))
    error.code = frame["code"]
    return error


def caused(error: Error, cause: BaseException | None) -> Error:
    """Return the error with its cause, as `raise error from cause` would leave it."""
    error.__cause__ = cause
    return error


def copy_of(error: Error) -> Error:
    """Return an error to raise in one caller, so that several do not share a traceback."""
    return caused(copy.copy(error), error.__cause__)
