import asyncio
import http.server
import socket
import ssl
import subprocess
import threading
import urllib.request
from pathlib import Path
from typing import Any

import pytest
from conftest import Node

import ramify
from ramify import _connection


@pytest.mark.parametrize("serves_the_real_ca", [False, True])
def test_an_impostor_is_never_sent_the_token(serves_the_real_ca: bool, node: Node, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=ramify -addext subjectAltName=DNS:ramify"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(node.url + "/v1/ca") as answer:
        real = answer.read()
    requests = []

    class Impostor(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(real if serves_the_real_ca else certificate.read_bytes())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setattr(_connection, "_FIRST_CONNECTION_SECONDS", 0)
    with http.server.HTTPServer(("127.0.0.1", 0), Impostor) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            with pytest.raises(ramify.Error, match="CERTIFICATE_VERIFY_FAILED" if serves_the_real_ca else "not of the token's cluster"):
                ramify.sync.connect(node.token, servers=[f"127.0.0.1:{server.server_port}"])
        finally:
            server.shutdown()
    assert requests == ["/v1/ca"]


def test_every_form_of_address_works(node: Node, monkeypatch: pytest.MonkeyPatch) -> None:
    for url in (node.url, node.url + "/", [node.url.replace("http", "ws") + "/v1/ws"]):
        ramify.sync.connect(node.token, url=url).close()
    # The node is no HTTP proxy, so a client that took it for one would fail.
    monkeypatch.setenv("https_proxy", node.url)
    monkeypatch.setenv("no_proxy", "")
    for prefix in ("", "quic://", "tls://"):
        ramify.sync.connect(node.token, servers=[prefix + node.address]).close()


async def test_bad_arguments_and_tokens_are_refused_at_once(node: Node) -> None:
    with pytest.raises(ramify.Invalid, match="url"):
        await ramify.connect(node.token, servers=[node.url])
    with pytest.raises(ramify.Unauthorized, match="ramify invite"):
        await ramify.connect("nonsense")
    with pytest.raises(ramify.Unauthorized):
        await ramify.connect(node.token[:-8] + "A" * 8)
    with pytest.raises(ramify.Unauthorized, match="division by zero"):
        await ramify.connect(lambda: str(1 / 0))


async def test_a_token_is_renewed_without_disturbing_what_is_held(node: Node, queue: str) -> None:
    loop, renewed = asyncio.get_running_loop(), asyncio.Event()
    first = [node.run("invite", "client", "--expires", "8s")]
    doomed = first[0]

    async def token() -> str:
        assert asyncio.get_running_loop() is loop
        if first:
            return first.pop()
        renewed.set()
        return node.token

    async with ramify.connect(token) as c, c.consume(queue) as consumer:
        await c.put(queue, "x")
        held = await consumer.get()
        assert held
        await renewed.wait()
        with pytest.raises(ramify.Unauthorized):
            async with ramify.connect(doomed) as unrenewed:
                await unrenewed.listen("stream/" + queue).get()
        await held.ack(wait=True)


async def test_a_revoked_token_is_replaced_without_disturbing_what_is_held(node: Node, queue: str) -> None:
    revoked = node.run("invite", "client")
    tokens = [node.token, "<h1>Bad gateway</h1>", revoked, revoked]
    async with ramify.connect(tokens.pop) as c, c.consume(queue) as consumer:
        await c.put(queue, "x")
        held = await consumer.get()
        assert held
        node.run("token", "revoke", revoked, "--yes")
        # The server waits 2 s for a new token.
        assert await c.wait_outage(2.5) is None
        assert not tokens
        await held.ack(wait=True)


def test_the_key_that_follows_a_founders_token_is_never_sent(node: Node, sent: list[Any]) -> None:
    ramify.sync.connect(node.token + "~key").close()
    assert [frame["token"] for frame in sent if frame["op"] == "hello"] == [node.token]


async def test_a_function_whose_tokens_are_all_refused_ends_the_client(node: Node, queue: str) -> None:
    async with ramify.connect(node.issuer(queue), url=node.url) as c:
        node.run("issuer", "rm", queue, "--yes")
        with pytest.raises(ramify.Unauthorized):
            # A put that is on its way when the connection is cut would have an unknown outcome.
            await c.wait_outage(10)
            await c.put(queue, "x", timeout=10)
        with pytest.raises(ramify.Unauthorized):
            await c.wait_connected(0)


def test_an_outage_is_told_and_is_the_cause_of_unreachable(node: Node, queue: str) -> None:
    revoked = node.run("invite", "client")
    tokens = [revoked]
    with ramify.sync.connect(tokens.pop) as c:
        assert (c.connected, c.outage, c.wait_outage(0)) == (True, None, None)
        node.run("token", "revoke", revoked, "--yes")
        assert c.wait_outage(10)
        for _ in range(20):
            assert not c.wait_connected(0.5)
            if "pop from empty list" in str(c.outage):
                break
        with pytest.raises(ramify.Unreachable, match="pop from empty list") as raised:
            c.put(queue, "x", timeout=0.01)
        assert isinstance(raised.value.__cause__, ramify.Unreachable)
        assert isinstance(raised.value.__cause__.__cause__, IndexError)
        tokens.append(node.token)
        assert c.wait_connected(10)
        assert (c.connected, c.outage) == (True, None)
    assert not c.connected
    with pytest.raises(ramify.Closed):
        c.wait_outage()


def test_a_first_connection_that_fails_has_a_cause(node: Node, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_connection, "_FIRST_CONNECTION_SECONDS", 0)
    with socket.socket() as deaf, pytest.raises(ramify.Unreachable) as raised:
        deaf.bind(("127.0.0.1", 0))
        ramify.sync.connect(node.token, servers=f"127.0.0.1:{deaf.getsockname()[1]}")
    assert isinstance(raised.value.__cause__, ConnectionRefusedError)


async def test_a_token_may_be_copied_from_a_header_or_a_file(node: Node) -> None:
    for token in (f"{node.token}\n", f"Bearer {node.token}\r\n"):
        await (await ramify.connect(token)).close()


async def test_a_mistaken_token_is_named(node: Node) -> None:
    future = asyncio.get_running_loop().create_future()
    future.set_result(node.token)
    mistakes: dict[str, Any] = {"@FILE": "@admin.token", "not bytes": node.token.encode(), "awaitable": future}
    for words, token in mistakes.items():
        with pytest.raises(ramify.Unauthorized, match=words):
            await ramify.connect(token)


def test_plain_http_to_the_main_port_is_named(node: Node, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_connection, "_FIRST_CONNECTION_SECONDS", 0)
    with pytest.raises(ramify.Unreachable, match="main port"):
        ramify.sync.connect(node.token, url=f"http://{node.address}")
