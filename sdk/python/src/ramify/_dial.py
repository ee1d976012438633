"""Finding a server, and verifying it before it is told anything."""

import asyncio
import base64
import concurrent.futures
import hashlib
import http.client
import json
import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

import websockets
from websockets.exceptions import InvalidMessage

from ._errors import Invalid, Unauthorized

T = TypeVar("T")

# Old versions of websockets wait a few times this long for a frozen server, even when they are cancelled.
_CLOSE_SECONDS = 0.25
_MAX_CA_BYTES = 16 << 10
_MAX_FRAME_BYTES = 256 << 20


async def in_thread(function: Callable[[], T]) -> T:
    """Like asyncio.to_thread, but a call that hangs keeps neither the client nor the program from ending."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def _listed(value: str | Sequence[str] | None) -> list[str]:
    return value.split(",") if isinstance(value, str) else list(value or ())


def _address(server: str) -> str:
    address = server.strip().removeprefix("quic://").removeprefix("tls://")
    if "/" in address or not address.rpartition(":")[2].isdigit():
        raise Invalid(f"the server {server!r} is not host:port: give the URL of an HTTP listener as url")
    return address


def _endpoint(url: str) -> str:
    parts = urlsplit(url.strip())
    scheme = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}.get(parts.scheme)
    if not scheme or not parts.hostname:
        raise Invalid(f"the url {url!r} must begin with https://, wss://, http:// or ws://, and name a host")
    return parts._replace(scheme=scheme, path=parts.path.rstrip("/").removesuffix("/v1/ws") + "/v1/ws").geturl()


def _claims(token: str) -> tuple[list[str], str]:
    """Return the addresses in a token from `ramify invite`, and the fingerprint of its cluster's CA."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return list(claims.get("a") or ()), claims["f"]
    except (AttributeError, LookupError, TypeError, ValueError):
        raise Unauthorized("the token is not one that `ramify invite` printed: give its text, or url with an end user's token") from None


class Dialer:
    """Knows where the servers are, and opens WebSockets to them."""

    def __init__(self, servers: str | Sequence[str] | None, url: str | Sequence[str] | None, tls: ssl.SSLContext | None) -> None:
        self._servers = [_address(server) for server in _listed(servers)]
        self.urls = [_endpoint(each) for each in _listed(url)]
        self.learnt: list[str] = []
        self._tls = tls
        self._roots: dict[str, ssl.SSLContext] = {}
        if self._servers and self.urls:
            raise Invalid("give servers or url, not both")
        if tls and not self.urls:
            raise Invalid("ssl goes with url: without that, the token says which certificate to trust")

    def targets(self, token: str) -> list[str]:
        """List the URLs or the addresses to try, in order of preference."""
        if self.urls:
            return self.urls
        addresses, _ = _claims(token)
        if not addresses and not self._servers:
            raise Invalid("the token names no server: give servers")
        return self._servers or list(dict.fromkeys(addresses + self.learnt))

    async def open(self, target: str, token: str, timeout: float) -> Any:
        """Return a WebSocket to a server that is verified. Its class depends on the version of websockets."""
        options: dict[str, Any] = {"subprotocols": ["ramify.msgpack"], "max_size": _MAX_FRAME_BYTES}
        options.update(compression=None, ping_interval=None, open_timeout=None, close_timeout=_CLOSE_SECONDS)
        if self.urls:
            if self._tls and target.startswith("wss:"):
                options["ssl"] = self._tls
            return await _open_url(target, options)
        _, fingerprint = _claims(token)
        if fingerprint not in self._roots:
            self._roots = {fingerprint: await in_thread(lambda: _fetch_root(target, fingerprint, timeout))}
        host, _, port = target.rpartition(":")
        # With a socket of our own, websockets uses no proxy and follows no redirect.
        sock = await in_thread(lambda: socket.create_connection((host.strip("[]"), int(port)), timeout))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return await websockets.connect(
            f"wss://{target}/v1/ws", sock=sock, ssl=self._roots[fingerprint], server_hostname="ramify", **options
        )


async def _open_url(url: str, options: dict[str, Any]) -> Any:
    try:
        return await websockets.connect(url, **options)
    except Exception as error:
        # A main port speaks only TLS. It answers plain HTTP with a 400 in HTTP/1.0, which not every version of websockets reads.
        status = getattr(getattr(error, "response", error), "status_code", None)
        if url.startswith("ws:") and (isinstance(error, InvalidMessage) or status == 400):
            advice = "If this is the main port, which needs TLS, give host:port as servers, or the address of --http as url"
            raise OSError(f"{error}. {advice}") from error
        raise


def _fetch_root(address: str, fingerprint: str, timeout: float) -> ssl.SSLContext:
    """Return a context that trusts only the certificate with this fingerprint."""
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname = False
    unchecked.verify_mode = ssl.CERT_NONE
    connection = http.client.HTTPSConnection(address, timeout=timeout, context=unchecked)
    try:
        connection.request("GET", "/v1/ca")
        with connection.getresponse() as answer:
            if answer.status != 200:
                raise OSError(f"/v1/ca answered {answer.status} {answer.reason}")
            certificate = ssl.PEM_cert_to_DER_cert(answer.read(_MAX_CA_BYTES).decode())
    finally:
        connection.close()
    if base64.urlsafe_b64encode(hashlib.sha256(certificate).digest()).decode().rstrip("=") != fingerprint:
        raise Unauthorized(f"the server at {address} is not of the token's cluster: check the address and the token")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=certificate)
    return context
