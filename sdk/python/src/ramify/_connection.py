"""The thread that keeps a link connected. No handler runs on it, so none can keep it from answering the server's pings."""

import asyncio
import contextlib
import inspect
import logging
import random
import re
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from ._dial import Dialer, in_thread
from ._errors import Closed, Conflict, Error, Invalid, Refused, TooLarge, Unauthorized, Unreachable, caused, error_of
from ._link import Call, Link
from ._message import Frame, pack, unpack

Token = str | Callable[[], str | Awaitable[str]]

log = logging.getLogger("ramify")

_TICK_SECONDS = 0.1
_FIRST_CONNECTION_SECONDS = 10.0
_TOKEN_SECONDS = 30.0
# So many new tokens in a row may be refused before the client ends.
_MAX_REFUSALS = 3
# The pause between attempts, once the server has asked for a new token. It waits for 2 s.
_HURRIED_SECONDS = 0.2
_JWT = re.compile(r"[\w-]+\.[\w-]+\.[\w-]*")
# A ping waits behind a large frame, which is given time to leave at this speed.
_LARGE_FRAME_BYTES = 1 << 20
_SLOWEST_BYTES_PER_SECOND = 256 << 10


class Connection:
    """Connects, and connects again after each loss, until the link ends."""

    def __init__(self, link: Link, token: Token, dialer: Dialer, timeout: float) -> None:
        if not 0.5 <= timeout <= 60:
            raise Invalid(f"timeout is from 0.5 to 60 seconds, not {timeout}")
        self.link, self.dialer, self.timeout = link, dialer, timeout
        self.source = token
        self.token = ""  # Empty while a new one is needed.
        self._refusals = 0
        self._application_loop: asyncio.AbstractEventLoop | None = None
        self._cancel: Callable[[], object] | None = None
        self.started = self._finished = self._ever_connected = False

    async def open(self) -> None:
        link = self.link
        with link.lock:
            if not self.started:
                self.started = True
                self._application_loop = None if link.blocking else asyncio.get_running_loop()
                threading.Thread(target=lambda: asyncio.run(self._run()), name="ramify", daemon=True).start()
        try:
            await link.signal.until(lambda: self._ever_connected or link.error)
            if link.error:
                raise link.error
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        with self.link.lock:
            if not self.link.error:
                self.link.end(Closed("the client is closed"))
                if self._cancel:
                    self._cancel()

    async def join(self) -> None:
        await self.link.signal.until(lambda: self._finished or not self.started, 2)

    async def _run(self) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(self._stay_connected())
        with self.link.lock:
            self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            if self.link.error:
                task.cancel()
        while not task.done():
            await asyncio.wait([task], timeout=_TICK_SECONDS)
            with self.link.lock:
                self.link.tick()
        cause = None if task.cancelled() else task.exception()
        with self.link.lock:
            self.link.end(cause if isinstance(cause, Error) else Closed(f"the client has failed: {cause!r}"))
            self._finished = True

    async def _stay_connected(self) -> None:
        give_up_at = time.monotonic() + _FIRST_CONNECTION_SECONDS
        pause, last = 0.05, ""
        while True:
            failures: dict[str, Exception] = {}
            if await self._has_token():
                # The server that was just lost comes last.
                for target in sorted(self.dialer.targets(self.token), key=last.__eq__):
                    began = time.monotonic()
                    session = _Session(self)
                    failures[target] = await session.run(target)
                    if session.welcome:
                        log.warning("lost the connection to %s: %s", target, _words(failures[target]))
                        last = target
                        pause = 0.05 if time.monotonic() - began > 1 else pause
                    if session.welcome or not self.token:
                        break
            if not self._ever_connected:
                errors = list(failures.values())
                # Without a token, the function has another chance to give one that works.
                if self.token and all(isinstance(error, Refused) for error in errors):
                    raise errors[-1]
                if time.monotonic() > give_up_at:
                    reasons = "; ".join(f"{at}: {_words(why)}" for at, why in failures.items())
                    raise Unreachable(f"no server answered: {reasons}") from errors[-1]
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(pause * 2, 2)

    async def _has_token(self) -> bool:
        try:
            self.token = self.token or await self.new_token()
        except Exception as error:
            if not self._ever_connected:
                raise Unauthorized(f"there is no token: {_words(error)}") from error
            log.warning("the function that gives a token has failed: %s", _words(error))
            with self.link.lock:
                self.link.disconnected(caused(Unreachable(f"there is no token: {_words(error)}"), error))
        return bool(self.token)

    async def new_token(self) -> str:
        token = await asyncio.wait_for(in_thread(self.source), _TOKEN_SECONDS) if callable(self.source) else self.source
        if inspect.isawaitable(token) and callable(self.source):
            # It may use what belongs to the application's loop, such as an HTTP session.
            fetch = asyncio.run_coroutine_threadsafe(_within(token), self._application_loop or asyncio.get_running_loop())
            token = await asyncio.wrap_future(fetch)
        return _jwt_of(token)

    def token_refused(self) -> bool:
        """Forget the token, and report whether another is worth trying."""
        self.token = ""
        self._refusals += 1
        return callable(self.source) and self._refusals <= _MAX_REFUSALS

    def connected(self, welcome: Frame) -> None:
        self._ever_connected = True
        self._refusals = 0
        self.dialer.learnt = welcome.get("servers") or self.dialer.learnt
        self.link.connected(welcome)


