"""The lines of JSON that both actors for Python read and write. commands_test.go describes them."""

import base64
import json
import logging
import sys
import threading
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import ramify

Line = dict[str, Any]

_PARSERS: dict[str, Callable[[str], ramify.Property]] = {
    "bool": lambda text: text == "true",
    "int": int,
    "float": float,
    "text": str,
    "bytes": bytes.fromhex,
}
# Its zone is not UTC, so that the library has to convert the dates that are counted from it.
_EPOCH = datetime.fromtimestamp(0, timezone(timedelta(hours=-7)))
_MILLISECOND = timedelta(milliseconds=1)
_printing = threading.Lock()

# The library warns of each lost connection, and a test fails for anything on standard error.
logging.getLogger("ramify").setLevel(logging.ERROR)


def answer(command: Line, said: Line | None) -> None:
    with _printing:
        sys.stdout.write(json.dumps({"id": command["id"], **(said or {})}) + "\n")
        sys.stdout.flush()


def failure(error: ramify.Error) -> Line:
    return {"code": error.code, "error": str(error)}


def outcome(receipt: ramify.Receipt) -> Line:
    return {"offset": receipt.offset, "duplicate": receipt.duplicate, "subscribers": receipt.subscribers}


def pick(line: Line, *names: str) -> Line:
    """Return those of the named fields that are set, as keyword arguments."""
    return {name: line[name] for name in names if line[name]}


def consumer_options(command: Line) -> Line:
    return pick(command, "app", "topic", "filter", "priority", "window", "dead")


def arguments(message: Line) -> Line:
    """Return the keyword arguments that put a message."""
    props = {}
    for name, typed in (message["props"] or {}).items():
        kind, _, text = typed.partition(":")
        props[name] = _PARSERS[kind](text)
    fields = pick(message, "topic", "key", "id", "urgent", "delete")
    if message["not_before"]:
        fields["not_before"] = _EPOCH + message["not_before"] * _MILLISECOND
    if message["delay"]:
        fields["delay"] = message["delay"] / 1000
    return {"body": base64.b64decode(message["body"] or ""), "props": props, **fields}


def _typed(value: ramify.Property) -> str:
    match value:
        case bool():
            return f"bool:{str(value).lower()}"
        case bytes():
            return f"bytes:{value.hex()}"
        case str():
            return f"text:{value}"
    return f"{type(value).__name__}:{value}"


def describe(m: ramify.Message) -> Line:
    line: Line = {"body": base64.b64encode(m.body).decode(), "props": {name: _typed(value) for name, value in m.props.items()}}
    line |= {"topic": m.topic, "key": m.key, "id": m.id, "urgent": m.urgent, "delete": m.delete, "offset": m.offset}
    if m.not_before:
        line["not_before"] = (m.not_before - _EPOCH) // _MILLISECOND
    if isinstance(m, ramify.Delivery | ramify.sync.Delivery):
        line |= {"attempt": m.attempt, "epoch": str(m.epoch), "reason": m.reason}
    if isinstance(m, ramify.Event | ramify.sync.Event):
        line |= {"cursor": m.cursor, "gap": m.gap is not None}
    return line


def seconds_to_block(m: ramify.Message) -> float:
    return int(m.props.get("block", 0)) / 1000


class Files:
    """The database behind a cache."""

    loads = 0

    def load(self, path: str) -> str:
        self.loads += 1
        return Path(path).read_text()
