"""How the application waits for the connection's thread.

One lock guards all the state of a client, and both sides change that state directly. Every call that waits is a coroutine,
whose only real `await` is in `Signal.until`. In a client for threads that blocks and never suspends, so the same coroutines
serve both APIs.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

T = TypeVar("T")

# A task that always finds a message waiting still lets the others run, once in so many calls.
_CALLS_BETWEEN_YIELDS = 128


class Monitor:
    """A client's lock, and its way of waking those who wait."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.blocking = False  # True in a client for threads.
        self.calls = 0
        self._due: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}

    def resolve_soon(self, future: asyncio.Future[None]) -> None:
        """Wake a task from any thread, with the lock held. Those that are woken together cost their loop one call."""
        loop = future.get_loop()
        if loop not in self._due:
            try:
                loop.call_soon_threadsafe(self._resolve_due, loop)
            except RuntimeError:  # The loop has been closed.
                return
        self._due.setdefault(loop, []).append(future)

    def _resolve_due(self, loop: asyncio.AbstractEventLoop) -> None:
        with self.lock:
            due = self._due.pop(loop)
        for future in due:
            _resolve(future)


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class Signal:
    """A condition variable, for tasks or for threads."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._sleepers: dict[Callable[[], None], None] = {}

    def notify(self) -> None:
        """Wake all who wait. The lock is held."""
        for wake in self._sleepers:
            wake()
        self._sleepers.clear()

    async def until(self, check: Callable[[], T | None], timeout: float | None = None) -> T | None:
        """Call `check` under the lock until its result is true, and return that, or None after the timeout.

        Nothing suspends after the last check, so a task that is cancelled has taken nothing.
        """
        monitor = self._monitor
        deadline = None if timeout is None else time.monotonic() + timeout
        monitor.calls += 1
        if not monitor.blocking and monitor.calls % _CALLS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)
        while True:
            with monitor.lock:
                if result := check():
                    return result
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    return None
                sleeper = _SleepingThread() if monitor.blocking else _SleepingTask(monitor)
                self._sleepers[sleeper.wake] = None
            try:
                await sleeper.sleep(left)
            finally:
                with monitor.lock:
                    self._sleepers.pop(sleeper.wake, None)


class _SleepingThread:
    def __init__(self) -> None:
        self._gate = threading.Lock()
        self._gate.acquire()
        self.wake: Callable[[], None] = self._gate.release

    async def sleep(self, seconds: float | None) -> None:
        self._gate.acquire(timeout=-1 if seconds is None else min(seconds, threading.TIMEOUT_MAX))


class _SleepingTask:
    def __init__(self, monitor: Monitor) -> None:
        self._future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.wake: Callable[[], None] = partial(monitor.resolve_soon, self._future)

    async def sleep(self, seconds: float | None) -> None:
        timer = None if seconds is None else self._future.get_loop().call_later(seconds, _resolve, self._future)
        try:
            await self._future
        finally:
            if timer:
                timer.cancel()