def _jwt_of(given: object) -> str:
    """Return the token to send. An error never quotes what was given, since that may hold a secret."""
    if inspect.isawaitable(given):
        raise ValueError("it is an awaitable: await it, or give the function that returns it")
    if not isinstance(given, str):
        raise ValueError(f"it must be a str, not {type(given).__name__}")
    # A founder's token is followed by ~ and the cluster's key, which must never be sent.
    token = re.sub(r"(?i)^bearer\s+", "", given.strip()).partition("~")[0]
    if token.startswith("@"):
        raise ValueError("only the command line reads one from @FILE: read the file, and give its text")
    # A backend that is down may answer with an error page.
    if not _JWT.fullmatch(token):
        raise ValueError("it must be the text that `ramify invite` printed, or another JWT")
    return token


async def _within(token: Awaitable[str]) -> str:
    return await asyncio.wait_for(token, _TOKEN_SECONDS)


def _words(error: Exception) -> str:
    return str(error) or type(error).__name__


class _Session:
    """One WebSocket, from its dial to its end."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.link, self.timeout = connection, connection.link, connection.timeout
        self.welcome: Frame = {}
        self.socket: Any = None
        self.goodbye: Error | None = None
        self.last_frame = self.last_byte = self.sending_until = time.monotonic()
        self.cut_off_since: float | None = None
        self.token_ended = asyncio.Event()

    async def run(self, target: str) -> Exception:
        """Return why the session ended, or raise an error that no new connection would mend."""
        failure: Exception = Closed("the client is closed")
        try:
            # A handshake takes several round trips, so a short timeout would not do for it.
            await asyncio.wait_for(self._greet(target), max(self.timeout, 2))
            await self._serve()
        except Exception as error:
            failure = self.goodbye or error
        finally:
            outage = failure if isinstance(failure, Error) else caused(Unreachable(f"{target}: {_words(failure)}"), failure)
            with self.link.lock:
                self.link.disconnected(outage)
            await self._close()
        if isinstance(self.goodbye, Unauthorized) and self.connection.token_refused():
            return failure
        if isinstance(self.goodbye, Unauthorized | Invalid | TooLarge):
            raise self.goodbye
        return failure

    async def _greet(self, target: str) -> None:
        token = self.connection.token
        self.socket = await self.connection.dialer.open(target, token, self.timeout)
        hello = {"op": "hello", "token": token, "timeout": round(self.timeout * 1000), "renews": callable(self.connection.source)}
        await self.socket.send(pack(hello))
        while not self.welcome:
            frame = await self._next_frame()
            self.welcome = frame if frame["op"] == "welcome" else {}

    async def _serve(self) -> None:
        loop, writable = asyncio.get_running_loop(), asyncio.Event()
        self._notice_bytes()
        with self.link.lock:
            self.link.wake_writer = lambda: loop.call_soon_threadsafe(writable.set)
            self.connection.connected(self.welcome)
        tasks = [asyncio.create_task(job) for job in (self._read(), self._write(writable), self._watch(), self._renew())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _close(self) -> None:
        """Say goodbye if the server listens, so that what the client held comes again at no cost."""
        if self.socket:
            try:
                with contextlib.suppress(Exception):
                    await asyncio.wait_for(self.socket.close(), 0.5)
            finally:
                self.socket.transport.abort()

    def _notice_bytes(self) -> None:
        """Count a part of a frame as a sign of life, since a large one may take longer than the timeout."""
        receive = self.socket.data_received

        def noticing(data: bytes) -> None:
            self.last_byte = time.monotonic()
            receive(data)

        self.socket.data_received = noticing

    async def _next_frame(self) -> Frame:
        frame = unpack(await self.socket.recv())
        self.last_frame = self.last_byte = time.monotonic()
        if frame["op"] == "error" and not frame.get("id"):
            self.goodbye = error_of(frame)
            raise self.goodbye
        if frame["op"] == "renew":
            self.token_ended.set()
        return frame

    async def _read(self) -> None:
        while True:
            frame = await self._next_frame()
            if frame["op"] == "pong":
                self.cut_off_since = None if frame.get("ready") else self.cut_off_since or self.last_frame
            with self.link.lock:
                if channel := self.link.channels.get(frame.get("id", 0)):
                    channel.receive(frame)

    async def _write(self, writable: asyncio.Event) -> None:
        # After a failure here the reader finds the close, and first any error frame that explains it.
        with contextlib.suppress(Exception):
            while await writable.wait():
                writable.clear()
                with self.link.lock:
                    frames = self.link.take_frames()
                for data in frames:
                    if len(data) > _LARGE_FRAME_BYTES:
                        self.sending_until = max(self.sending_until, time.monotonic()) + len(data) / _SLOWEST_BYTES_PER_SECOND
                    await self.socket.send(data)
        await asyncio.sleep(self.timeout)
        raise OSError("a frame could not be sent")

    async def _watch(self) -> None:
        """Give up a server that is frozen, or cut off from its cluster."""
        quiet = self.timeout / 3
        pinged = time.monotonic()
        unanswered = 0
        while True:
            await asyncio.sleep(quiet / 4)
            now = time.monotonic()
            # Looks are counted, not seconds, so that a pause of this process is not blamed on the server.
            unanswered = unanswered + 1 if self.last_byte < pinged and now > self.sending_until else 0
            if unanswered > 8:
                raise OSError(f"the server has been silent for {self.timeout:g} s")
            dialer = self.connection.dialer
            if (
                self.cut_off_since
                and now - self.cut_off_since > self.timeout
                and (dialer.urls or dialer.targets(self.connection.token)[1:])
            ):
                raise OSError("the server is cut off from its cluster")
            with self.link.lock:
                silence = quiet if self.link.channels or self.cut_off_since else self.welcome["ping"] / 1000
                if now - max(self.last_frame, pinged) >= silence:
                    pinged = now
                    self.link.send({"op": "ping"})

    async def _renew(self) -> None:
        """Replace the token when half of its remaining time has passed, and when the server says that it has ended."""
        expires_at = _expiry(self.welcome)
        while callable(self.connection.source):
            pause = None if expires_at is None else max((expires_at - time.monotonic()) / 2, _HURRIED_SECONDS)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.token_ended.wait(), pause)
                self.token_ended.clear()
                expires_at = time.monotonic()
            try:
                token = await self.connection.new_token()
                with self.link.lock:
                    renewal = _Renewal(self.link, {"op": "token", "token": token})
                await renewal.answered.wait()
                if not isinstance(renewal.error, Conflict):
                    renewal.check()
            except Exception as error:
                log.warning("the token was not renewed: %s", _words(error))
                continue
            self.connection.token = token
            renewal.check()  # A token of somebody else needs a new connection.
            expires_at = _expiry(renewal.answer)


def _expiry(frame: Frame) -> float | None:
    return time.monotonic() + frame["expires_in"] / 1000 if "expires_in" in frame else None


class _Renewal(Call):
    """A new token for the present connection."""

    def __init__(self, link: Link, frame: Frame) -> None:
        self.answer: Frame = {}
        self.answered = asyncio.Event()
        super().__init__(link, frame)

    def receive(self, frame: Frame) -> None:
        self.answer = frame
        self.end(error_of(frame) if frame["op"] == "error" else None)
        self.answered.set()

    def interrupt(self) -> None:
        self.end()
