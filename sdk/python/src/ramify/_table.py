"""A copy of a state queue's entries."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import AsyncIterator

from ._errors import Invalid
from ._link import Link
from ._message import Frame, Message
from ._subscriber import Following, Heard

_MAX_WAITING_CHANGES = 100_000

Name = tuple[str, str]


class Watcher:
    """The entries that have changed since a loop last got them, oldest first, each with whether it was new."""

    def __init__(self) -> None:
        self.changed: OrderedDict[Name, bool] = OrderedDict()


class Copy(Following):
    """A table's state. After a gap it shows the old entries until the new ones are whole."""

    def __init__(self, link: Link, options: Frame) -> None:
        self.entries: dict[Name, Message] = {}
        self.incoming: dict[Name, Message] | None = {}
        self.watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()
        super().__init__(link, options)

    def handle(self, frame: Frame) -> None:
        super().handle(frame)
        if self.mode != "state":
            self.refuse("a table needs a state queue")

    def apply(self, event: Heard) -> None:
        name = (event.topic, event.key)
        if event.gap:
            self.incoming = {}
            return
        entries = self.entries if self.incoming is None else self.incoming
        existed = name in entries
        if event.delete:
            entries.pop(name, None)
        else:
            entries[name] = event
        if self.incoming is None and (existed or not event.delete):
            self._tell(name, existed)

    def caught_up(self) -> None:
        if self.incoming is not None:
            old, self.entries, self.incoming = self.entries, self.incoming, None
            for name in old | self.entries if self.watchers else ():
                if _version(old.get(name)) != _version(self.entries.get(name)):
                    self._tell(name, name in old)
        super().caught_up()

    def _tell(self, name: Name, existed: bool) -> None:
        for watcher in self.watchers:
            is_new = watcher.changed.setdefault(name, not existed)
            # A loop that is far behind is spared an entry that came and went.
            if is_new and name not in self.entries and len(watcher.changed) > _MAX_WAITING_CHANGES:
                del watcher.changed[name]

    def is_open(self) -> bool:
        return self.incoming is None and self.live

    def changes(self) -> AsyncIterator[Message]:
        watcher = Watcher()
        with self.link.lock:
            self.kept = True
            self.watchers.add(watcher)
        return self.each(lambda: self._take_change(watcher))

    def _take_change(self, watcher: Watcher) -> Message | None:
        if not watcher.changed:
            self.check()
            return None
        name, _ = watcher.changed.popitem(last=False)
        return self.entries.get(name) or Message({"topic": name[0], "key": name[1], "delete": True})


def _version(message: Message | None) -> object:
    return message and (message.offset, message.time, message.body)


class TableView:
    """The part of a table that never waits. None of it uses the network."""

    def __init__(self, state: Copy) -> None:
        self._state = state

    def get(self, topic: str = "", key: str | None = None) -> Message | None:
        """Return the newest message of the entry with exactly this topic and key.

        If a topic alone finds nothing, this searches the table, and raises Invalid if that text is an entry's key.
        """
        with self._state.link.lock:
            found = self._state.entries.get((topic, key or ""))
            if found or key is not None or not topic:
                return found
            for its_topic, its_key in self._state.entries:
                if its_key == topic:
                    raise Invalid(f"get takes a topic and then a key, and {topic!r} is a key: call get({its_topic!r}, {topic!r})")
            return None

    def entries(self) -> list[Message]:
        """List the entries as they are now, by topic and then by key."""
        with self._state.link.lock:
            entries = list(self._state.entries.values())
        return sorted(entries, key=lambda message: (message.topic, message.key))

    def __len__(self) -> int:
        return len(self._state.entries)

    @property
    def live(self) -> bool:
        """Whether the table is up to date. A coherent table then shows every message for which a writer's wait has returned."""
        return self._state.live

    @property
    def error(self) -> Exception | None:
        """The refusal that has ended the table, such as NotFound for a queue that was removed."""
        return self._state.error
